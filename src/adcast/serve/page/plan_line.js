// One line of a plan: a campaign or an ad, its settings, and what it is expected to bring.
import { chart } from "./chart.js";
import { amount, change, line, make, sentence, titled } from "./elements.js";
import { figure } from "./forecast.js";
import { Field, unambiguous } from "./form.js";
import { ask } from "./server.js";

const BID_STEPS = 6, WIDEST_BID_FACTOR = 3;  // on each side of the plan's own
const WORDING = {
  budget: ["Daily budget"],
  bid: ["Bid"],
  periods: ["Hours", "Such as all, or Mon-Fri 09:00-18:00; Sat 10:00-14:00."],
  targeting: ["Targeting", "Such as all, or age:1,2|area:7."],
};
const isAmount = name => name === "bid" || name === "budget";

export class PlanLine {
  // `days` gives the plan's number of days.
  constructor(model, row, days) {
    Object.assign(this, { model, days, typed: new Set(), outcome: line("", "outcome"), state: line("", "hint"), curve: make("div") });
    const fieldFor = name => {
      const [label, hint] = WORDING[name] ?? [name];
      return new Field(name, label, { hint, choices: model.values[name], of: row.name });
    };
    // An ad that has run keeps its attributes, and a campaign has only a bid and a budget.
    const isOwn = name => isAmount(name) || (row.key.ad_id !== undefined && (name in WORDING || row.is_new));
    const settings = [...model.settings, ...model.bids ? ["bid"] : []].filter(isOwn).map(fieldFor);
    this.running = new Field("status", "Running", { control: make("input", { type: "checkbox" }), of: row.name });
    this.fields = [this.running, ...settings];
    for (const field of this.fields) field.control.addEventListener("input", () => this.typed.add(this.typingIn = field));
    for (const field of settings) field.control.addEventListener("blur", () => this.leave(field));
    const elements = wanted => settings.filter(field => isAmount(field.name) === wanted).map(field => field.element);
    this.more = make("details", { open: row.is_new, ontoggle: () => this.drawCurve() }, make("summary", {}, "More"), ...elements(false), this.curve);
    this.more.hidden = !model.bids && !elements(false).length;
    this.element = make("li", {},
      make("h3", {}, row.name, row.within && make("span", { className: "hint" }, ` ${row.within}`)),
      make("div", { className: "row" }, this.running.element, ...elements(true), this.outcome), this.state, this.more);
  }

  // Passes on what has been typed since the last time. An empty field takes its edit back.
  readEdits(edit) {
    for (const field of this.typed) {
      const value = field === this.running ? field.control.checked ? "on" : "off"
        : isAmount(field.name) ? field.positive("To stop it, untick Running.") : field.text || null;
      const known = this.model.values[field.name];
      if (value && known && !known.includes(value)) field.say("None of the listed ads has this value, so it may tell the model nothing.");
      edit(this.row.key, field.name, value);
      this.typed.delete(field);
    }
  }

  // A field that was emptied shows the present value again, unless that edit has not been read yet.
  leave(field) {
    if (field !== this.typingIn) return;
    this.typingIn = null;
    if (!field.text && !this.typed.has(field)) this.fill(field);
  }

  forgetTyping() {
    this.typed.clear();
    this.typingIn = null;
  }

  fill(field) {
    const value = (isAmount(field.name) ? this.row : this.row.terms)[field.name];
    const text = isAmount(field.name) ? unambiguous(value) : String(value ?? "");
    if (value === undefined || field.text === text) return;
    field.text = text;
    if (document.activeElement === field.control) field.control.select();  // so that the next key replaces it
  }

  show(row, measure, volume) {
    Object.assign(this, { row, measure, volume });
    this.running.control.checked = row.live;
    for (const field of this.fields.slice(1)) {
      if (field !== this.typingIn) this.fill(field);
      if (!isAmount(field.name)) continue;
      const [value, now] = [row[field.name], row[`${field.name}_now`]];
      field.control.placeholder = field.name === "bid" && row.ads > 1 ? "various" : "none known";
      const spent = field.name === "budget" && row.live && row.spend && `Expected to spend ${amount(row.spend / this.days())} a day`;
      field.hint.textContent = [value !== now && !row.is_new && `Now ${now ?? field.control.placeholder}`, spent].filter(part => part).join(". ");
    }
    const column = measure === volume ? "expected" : measure, [planned, today] = [row[column], row[`${column}_now`]];
    const isChanged = Math.abs(planned - today) > 1e-4 * today;
    this.outcome.replaceChildren(
      make("strong", {}, planned === null && row.live ? "unknown" : amount(planned ?? 0)), ` ${measure}`,
      make("span", { className: "hint" }, isChanged ? `${change(planned ?? 0, today)}${today ? `, from ${amount(today)}` : ""}` : ""));
    this.state.textContent = row.live ? row.notes.map(sentence).join(" ") : row.off ? sentence(`It is off now: ${row.off}`) : "";
    this.drawCurve();
  }

  async drawCurve() {
    const { row, measure, volume } = this;
    this.curve.replaceChildren();
    if (!this.more.open || !row?.bid || !row.live || row.is_new) return;
    const bids = Array.from({ length: 2 * BID_STEPS + 1 }, (_, step) => row.bid * WIDEST_BID_FACTOR ** (step / BID_STEPS - 1));
    const plan = { ...row.key, budget: row.budget, periods: row.terms.periods, targeting: row.terms.targeting };
    const title = `${titled(measure)} at other bids`;
    try {
      const { totals } = await ask(this.model, "forecast", { plans: [plan], days: this.days(), bids, by: ["total"] });
      const points = totals.map((total, step) => ({ ...figure(total, measure, volume), label: `bid ${amount(+total.bid.toPrecision(2))}`, chosen: step === BID_STEPS }));
      if (row === this.row) this.curve.replaceChildren(line(`${title}. The dot is this plan.`, "hint"), chart(title, points));
    } catch (error) {
      this.curve.replaceChildren(line(sentence(error.message), "error"));
    }
  }
}
