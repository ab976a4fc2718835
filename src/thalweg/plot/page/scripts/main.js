// Builds the pictures that there are data for, and makes them act as one.

const element = (id) => document.getElementById(id);
const data = JSON.parse(element("data").textContent);

function build(id, Kind) {
  return data[id] ? new Kind(element(id), data[id], data.runs) : element(id).remove();
}

const [contours, surface, convergence] = [
  build("contours", Contours),
  build("surface", Surface),
  build("convergence", Convergence),
];
const pictures = [contours, surface, convergence].filter(Boolean);
fillLegend(element("legend"), data, contours);
pictures.forEach((picture) => picture.start());

const maps = [contours, surface].filter(Boolean);
for (const map of maps) map.onPoint = (place) => maps.forEach((each) => each.showProbe(place));

if (data.closeUp) {
  const button = element("close-up");
  button.hidden = false;
  button.addEventListener("click", () => {
    const isClose = button.ariaPressed !== "true";
    button.ariaPressed = isClose;
    for (const map of maps) map.load((isClose ? data.closeUp : data)[map.element.id]);
  });
}

if (convergence) {
  const controls = { button: element("play"), slider: element("slider"), output: element("step") };
  const player = new Player(controls, data.moments, (step) =>
    pictures.forEach((picture) => picture.show(step)),
  );
  convergence.onSeek = (step) => player.seek(step);
  convergence.onPoint = (place) => convergence.showProbe(place);
} else {
  element("controls").remove();
}
document.body.dataset.ready = "true";
