// What all pictures share: a canvas for the ground, and over it an SVG of labels, paths and marks.
//
// A subclass has `project`, from a place to pixels, and `drawGround`. It answers `move`, `zoom`
// and `reset`, and `groundAt` for the pointer.

const REACH = 1; // em: how near the pointer must be to a step or a mark

class Picture {
  step = 0;
  clip = "none";
  onPoint = () => {};

  constructor(element, data, runs) {
    this.data = { layers: [], marks: [], ...data };
    this.element = element;
    this.box = element.querySelector(".picture");
    this.canvas = add(this.box, "canvas");
    this.svg = add(this.box, "svg", { "aria-hidden": true });
    const [labels, paths, heads, marks] = Array.from({ length: 4 }, () => add(this.svg, "g"));
    Object.assign(this, { labels, marks });
    this.trails = runs.map((run, i) => new Trail([paths, heads], run, i, data.trails[i]));
    this.probe = add(this.svg, "path", { class: "probe" });
    this.tooltip = add(this.box, "div", { class: "tooltip", hidden: "" });
  }

  start() {
    listen(this);
    this.draw();
    const resized = () =>
      this.width !== this.box.clientWidth || this.height !== this.box.clientHeight;
    new ResizeObserver(() => resized() && this.draw()).observe(this.box);
  }

  // The same runs in another window.
  load(data) {
    Object.assign(this.data, data);
    this.trails.forEach((trail, i) => Object.assign(trail, data.trails[i]));
    this.reset();
    this.draw();
  }

  addButton(text, name, action) {
    const attributes = {
      type: "button",
      title: name,
      "aria-label": `${name} (${this.element.id})`,
    };
    add(this.element.querySelector("figcaption"), "button", attributes, text).addEventListener(
      "click",
      action,
    );
  }

  // However many gestures come in a frame, they cost one drawing.
  redraw() {
    cancelAnimationFrame(this.request);
    this.request = requestAnimationFrame(() => this.draw());
  }

  draw() {
    const { box, canvas } = this;
    [this.width, this.height] = [box.clientWidth, box.clientHeight];
    this.em = parseFloat(getComputedStyle(box).fontSize);
    [canvas.width, canvas.height] = [this.width * devicePixelRatio, this.height * devicePixelRatio];
    this.pen = canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.lineJoin = "round";
    for (const group of [this.labels, this.marks]) group.replaceChildren();
    this.drawGround();
    this.data.marks.forEach((mark) => this.drawMark(mark));
    this.trails.forEach((trail) => trail.layOut(this));
    this.show(this.step);
    this.point(null);
  }

  drawLayer({ lines, fill, hatch, stroke, width = 1 }) {
    const { pen } = this;
    const path = new Path2D();
    for (const line of lines) {
      line.forEach(
        (place, i) => place && path[line[i - 1] ? "lineTo" : "moveTo"](...this.project(place)),
      );
    }
    for (const paint of [fill, hatch && this.hatching(hatch)].filter(Boolean)) {
      pen.fillStyle = paint;
      pen.fill(path);
    }
    Object.assign(pen, { strokeStyle: stroke, lineWidth: (width * this.em) / 12 });
    if (stroke) pen.stroke(path);
  }

  hatching(colour) {
    const size = Math.round(0.8 * this.em);
    const tile = Object.assign(document.createElement("canvas"), { width: size, height: size });
    const pen = Object.assign(tile.getContext("2d"), { strokeStyle: colour });
    pen.stroke(new Path2D(`M0 ${size}L${size} 0`));
    return this.pen.createPattern(tile, "repeat");
  }

  drawMark({ name, symbol, places }) {
    const group = symbol === "dot" ? this.labels : this.marks; // dots go under the paths
    for (const point of places.filter(Boolean).map((place) => this.project(place))) {
      if (!this.contains(point)) continue;
      add(group, "path", {
        class: `mark ${symbol}`,
        "data-name": name,
        d: symbolPath(symbol, point, this.em),
      });
    }
  }

  label(text, [x, y], anchor = "middle", attributes = {}) {
    return add(
      this.labels,
      "text",
      { x, y, dy: "0.35em", "text-anchor": anchor, ...attributes },
      text,
    );
  }

  show(step) {
    this.step = step;
    this.trails.forEach((trail) => trail.show(step, this));
  }

  contains([x, y]) {
    return x >= 0 && x <= this.width && y >= 0 && y <= this.height;
  }

  tap(at) {
    this.point(at);
  }

  // Tell of the mark, the step or else the ground that is under the pointer.
  point(at) {
    const spot = at && this.contains(at) && (this.nearestSpot(at) ?? this.groundAt(at));
    this.tooltip.hidden = !spot;
    this.onPoint(spot ? spot.place : null);
    if (!spot) return;
    const lines = [spot.name?.(), this.coordinates(spot.place), `f = ${figure(spot.value)}`];
    this.tooltip.textContent = lines.filter(Boolean).join("\n");
    const [x, y] = at;
    const left = x < this.width / 2 ? x + this.em : x - this.em - this.tooltip.offsetWidth;
    const top = y - this.em - this.tooltip.offsetHeight;
    Object.assign(this.tooltip.style, {
      left: `${Math.max(left, 0)}px`,
      top: `${Math.max(top, 0)}px`,
    });
  }

  nearestSpot(at) {
    const marks = this.data.marks.flatMap(({ name, places, values }) =>
      places.map((place, i) => ({ place, value: values[i], name: () => name })),
    );
    const nearest = (spots, reach) => {
      let found;
      for (const spot of spots.filter(({ place, value }) => place && value !== null)) {
        const away = distance(this.project(spot.place), at);
        if (away < reach) [found, reach] = [spot, away];
      }
      return found;
    };
    const reach = REACH * this.em;
    return (
      nearest(marks, reach / 2) ??
      nearest(
        this.trails.flatMap((trail) => trail.spots()),
        reach,
      )
    );
  }

  // A place's variables, in words. The values of f, and steps, are told apart from these.
  coordinates(place) {
    const variables = this.data.axes.slice(0, this.variables);
    const told = variables.map(
      ({ name, range: [low, high] }, k) =>
        `${name} = ${rounded(between(low, high, place[k]), (high - low) * 1e-4)}`,
    );
    return told.join(", ");
  }

  // Ring the place that is pointed at, here or in another picture.
  showProbe(place) {
    const point = place && this.project(place);
    set(this.probe, {
      d: point && this.contains(point) ? symbolPath("circle", point, 1.3 * this.em) : "",
    });
  }
}
