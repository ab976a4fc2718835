// Turns mouse, touch and keys into a picture's `move`, `zoom`, `reset`, `point` and `tap`.

const ZOOM = 1.6;
const ARROW_KEYS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const TAP = 5; // pixels: a pointer that travels farther is dragging

function listen(picture) {
  const actions = {
    "+": () => picture.zoom(ZOOM),
    "=": () => picture.zoom(ZOOM),
    "-": () => picture.zoom(1 / ZOOM),
    0: () => picture.reset(),
  };
  for (const [key, way] of Object.entries(ARROW_KEYS)) {
    actions[key] = () => picture.move(way.map((sign) => (sign * picture.width) / 20));
  }
  picture.box.addEventListener("keydown", (event) => {
    if (!(event.key in actions) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  });
  picture.addButton("+", "Zoom in", actions["+"]);
  picture.addButton("−", "Zoom out", actions["-"]);
  picture.addButton("Reset", "Reset the view", actions[0]);
  listenToPointers(picture);
}

function listenToPointers(picture) {
  const { box } = picture;
  const held = new Map(); // where each pointer that is down was last
  let travelled = 0;
  const on = (type, handle) =>
    box.addEventListener(
      type,
      (event) => {
        const { left, top } = box.getBoundingClientRect();
        handle(event, [event.clientX - left, event.clientY - top]);
      },
      { passive: false },
    );

  on("pointerdown", (event, at) => {
    if (event.button) return;
    box.setPointerCapture(event.pointerId);
    held.set(event.pointerId, at);
    travelled = 0;
  });
  on("pointermove", (event, at) => {
    const before = held.get(event.pointerId);
    if (!before) return picture.point(at);
    held.set(event.pointerId, at);
    travelled += distance(at, before);
    const other = [...held.values()].find((finger) => finger !== at);
    if (other) picture.zoom(distance(at, other) / distance(before, other) || 1, other);
    else picture.move([at[0] - before[0], at[1] - before[1]]);
  });
  on(
    "pointerup",
    (event, at) => held.delete(event.pointerId) && travelled < TAP && picture.tap(at),
  );
  on("pointercancel", (event) => held.delete(event.pointerId));
  on("pointerleave", (event) => event.pointerType === "touch" || picture.point(null));
  on("dblclick", () => picture.reset());
  on("wheel", (event, at) => {
    if (!event.ctrlKey) return; // the plain wheel scrolls the page; a trackpad's pinch holds Ctrl
    event.preventDefault();
    picture.zoom(ZOOM ** clamp(-event.deltaY / 50, -1, 1), at);
  });
}
