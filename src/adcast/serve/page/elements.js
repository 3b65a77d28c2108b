// Building blocks. Text always goes in as text, since names and values come from users' data.

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(child => child));
  return element;
}

export const line = (text, className = "") => make("p", { className }, text);

export function table(headings, rows) {
  const cell = (text, column) => make("td", { className: column ? "" : "text" }, text);
  return make("table", {},
    make("tr", {}, ...headings.map(text => make("th", { scope: "col" }, text))),
    ...rows.map(row => make("tr", {}, ...row.map(cell))));
}

export function amount(value) {
  return value.toLocaleString("en", Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
}

export const percent = share => `${(100 * share).toLocaleString("en", { maximumSignificantDigits: 2 })}%`;

export const day = date => new Date(date).toLocaleDateString("en-GB", { day: "numeric", month: "short", timeZone: "UTC" });

export function change(value, from) {
  if (!from) return `up from nothing`;
  const share = value / from - 1;
  return Math.abs(share) < 0.005 ? "about the same" : `${percent(Math.abs(share))} ${share > 0 ? "more" : "less"}`;
}

export const sentence = text => text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
