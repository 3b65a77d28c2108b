// A line with its 80% band, and perhaps the past before it.
import { amount } from "./elements.js";

const HEIGHT = 220, LEFT = 52, RIGHT = 22, TOP = 10, BOTTOM = 24;
const WIDTH_FOR_A_LABEL = 90;

function shape(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

function roundStep(highest) {
  const unit = 10 ** Math.floor(Math.log10(highest / 4));
  return unit * [1, 2, 3, 4, 5, 6, 8, 10].find(multiple => 4 * unit * multiple >= highest);
}

// Points are evenly spaced. Each has a `label`, and either an `actual`, or `expected`, `low` and `high`.
export function chart(title, points, width) {
  const step = roundStep(Math.max(1, ...points.map(point => point.actual ?? Math.max(point.high, point.expected))));
  const x = point => LEFT + (width - LEFT - RIGHT) * points.indexOf(point) / Math.max(points.length - 1, 1);
  const y = value => HEIGHT - BOTTOM - (HEIGHT - BOTTOM - TOP) * value / (4 * step);
  const path = (name, among = points) => among.filter(point => name in point).map(point => `${x(point)},${y(point[name])}`).join(" ");
  const svg = shape("svg", { viewBox: `0 0 ${width} ${HEIGHT}`, width, role: "img", "aria-label": title });
  for (let level = 0; level <= 4; level++) {
    const value = level * step, label = value >= 1e4 ? value.toLocaleString("en", { notation: "compact" }) : amount(value);
    svg.append(shape("line", { class: "grid", x1: LEFT, x2: width - RIGHT, y1: y(value), y2: y(value) }));
    svg.append(shape("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, label));
  }
  const every = Math.ceil(points.length * WIDTH_FOR_A_LABEL / width);
  for (const point of points.filter((_, place) => place % every === 0)) {
    svg.append(shape("text", { x: x(point), y: HEIGHT - 6, "text-anchor": x(point) > width - LEFT ? "end" : "middle" }, point.label));
  }
  svg.append(
    shape("polygon", { class: "band", points: `${path("high")} ${path("low", points.toReversed())}` }),
    shape("polyline", { class: "past", points: path("actual") }),
    shape("polyline", { class: "expected", points: path("expected") }),
    ...points.filter(point => point.chosen).map(point => shape("circle", { class: "chosen", cx: x(point), cy: y(point.expected), r: 5 })));
  return svg;
}
