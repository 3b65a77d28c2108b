// Fields with a message beside them, and an answer that never outlives the inputs that it was for.
import { line, make, sentence } from "./elements.js";

const PAUSE_IN_TYPING = 350;  // milliseconds
let fieldCount = 0;

export class Field {
  // `name` is what the server calls it. `control` is an input unless another element is given.
  constructor(name, label, { hint = "", choices = [], control = make("input", { autocomplete: "off" }) } = {}) {
    const id = `field-${++fieldCount}`;
    this.name = name;
    this.control = Object.assign(control, { id });
    this.hint = make("p", { className: "hint", id: `${id}-hint` }, hint);
    this.message = make("p", { id: `${id}-message` });
    this.element = make("div", { className: "field" }, make("label", { htmlFor: id }, label), control, this.hint, this.message);
    control.setAttribute("aria-describedby", `${id}-hint ${id}-message`);
    if (choices.length) {
      control.setAttribute("list", `${id}-choices`);
      this.element.append(make("datalist", { id: `${id}-choices` }, ...choices.map(value => make("option", { value }))));
    }
  }

  get text() { return this.control.value.trim(); }

  set text(value) { this.control.value = value ?? ""; }

  // A number above zero, or null if it is empty. Commas are refused, since 1,200 could be two numbers.
  positive(advice = "") {
    if (!this.text) return null;
    if (!/^-?(\d+\.?\d*|\.\d+)$/.test(this.text)) throw new FieldError(this, "Write a plain number, such as 1200 or 0.75.");
    if (Number(this.text) <= 0) throw new FieldError(this, `This must be above zero. ${advice}`);
    return Number(this.text);
  }

  say(text, kind = "warning") {
    Object.assign(this.message, { textContent: text, className: kind });
    this.control.setAttribute("aria-invalid", kind === "error");
    if (text) this.element.closest("details")?.setAttribute("open", "");
  }
}

// The page shows decimal points, so they go as numbers. As text, a model of decimal commas would read 1.985 as 1985.
export function cellOf(text, { type }) {
  const hasPoint = /^-?\d*\.\d+(e[-+]?\d+)?$/.test(text);
  return hasPoint && (type === "number" || type === "both") ? Number(text) : text || null;
}

export class FieldError extends Error {
  constructor(field, message) {
    super(message);
    this.field = field;
  }
}

export class Answer {
  // `work` asks the server, and returns a function that gives the elements to show.
  constructor(fields, work) {
    Object.assign(this, { fields, work, turn: 0, element: make("section", { id: "answer", ariaLive: "polite" }) });
  }

  follow(form) {
    form.oninput = () => this.refresh(PAUSE_IN_TYPING);
    form.onsubmit = event => event.preventDefault();
    this.refresh();
  }

  async refresh(wait = 0) {
    const turn = ++this.turn, isLatest = () => turn === this.turn;
    for (const field of this.fields) field.say("");
    this.element.replaceChildren(line("Working it out…", "hint"));
    await new Promise(resolve => setTimeout(resolve, wait));
    try {
      const show = isLatest() && await this.work(isLatest);
      if (isLatest()) this.element.replaceChildren(...show().filter(part => part));
    } catch (error) {
      if (isLatest()) this.refuse(error);
    }
  }

  refuse(error) {
    const named = field => error.message.includes(`column '${field.name}'`);
    const field = error.field ?? this.fields.find(named);
    const reason = sentence(error.message.trim().replace(/^.*?column '.*?': /, ""));
    field?.say(reason, "error");
    this.element.replaceChildren(line(field ? "There is no answer until the marked field is put right." : reason, "error"));
  }
}
