// Elements, shapes and numbers. Text always goes in as text, never as markup.

const INK = "#222";
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const between = (a, b, share) => a + (b - a) * share;
const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

function set(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function add(parent, tag, attributes = {}, text = "") {
  const namespace = tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI;
  const node = set(document.createElementNS(namespace, tag), attributes);
  node.textContent = text;
  return parent.appendChild(node);
}

const pixels = ([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`;

// SVG's command for each point of a line. A null breaks the line.
const commands = (points) =>
  points.map((p, i) => (p ? (points[i - 1] ? "L" : "M") + pixels(p) : ""));

// Each symbol's corners: how many, the radii that they take in turn, and the first one's angle.
const SYMBOLS = {
  circle: [20, [0.45], 0],
  dot: [8, [0.14], 0],
  square: [4, [0.55], 45],
  diamond: [4, [0.4], 0],
  star: [10, [0.8, 0.33], 0],
  cross: [12, [0.28, 0.75, 0.75], 0],
};

function symbolPath(symbol, [x, y], size) {
  const [count, radii, first] = SYMBOLS[symbol];
  const corners = Array.from({ length: count }, (_, i) => {
    const angle = ((first + (360 * i) / count) * Math.PI) / 180;
    const radius = size * radii[i % radii.length];
    return [x + radius * Math.sin(angle), y - radius * Math.cos(angle)];
  });
  return `${commands(corners).join("")}Z`;
}

// Python's "g" format, near enough.
function figure(value, digits = 6) {
  const short = Number(value.toPrecision(clamp(digits, 1, 17)));
  const size = Math.abs(short);
  return size && (size < 1e-4 || size >= 10 ** Math.max(digits, 6))
    ? short.toExponential()
    : String(short);
}

// A coordinate, rounded to the decimal place of `resolution`.
function rounded(value, resolution) {
  const digits = Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(resolution)) + 1;
  return Math.abs(value) < resolution / 2 ? "0" : figure(value, digits);
}

// About `count` multiples of 1, 2 or 5 times a power of ten (Heckbert's nice numbers).
function multiples(low, high, count, finest = 0) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(
    finest,
    power * [1, 2, 5, 10].find((factor) => factor * power >= 0.8 * rough),
  );
  const first = Math.ceil(low / step);
  const values = Array.from(
    { length: Math.floor(high / step) - first + 1 },
    (_, i) => (first + i) * step,
  );
  return values.map((value) => [value, rounded(value, step)]);
}

// For each scale of axis, its ticks between two coordinates, as [coordinate, label].
const TICKS = {
  linear: multiples,
  count: (low, high, count) => multiples(low, high, count, 1),
  log: (low, high, count) =>
    multiples(low, high, count, 1).map(([power]) => [power, figure(10 ** power, 3)]),
  longCount: (low, high, count) =>
    TICKS.log(low, high, count).map(([power, label]) => [Math.log10(1 + 10 ** power), label]),
};

// The ticks of an axis between two shares of its range, as [share, label].
function ticksOf({ range: [low, high], scale }, from, to, count) {
  const ticks = TICKS[scale](between(low, high, from), between(low, high, to), Math.max(count, 2));
  return ticks.map(([at, label]) => [(at - low) / (high - low), label]);
}
