// Flat pictures, with axes that zoom and pan: the contours, and convergence.

const MOST_ZOOM = 1000;

class Chart extends Picture {
  view = { centre: [0.5, 0.5], size: 1 }; // in shares of the whole

  constructor(element, data, runs) {
    super(element, data, runs);
    this.clip = `url(#${element.id}-frame)`;
    this.clipShape = add(add(this.svg, "clipPath", { id: `${element.id}-frame` }), "rect");
  }

  project(place) {
    const { frame: { x, y, width, height }, view: { centre, size } } = this;
    return [x + width * (0.5 + (place[0] - centre[0]) / size), y + height * (0.5 - (place[1] - centre[1]) / size)];
  }

  placeAt(point) {
    const { frame: { x, y, width, height }, view: { centre, size } } = this;
    return [centre[0] + size * ((point[0] - x) / width - 0.5), centre[1] - size * ((point[1] - y) / height - 0.5)];
  }

  contains([across, down]) {
    const { x, y, width, height } = this.frame;
    return across >= x - 1 && across <= x + width + 1 && down >= y - 1 && down <= y + height + 1;
  }

  look(centre, wanted) {
    const size = clamp(wanted, 1 / MOST_ZOOM, 1);
    this.view = { centre: centre.map((c) => clamp(c, size / 2, 1 - size / 2)), size };
    this.box.classList.toggle("movable", size < 1);
    this.redraw();
  }

  move([right, down]) {
    const { centre, size } = this.view;
    const [x, y] = this.project(centre);
    this.look(this.placeAt([x - right, y - down]), size);
  }

  // About a point, or else about what is of most interest, if that is in view.
  zoom(factor, point) {
    const { centre, size } = this.view;
    const interest = this.interest();
    const about = point ? this.placeAt(point) : this.contains(this.project(interest)) ? interest : centre;
    const smaller = clamp(size / factor, 1 / MOST_ZOOM, 1);
    this.look(centre.map((c, k) => between(about[k], c, smaller / size)), smaller);
  }

  reset() {
    this.look([0.5, 0.5], 1);
  }

  ticks(k, count) {
    const { centre, size } = this.view;
    return ticksOf(this.data.axes[k], centre[k] - size / 2, centre[k] + size / 2, count);
  }

  // The room that labels take, at about 0.6 em a character.
  room(labels) {
    return 0.6 * this.em * Math.max(2, ...labels.map((label) => label.length));
  }

  drawGround() {
    const { pen, em } = this;
    const upright = this.ticks(1, this.height / em / 4.5);
    const left = 2.2 * em + this.room(upright.map(([, label]) => label));
    let [width, height] = [this.width - left - this.rightMargin(), this.height - 4 * em];
    const [across, down, aspect] = [width, height, this.data.aspect ?? width / height];
    [width, height] = [Math.min(width, height * aspect), Math.min(height, width / aspect)];
    this.frame = { x: left + (across - width) / 2, y: 0.7 * em + (down - height) / 2, width, height };
    set(this.clipShape, this.frame);
    const outline = new Path2D();
    outline.rect(this.frame.x, this.frame.y, width, height);
    const longest = this.room(this.ticks(0, 5).map(([, label]) => label));
    const ticks = [this.ticks(0, Math.min(7, width / (longest + 3 * em))), upright];
    pen.save();
    pen.clip(outline);
    this.drawInside(ticks);
    pen.restore();
    pen.strokeStyle = INK;
    pen.stroke(outline);
    this.drawAxes(ticks);
  }

  drawAxes([across, upright]) {
    const { frame: { x, y, width, height }, em, pen } = this;
    for (const [share, text] of across) {
      const [at] = this.project([share, 0]);
      pen.stroke(new Path2D(`M${at} ${y + height}v${em / 4}`));
      this.label(text, [at, y + height + em], "middle", { class: "x" });
    }
    for (const [share, text] of upright) {
      const [, at] = this.project([0, share]);
      pen.stroke(new Path2D(`M${x} ${at}h${-em / 4}`));
      this.label(text, [x - em / 2, at], "end", { class: "y" });
    }
    const side = [x - this.room(upright.map(([, label]) => label)) - 1.4 * em, y + height / 2];
    this.label(this.data.axes[0].name, [x + width / 2, y + height + 2.4 * em]);
    this.label(this.data.axes[1].name, side, "middle", { transform: `rotate(-90 ${pixels(side)})` });
  }
}

