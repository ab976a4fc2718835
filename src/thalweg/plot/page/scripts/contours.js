// The function from above, or as a curve if it has one variable.

class Contours extends Chart {
  showsArrows = this.data.arrows.shown;
  variables = this.data.values.length > 1 ? 2 : 1;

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
    const group = add(this.labels, "g", {
      class: "arrows",
      stroke: colour,
      fill: colour,
      "clip-path": this.clip,
    });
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
    const {
      frame: { x, y, width, height },
      data: {
        bar: { colours, labels },
      },
      em,
      pen,
    } = this;
    const left = x + width + 0.6 * em;
    colours.forEach((colour, i) => {
      pen.fillStyle = colour;
      pen.fillRect(left, y, 0.8 * em, height * (1 - i / colours.length));
    });
    pen.strokeRect(left, y, 0.8 * em, height);
    labels.forEach((text, i) =>
      this.label(text, [left + 1.1 * em, y + height * (1 - i / (labels.length - 1))], "start"),
    );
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
