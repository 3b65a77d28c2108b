// Lines, of which one has its 80% band. Chart.js draws them.
import { amount, make } from "./elements.js";

const BLUE = "#2563eb", GREY = "#475569", ORANGE = "#ea580c";
const LINES = {
  actual: { label: "What happened", borderColor: GREY, borderWidth: 1.5 },
  today: { label: "As things stand", borderColor: ORANGE, borderWidth: 1.5, borderDash: [5, 4] },
  expected: { label: "Expected", borderColor: BLUE, borderWidth: 2.5 },
  low: { label: "Less 1 time in 10", borderWidth: 0, isBound: true },
  high: { label: "More 1 time in 10", borderWidth: 0, isBound: true, fill: "-1", backgroundColor: `${BLUE}26` },
};

// Points are evenly spaced. Each has a `label`, and values for some of the lines. One that is `chosen` gets a dot.
export function chart(title, points) {
  const canvas = make("canvas", { role: "img", ariaLabel: title });
  const datasets = Object.entries(LINES).filter(([name]) => points.some(point => name in point)).map(([name, style]) => ({
    backgroundColor: style.borderColor,
    ...style,
    data: points.map(point => point[name] ?? null),
    pointRadius: points.map(point => point.chosen && name === "expected" ? 5 : 0),
  }));
  for (const old of Object.values(Chart.instances)) if (old.canvas.wasShown && !old.canvas.isConnected) old.destroy();
  requestAnimationFrame(() => canvas.wasShown = true);
  const box = make("div", { className: "chart" }, canvas);
  new Chart(canvas, {
    type: "line",
    data: { labels: points.map(point => point.label), datasets },
    options: {
      locale: "en", animation: false, maintainAspectRatio: false, interaction: { mode: "index", intersect: false },
      scales: {
        x: { grid: { display: false }, ticks: { maxRotation: 0, autoSkipPadding: 20 } },
        y: { beginAtZero: true, ticks: { maxTicksLimit: 5, format: { notation: "compact" } } },
      },
      plugins: {
        legend: { position: "bottom", labels: { boxHeight: 1, boxWidth: 18, filter: item => !datasets[item.datasetIndex].isBound } },
        tooltip: { filter: item => item.raw !== null, callbacks: { label: item => `${item.dataset.label}: ${amount(item.raw)}` } },
      },
    },
  });
  return box;
}
