// Play and the slider. Play goes by the clock, so a slow machine drops frames and keeps time.

const LONGEST_PLAY = 12_000; // ms
const SLOWEST_STEP = 500; // ms

class Player {
  // `moments` has the step at each position of the slider: every early one, then ever fewer.
  constructor({ button, slider, output }, moments, onStep) {
    Object.assign(this, { button, slider, output, moments, onStep, request: null });
    slider.max = this.last = moments.length - 1;
    slider.addEventListener("input", () => this.stopAt(Number(slider.value)));
    button.addEventListener("click", () => this.toggle());
    document.addEventListener("keydown", (event) => {
      if (event.key !== " " || event.target.closest("button")) return;
      event.preventDefault();
      if (!event.repeat) this.toggle();
    });
    this.stopAt(this.last);
  }

  toggle() {
    if (this.request !== null) return this.stopAt(Math.floor(this.position));
    const from = this.position === this.last ? 0 : this.position;
    const pace = Math.min(LONGEST_PLAY / this.last, SLOWEST_STEP);
    const began = performance.now();
    const advance = () => {
      const position = from + (performance.now() - began) / pace;
      if (position >= this.last) return this.stopAt(this.last);
      this.show(position);
      this.request = requestAnimationFrame(advance);
    };
    this.button.textContent = "Pause";
    advance();
  }

  stopAt(position) {
    cancelAnimationFrame(this.request);
    this.request = null;
    this.button.textContent = "Play";
    this.show(position);
  }

  seek(step) {
    const away = this.moments.map((moment) => Math.abs(moment - step));
    this.stopAt(away.indexOf(Math.min(...away)));
  }

  // Between two positions the runs glide.
  show(position) {
    const whole = Math.floor((this.position = position));
    const step = between(this.moments[whole], this.moments[Math.ceil(position)], position - whole);
    const words = `step ${Math.floor(step).toLocaleString("en")}`;
    set(this.slider, { "aria-valuetext": words }).value = whole;
    this.output.textContent = words;
    this.onStep(step);
  }
}
