// Building blocks. Text always goes in as text, since names and values come from users' data.

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(child => child));
  return element;
}

export const line = (text, className = "") => make("p", { className }, text);

export const button = (text, onclick, className = "") => make("button", { type: "button", onclick, className }, text);

// Replacing elements takes the focus from them, so it is given back to the control that has the same label.
export function refill(container, children) {
  const focused = container.contains(document.activeElement) && document.activeElement;
  container.replaceChildren(...children);
  const isSame = control => control === focused || (control.ariaLabel && control.ariaLabel === focused.ariaLabel);
  if (focused) [...container.querySelectorAll("input, select, button, summary")].find(isSame)?.focus();
}

// Warnings are open to view. Notes are a click away, unless `isOpen`.
export function findings(found, title, isOpen = false, inWords = sentence) {
  const lines = level => found.filter(one => one.level === level).map(one => line(inWords(one.message), level === "warning" ? level : "hint"));
  const notes = lines("note");
  return !found.length ? [] : [
    make("h2", {}, title), ...lines("warning"),
    ...notes.length ? [make("details", { open: isOpen }, make("summary", {}, "What was decided for you"), ...notes)] : [],
  ];
}

export function table(headings, rows) {
  const cell = (text, column) => {
    const element = make("td", { className: column ? "" : "text" }, text);
    element.dataset.name = headings[column];
    return element;
  };
  return make("table", { className: headings.length > 4 ? "many" : "" },
    make("tr", {}, ...headings.map(text => make("th", { scope: "col" }, text))),
    ...rows.map(row => make("tr", {}, ...row.map(cell))));
}

export function amount(value) {
  return value.toLocaleString("en", Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
}

// A share near one keeps the digits that tell it from a certainty.
export function percent(share) {
  if (share > 0.9999 && share < 1) return "over 99.99%";
  const digits = share >= 0.99 && share < 1 ? 4 : 2;
  return `${(100 * share).toLocaleString("en", { maximumSignificantDigits: digits })}%`;
}

export const day = date => new Date(date).toLocaleDateString("en-GB", { day: "numeric", month: "short", timeZone: "UTC" });

export function change(value, from) {
  if (!from) return value ? "up from nothing" : "the same";
  const share = value / from - 1;
  const size = (100 * Math.abs(share)).toLocaleString("en", { maximumSignificantDigits: 2 });
  return Math.abs(share) < 0.005 ? "about the same" : `${size}% ${share > 0 ? "more" : "less"}`;
}

// A file's name or a column's keeps its spelling.
export const sentence = text => text.replace(/^[a-z](?=[a-z']*[ ,:])/, first => first.toUpperCase()) + (/[.?]$/.test(text) ? "" : ".");

export const titled = text => text[0].toUpperCase() + text.slice(1);
