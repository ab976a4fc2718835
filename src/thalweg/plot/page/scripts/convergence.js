// Each run's distance from the best value, with a cursor at the step shown.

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
    const lines = [
      ...across.map(([x]) => [
        [x, 0],
        [x, 1],
      ]),
      ...upright.map(([y]) => [
        [0, y],
        [1, y],
      ]),
    ];
    this.drawLayer({ lines, stroke: "#e4e4e4" });
  }

  groundAt() {
    return null;
  }

  show(step) {
    super.show(step);
    const {
      range: [low, high],
      scale,
    } = this.data.axes[0];
    const [x] = this.project([
      ((scale === "count" ? step : Math.log10(1 + step)) - low) / (high - low),
      0,
    ]);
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
