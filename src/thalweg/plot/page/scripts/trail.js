// One run in one picture, drawn up to a step.

class Trail {
  constructor([below, above], run, index, data) {
    Object.assign(this, data, { run });
    const look = { class: "run", "data-run": index, color: run.colour };
    this.group = add(below, "g", look);
    this.ahead = add(this.group, "path", { class: "ahead" });
    this.line = add(this.group, "path", { class: "line" });
    this.dots = add(this.group, "path", { class: "steps" });
    this.head = add(add(above, "g", look), "path", { class: "head" });
  }

  layOut(picture) {
    this.points = this.places.map((place) => place && picture.project(place));
    // Most of a run's steps move it by less than a pixel, and would only slow the drawing.
    let drawn = null;
    this.commands = commands(this.points).map((command, i) => {
      const point = this.points[i];
      if (point && drawn && distance(point, drawn) < 1) return "";
      drawn = point;
      return command;
    });
    const isStep = (i) => this.run.dotted && this.values[i] !== null;
    this.dotCommands = this.points.map((p, i) => (p && isStep(i) ? `M${pixels(p)}h0` : ""));
    set(this.group, { "clip-path": picture.clip });
    if (picture.showsAhead) set(this.ahead, { d: this.commands.join("") });
  }

  show(step, picture) {
    const { steps, points } = this;
    const last = steps.findLastIndex((s) => s <= step);
    const [from, to] = [points[last], points[last + 1]];
    const share = (step - steps[last]) / (steps[last + 1] - steps[last]);
    const now = from && to ? from.map((c, k) => between(c, to[k], share)) : from;
    const symbol = this.run.astray && last === steps.length - 1 ? "cross" : "circle";
    this.passed = last + 1;
    set(this.line, {
      d: this.commands.slice(0, last + 1).join("") + (now ? `L${pixels(now)}` : ""),
    });
    set(this.dots, { d: this.dotCommands.slice(0, last + 1).join("") });
    set(this.head, { d: now && picture.contains(now) ? symbolPath(symbol, now, picture.em) : "" });
  }

  // The steps that can be pointed at, the latest first.
  spots() {
    if (this.group.classList.contains("off")) return [];
    const name = (i) => `${this.run.label}, step ${this.steps[i].toLocaleString("en")}`;
    const passed = this.places.slice(0, this.passed);
    const spots = passed.map((place, i) => ({ place, value: this.values[i], name: () => name(i) }));
    return spots.filter(({ place, value }) => place && value !== null).reverse();
  }
}
