// A flat picture, with axes that zoom and pan.
//
// A subclass has `drawInside`, `rightMargin`, and the `interest` on which zooming closes in.

const MOST_ZOOM = 1000;

class Chart extends Picture {
  view = { centre: [0.5, 0.5], size: 1 }; // in shares of the whole

  constructor(element, data, runs) {
    super(element, data, runs);
    this.clip = `url(#${element.id}-frame)`;
    this.clipShape = add(add(this.svg, "clipPath", { id: `${element.id}-frame` }), "rect");
  }

  project(place) {
    const {
      frame: { x, y, width, height },
      view: { centre, size },
    } = this;
    return [
      x + width * (0.5 + (place[0] - centre[0]) / size),
      y + height * (0.5 - (place[1] - centre[1]) / size),
    ];
  }

  placeAt(point) {
    const {
      frame: { x, y, width, height },
      view: { centre, size },
    } = this;
    return [
      centre[0] + size * ((point[0] - x) / width - 0.5),
      centre[1] - size * ((point[1] - y) / height - 0.5),
    ];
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
    const about = point
      ? this.placeAt(point)
      : this.contains(this.project(interest))
        ? interest
        : centre;
    const smaller = clamp(size / factor, 1 / MOST_ZOOM, 1);
    this.look(
      centre.map((c, k) => between(about[k], c, smaller / size)),
      smaller,
    );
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
    this.frame = {
      x: left + (across - width) / 2,
      y: 0.7 * em + (down - height) / 2,
      width,
      height,
    };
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
    const {
      frame: { x, y, width, height },
      em,
      pen,
    } = this;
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
    this.label(this.data.axes[1].name, side, "middle", {
      transform: `rotate(-90 ${pixels(side)})`,
    });
  }
}
