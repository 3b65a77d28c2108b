// Fields with a message beside them, and an answer that never outlives the inputs that it was for.
import { line, make, sentence } from "./elements.js";

const PAUSE_IN_TYPING = 350;  // milliseconds
const POINT_OR_THOUSANDS = /^[$€£¥]?[1-9]\d{0,2}\.\d{3}$/;  // 35.000 is thirty-five thousand in much of the world
let fieldCount = 0;

export class Field {
  // `name` is what the server calls it. `control` is an input unless another element is given.
  // `of` names the line of a table that it is in, for those who cannot see that.
  constructor(name, label, { hint = "", of = null, choices = [], control = make("input", { autocomplete: "off" }) } = {}) {
    const id = `field-${++fieldCount}`;
    this.name = name;
    this.control = Object.assign(control, { id });
    this.hint = make("p", { className: "hint", id: `${id}-hint` }, hint);
    this.message = make("p", { id: `${id}-message` });
    this.element = make("div", { className: "field" }, make("label", { htmlFor: id }, label), control, this.hint, this.message);
    control.setAttribute("aria-describedby", `${id}-hint ${id}-message`);
    if (of) control.ariaLabel = `${label} of ${of}`;
    if (choices.length) {
      control.setAttribute("list", `${id}-choices`);
      this.element.append(make("datalist", { id: `${id}-choices` }, ...choices.map(value => make("option", { value }))));
    }
  }

  get text() { return this.control.value.trim(); }

  set text(value) { this.control.value = value ?? ""; }

  // A number above zero, or null if it is empty.
  positive(advice = "") {
    if (!this.text) return null;
    const number = this.number();
    if (number === null) throw new FieldError(this, "Write a number, such as 1,200 or 0.75.");
    if (POINT_OR_THOUSANDS.test(this.text)) {
      throw new FieldError(this, `This can be read in two ways. Write ${Math.round(1000 * number)} or ${unambiguous(number)}.`);
    }
    if (number <= 0) throw new FieldError(this, `This must be above zero. ${advice}`);
    return number;
  }

  // As the page writes numbers, so 35,000 is thirty-five thousand. A comma that cannot mark thousands is a decimal mark.
  number() {
    const text = this.text.replace(/^[$€£¥]|(?<=\d)[\s'](?=\d{3})|k$/gi, "");
    const plain = /^-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/.test(text) ? text.replaceAll(",", "")
      : /^-?(\d+|[1-9]\d{0,2}(\.\d{3})+),\d+$/.test(text) ? text.replaceAll(".", "").replace(",", ".") : text;
    if (!/^-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/.test(plain)) return null;
    const number = Number(plain) * (/k$/i.test(this.text) ? 1000 : 1);
    if (text.includes(",")) this.say(`Read as ${number}.`, "hint");
    return number;
  }

  say(text, kind = "warning") {
    Object.assign(this.message, { textContent: text, className: kind });
    this.control.setAttribute("aria-invalid", kind === "error");
    if (text) this.element.closest("details")?.setAttribute("open", "");
  }
}

// An amount as text whose point cannot mark thousands: 1.125 becomes 1.1250.
export const unambiguous = number => String(number ?? "").replace(POINT_OR_THOUSANDS, "$&0");

// From pairs of a value and its wording.
export const chooser = pairs => make("select", {}, ...pairs.map(([value, text]) => make("option", { value }, text)));

export const holdsNumbers = ({ type }) => type === "number" || type === "both";

// The page shows decimal points, so they go as numbers. As text, a model of decimal commas would read 1.985 as 1985.
export function cellOf(text, column) {
  const hasPoint = /^-?\d*\.\d+(e[-+]?\d+)?$/.test(text);
  return hasPoint && holdsNumbers(column) ? Number(text) : text || null;
}

export class FieldError extends Error {
  constructor(field, message) {
    super(message);
    this.field = field;
  }
}

export class Answer {
  // `fields` lists them as they now are. `work` asks the server, and returns a function that gives the elements to show.
  constructor(fields, work) {
    Object.assign(this, { fields, work, turn: 0, element: make("section", { id: "answer", ariaLive: "polite" }) });
    this.glance = make("p", { className: "glance", ariaHidden: true });  // its first line, which a phone keeps in view
  }

  show(...parts) {
    this.element.replaceChildren(...parts.filter(part => part));
    this.glance.textContent = this.element.firstChild?.textContent ?? "";
  }

  follow(form) {
    form.oninput = event => {
      this.lastEdited = event.target;
      this.refresh(PAUSE_IN_TYPING);
    };
    form.onsubmit = event => event.preventDefault();
    this.refresh();
  }

  async refresh(wait = 0, work = this.work) {
    const turn = ++this.turn, isLatest = () => turn === this.turn;
    for (const field of this.fields()) field.say("");
    this.show(line("Working it out…", "hint"));
    await new Promise(resolve => setTimeout(resolve, wait));
    try {
      const show = isLatest() && await work();
      const parts = isLatest() && show();
      if (isLatest()) this.show(...parts);
    } catch (error) {
      if (isLatest()) this.refuse(error);
    }
  }

  refuse(error) {
    const named = field => error.message.includes(`column '${field.name}'`);
    const field = error.field ?? [...this.fields().filter(one => one.control === this.lastEdited), ...this.fields()].find(named);
    const reason = sentence(error.message.trim().replace(/^.*?column '.*?': /, ""));
    field?.say(reason, "error");
    this.show(line(field ? "There is no answer until the marked field is put right." : reason, "error"));
  }
}
