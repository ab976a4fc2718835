// The legend. A run that is hidden or picked out there, or in the table, is so everywhere.

function swatch(parent, symbol, colour) {
  const svg = add(parent, "svg", { class: "swatch", viewBox: "-9 -9 18 18", "aria-hidden": true });
  const shapes = {
    line: { d: "M-9 0H9", stroke: colour, "stroke-width": 4 },
    arrow: { d: "M-8 0H3m0 -3l5 3l-5 3z", stroke: colour, fill: colour, "stroke-width": 1.5 },
    patch: { d: "M-7 -7H7V7H-7z", fill: colour, stroke: "#888" },
    hatch: { d: "M-7 -7H7V7H-7zM-7 0L0 -7M-7 7L7 -7M0 7L7 0", fill: "none", stroke: "#888" },
  };
  add(
    svg,
    "path",
    shapes[symbol] ?? { class: `mark ${symbol}`, d: symbolPath(symbol, [0, 0], 11) },
  );
  parent.prepend(svg);
}

function addSwitch(legend, name, symbol, colour, isOn, onChange) {
  const button = add(
    add(legend, "li"),
    "button",
    { type: "button", "aria-pressed": isOn, title: "Show or hide" },
    name,
  );
  swatch(button, symbol, colour);
  button.addEventListener("click", () => {
    set(button, { "aria-pressed": (isOn = !isOn) });
    onChange(isOn);
  });
  return button;
}

const partsOfRun = (index) => document.querySelectorAll(`[data-run="${index}"]`);

// Fade all runs but one, or none if it is null or hidden.
function pickOut(index) {
  const chosen = document.querySelector(`.run[data-run="${index}"]:not(.off)`) ? index : null;
  for (const part of document.querySelectorAll("[data-run]")) {
    const own = Number(part.dataset.run) === chosen;
    part.classList.toggle("chosen", own);
    part.classList.toggle("faint", chosen !== null && !own);
  }
}

function addRun(legend, { label, colour, row }, index) {
  const button = addSwitch(legend, label, "line", colour, true, (isOn) => {
    partsOfRun(index).forEach((part) => part.classList.toggle("off", !isOn));
    pickOut(null);
  });
  const line = document.querySelectorAll("#result tbody tr")[row];
  if (line) swatch(set(line, { "data-run": index }).cells[1], "line", colour);
  for (const handle of [button, line].filter(Boolean)) {
    handle.addEventListener("pointerenter", () => pickOut(index));
    handle.addEventListener("pointerleave", () => pickOut(null));
  }
  button.addEventListener("focus", () => button.matches(":focus-visible") && pickOut(index));
  button.addEventListener("blur", () => pickOut(null));
}

function fillLegend(legend, { runs, keys }, contours) {
  runs.forEach((run, index) => addRun(legend, run, index));
  const { name, colour } = contours.data.arrows;
  addSwitch(legend, name, "arrow", colour, contours.showsArrows, (isOn) => {
    contours.showsArrows = isOn;
    contours.draw();
  });
  for (const key of keys)
    swatch(add(legend, "li", { class: "key" }, key.name), key.symbol, key.colour);
}
