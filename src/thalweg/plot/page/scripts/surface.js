// The surface, in parallel projection. Paths lie over it, so no wall can hide the race.

const RADIANS = Math.PI / 180;
const MESH = 4; // a line is drawn along every so many rows of cells

class Surface extends Picture {
  variables = 2;
  view = { ...this.data.view, zoom: 1 };
  last = this.data.nodes.length - 1;

  start() {
    this.box.classList.add("movable");
    super.start();
  }

  move([right, down]) {
    const { view, width } = this;
    view.azimuth -= (240 * right) / width;
    view.elevation = clamp(view.elevation + (240 * down) / width, 0, 90);
    this.redraw();
  }

  zoom(factor) {
    this.view.zoom = clamp(this.view.zoom * factor, 1, 8);
    this.redraw();
  }

  reset() {
    this.view = { ...this.data.view, zoom: 1 };
    this.redraw();
  }

  // Pixels to the right, pixels up, and nearness to the eye, for a share along each axis.
  aim() {
    const {
      view: { azimuth, elevation, zoom },
      data: { size },
      em,
    } = this;
    const [cos, sin] = [Math.cos(azimuth * RADIANS), Math.sin(azimuth * RADIANS)];
    const [level, steep] = [Math.cos(elevation * RADIANS), Math.sin(elevation * RADIANS)];
    const diagonal = Math.hypot(size[0], size[1]); // so that it fits however it is turned
    const tall = diagonal * steep + size[2] * level;
    const scale =
      zoom * Math.min((this.width - 7 * em) / diagonal, (this.height - 2.5 * em) / tall);
    const along = (way) => way.map((c, k) => c * size[k] * scale);
    this.right = along([-sin, cos, 0]);
    this.up = along([-cos * steep, -sin * steep, level]);
    this.near = along([cos * level, sin * level, steep]);
    // Zooming closes in on where the first run ends.
    const end = this.trails.find(({ run }) => !run.astray)?.places.at(-1) ?? [0.5, 0.5, 0.5];
    this.centre = end.map((c) => between(c, 0.5, 1 / zoom));
  }

  along(way, place) {
    const { centre } = this;
    return (
      way[0] * (place[0] - centre[0]) +
      way[1] * (place[1] - centre[1]) +
      way[2] * (place[2] - centre[2])
    );
  }

  project(place) {
    return [
      this.width / 2 + this.em + this.along(this.right, place),
      this.height / 2 - this.em - this.along(this.up, place),
    ];
  }

  drawGround() {
    this.aim();
    const floor = [
      [0, 0, 0],
      [1, 0, 0],
      [1, 1, 0],
      [0, 1, 0],
      [0, 0, 0],
    ];
    this.drawLayer({ lines: [floor], fill: "#f7f7f7", stroke: "#999" });
    this.drawCells();
    this.data.layers.forEach((layer) => this.drawLayer(layer));
    [0, 1].forEach((k) => this.drawFloorAxis(k));
    this.drawUprightAxis(floor);
  }

  // The painter's algorithm: on a grid, far before near is only a matter of counting up or down.
  drawCells() {
    const {
      pen,
      last,
      data: { nodes, colours },
    } = this;
    const points = nodes.map((row) => row.map((node) => node && this.project(node)));
    const order = (k) =>
      Array.from({ length: last }, (_, n) => (this.near[k] > 0 ? n : last - 1 - n));
    const stroke = (corners, colour, width) => {
      pen.beginPath();
      corners.forEach((corner) => pen.lineTo(...corner));
      Object.assign(pen, { strokeStyle: colour, lineWidth: width }).stroke();
    };
    for (const j of order(1)) {
      for (const i of order(0)) {
        const corners = [points[j][i], points[j][i + 1], points[j + 1][i + 1], points[j + 1][i]];
        if (!corners.every(Boolean)) continue;
        stroke([...corners, corners[0]], colours[j][i], 1); // which closes the seams between cells
        Object.assign(pen, { fillStyle: colours[j][i] }).fill();
        const [a, b] = [this.near[0] > 0 ? i : i + 1, this.near[1] > 0 ? j : j + 1]; // its far sides
        if (a % MESH === 0) stroke([points[j][a], points[j + 1][a]], "#0002", 1);
        if (b % MESH === 0) stroke([points[b][i], points[b][i + 1]], "#0002", 1);
      }
    }
  }

  // Along whichever of its two edges of the floor is nearer.
  drawFloorAxis(k) {
    const side = this.up[1 - k] < 0 ? 1 : 0;
    const at = (share, out = 0) =>
      this.project(k ? [side + out, share, 0] : [share, side + out, 0]);
    const length = distance(at(0), at(1));
    if (length < 5 * this.em) return; // seen end on
    const outwards = at(0, side ? 1 : -1).map((c, n) => c - at(0)[n]);
    const [x, y] = outwards.map((c) => (c * this.em) / (Math.hypot(...outwards) || 1));
    const anchor = Math.abs(x) < 0.5 * this.em ? "middle" : x > 0 ? "start" : "end";
    const put = (text, share, away, attributes) => {
      const point = at(share);
      this.label(
        text,
        [point[0] + x * away, point[1] + y * away + 0.3 * this.em],
        anchor,
        attributes,
      );
    };
    for (const [share, text] of ticksOf(
      this.data.axes[k],
      0.06,
      0.94,
      Math.min(5, length / this.em / 4.5),
    ))
      put(text, share, 0.7);
    put(this.data.axes[k].name, 0.5, 2.6, { "font-weight": 600 });
  }

  drawUprightAxis(floor) {
    const [x, y] = floor.reduce((a, b) =>
      this.along(this.right, a) < this.along(this.right, b) ? a : b,
    );
    const at = (height) => this.project([x, y, height]);
    if (distance(at(0), at(1)) < 4 * this.em) return; // seen from above
    this.drawLayer({
      lines: [
        [
          [x, y, 0],
          [x, y, 1],
        ],
      ],
      stroke: "#999",
    });
    for (const [height, text] of this.data.ticks)
      this.label(text, at(height), "end", { dx: "-0.4em" });
    this.label("f", at(1), "middle", { dy: "-0.9em", "font-weight": 600 });
  }

  // Of the nodes under the pointer, the nearest one of the sheet that is in front.
  groundAt(point) {
    const cell = (Math.hypot(...this.right) + Math.hypot(...this.up)) / this.last;
    const under = this.data.values.flatMap((row, j) =>
      row.flatMap((value, i) => {
        const place = value !== null && this.data.nodes[j][i];
        const away = place ? distance(this.project(place), point) : Infinity;
        return away < cell
          ? [{ place, value, score: this.along(this.near, place) - 4 * away }]
          : [];
      }),
    );
    return under.sort((a, b) => b.score - a.score)[0];
  }

  showProbe(place) {
    const index = (k) => Math.round(clamp(place[k], 0, 1) * this.last);
    const node = place && this.data.nodes[index(1)][index(0)];
    super.showProbe(node && [place[0], place[1], place[2] ?? node[2]]);
  }
}