class Contours extends Chart {
  showsArrows = this.trails.length === 0;
  variables = this.data.values.length > 1 ? 2 : 1;

  start() {
    super.start();
    if (!this.data.closeUp) return;
    const [low, high] = this.data.closeUp;
    const centre = low.map((c, k) => between(c, high[k], 0.5));
    this.addButton("Close-up", "Zoom to the paths", () => this.look(centre, Math.max(high[0] - low[0], high[1] - low[1])));
  }

  // Where the first run ends.
  interest() {
    return this.trails.find(({ run }) => !run.astray)?.places.at(-1) ?? this.view.centre;
  }

  rightMargin() {
    return this.data.bar ? 2 * this.em + this.room(this.data.bar.labels) : 1.5 * this.em;
  }

  drawInside() {
    this.data.layers.forEach((layer) => this.drawLayer(layer));
    if (this.showsArrows) this.drawArrows();
  }

  drawArrows() {
    const { places, vectors, colour } = this.data.arrows;
    const group = add(this.labels, "g", { class: "arrows", stroke: colour, fill: colour, "clip-path": this.clip });
    places.forEach((place, i) => {
      const [[x, y], [u, v]] = [this.project(place), vectors[i].map((c) => c * this.frame.width)];
      const [half, barb] = [Math.hypot(u, v) / 2, this.frame.width / 110];
      add(group, "path", {
        d: `M${-half} 0H${half - barb}m0 ${-barb / 3}l${barb} ${barb / 3}l${-barb} ${barb / 3}z`,
        transform: `translate(${x} ${y}) rotate(${(Math.atan2(-v, u) * 180) / Math.PI})`,
        "stroke-width": barb / 4,
      });
    });
  }

  drawAxes(ticks) {
    super.drawAxes(ticks);
    if (!this.data.bar) return;
    const { frame: { x, y, width, height }, data: { bar: { colours, labels } }, em, pen } = this;
    const left = x + width + 0.6 * em;
    colours.forEach((colour, i) => {
      pen.fillStyle = colour;
      pen.fillRect(left, y, 0.8 * em, height * (1 - i / colours.length));
    });
    pen.strokeRect(left, y, 0.8 * em, height);
    labels.forEach((text, i) => this.label(text, [left + 1.1 * em, y + height * (1 - i / (labels.length - 1))], "start"));
  }

  // The nearest node of the grid, so that the value is f's own and not an interpolation.
  groundAt(point) {
    const { values, axes } = this.data;
    const lasts = [values[0].length - 1, values.length - 1];
    const [i, j] = this.placeAt(point).map((share, k) => Math.round(clamp(share, 0, 1) * lasts[k]));
    const [value, [low, high]] = [values[j][i], axes[1].range];
    const up = this.variables === 2 ? j / lasts[1] : (value - low) / (high - low);
    return value === null ? null : { place: [i / lasts[0], up], value };
  }
}

class Convergence extends Chart {
  showsAhead = true;
  variables = 0;
  cursor = add(this.svg, "path", { class: "cursor", "clip-path": this.clip });
  onSeek = () => {};

  // The first steps, where the curves are most crowded.
  interest() {
    return this.trails[0].places[0];
  }

  rightMargin() {
    return 1.5 * this.em;
  }

  drawInside([across, upright]) {
    const lines = [...across.map(([x]) => [[x, 0], [x, 1]]), ...upright.map(([y]) => [[0, y], [1, y]])];
    this.drawLayer({ lines, stroke: "#e4e4e4" });
  }

  groundAt() {
    return null;
  }

  show(step) {
    super.show(step);
    const { range: [low, high], scale } = this.data.axes[0];
    const [x] = this.project([((scale === "count" ? step : Math.log10(1 + step)) - low) / (high - low), 0]);
    set(this.cursor, { d: `M${x} 0V${this.height}` });
  }

  tap(point) {
    if (!this.contains(point)) return;
    const { range, scale } = this.data.axes[0];
    const at = between(...range, this.placeAt(point)[0]);
    this.onSeek(scale === "count" ? at : 10 ** at - 1);
    super.tap(point);
  }
}
