// One of the workspace's tasks: its files and settings, the run that is under way, and its last result.
import { button, line, make, sentence, titled } from "./elements.js";
import { Field, FieldError, chooser, unambiguous } from "./form.js";
import { request } from "./server.js";
import { Shelf } from "./shelf.js";

const OF_READING = ["encoding", "platform", "year", "decimal", "day_first"];  // with the corrections, these bear on how a file is read
const FLAG = /(?<![\w-])--(?:set ([a-z_]+)(?:=(\w+))?|([a-z][a-z-]+)(?: (?:FILE|COL)\b)?)/g;

const filledIn = answers => Object.entries(answers).filter(([, value]) => value.length).sort();

export class TaskView {
  // `workspace` has `mostBytes`, the task of `reports`, `save(name, draft)` and `look()`, which asks the server how things stand.
  constructor(task, draft, workspace) {
    Object.assign(this, { task, workspace, answers: draft ?? {}, status: make("div", { role: "status" }), result: make("div") });
    this.shelves = Object.entries(task.shelves).map(([name, about]) => new Shelf(name, about, this, workspace.mostBytes));
    this.fields = Object.entries(task.fields).filter(([, about]) => about.kind !== "hidden").map(([name, about]) => this.fieldFor(name, about));
    const elements = folded => this.fields.filter(field => field.about.folded === folded).map(field => field.element);
    this.action = make("button", {}, task.action);
    const form = make("form", {},
      make("h2", {}, task.title), line(task.about, "hint"), ...this.shelves.map(shelf => shelf.element), ...elements(false),
      elements(true).length && make("details", {}, make("summary", {}, "More settings"), ...elements(true)),
      this.action);
    form.onsubmit = event => {
      event.preventDefault();
      this.start().then(() => this.section.scrollIntoView({ block: "nearest" }));
    };
    this.section = make("section", { id: "answer" }, this.status, this.result);
    this.elements = [form, this.section];
  }

  fieldFor(name, about) {
    const control = about.kind === "choice" || about.kind === "column" ? make("select") : about.kind === "columns" ? make("select", { multiple: true }) : undefined;
    const field = Object.assign(new Field(name, about.label, { hint: about.hint + (about.kind === "list" ? " Put ; between several." : ""), control }), { about });
    if (!control) field.text = [this.answers[name] ?? []].flat().join("; ");
    // A list in which a choice is made by typing its first letters fires only `change`.
    field.control.oninput = field.control.onchange = () => {
      const chosen = about.kind === "columns" ? [...control.selectedOptions].map(option => option.value) : field.text;
      this.answers[name] = about.kind === "list" ? chosen.split(";").map(part => part.trim()).filter(part => part) : chosen;
      field.say("");
      this.workspace.save(this.task.name, this.answers);
    };
    return field;
  }

  // A column that no file has any longer is no answer.
  offerChoices() {
    for (const { name, about, control } of this.fields.filter(field => field.control.options)) {
      const columns = this.shelves.filter(shelf => about.columns_of.includes(shelf.name)).flatMap(shelf => shelf.columns);
      const pairs = [...control.multiple ? [] : [["", ""]], ...Object.entries(about.choices), ...[...new Set(columns)].map(column => [column, column])];
      if (JSON.stringify(pairs) === control.offered) continue;
      control.offered = JSON.stringify(pairs);
      control.replaceChildren(...chooser(pairs).children);
      const chosen = [this.answers[name] ?? []].flat().filter(value => pairs.some(([offered]) => offered === value));
      for (const option of control.options) option.selected = chosen.includes(option.value);
      this.answers[name] = control.multiple ? chosen : chosen[0] ?? "";
    }
  }

  // Reports are read as soon as they or their corrections change, since everything else waits for them.
  get startsByItself() { return this.task.name === "fit"; }

  // The user may have gone to another tab while a file was being sent.
  async filesChanged() {
    await this.show(await request("workspace/state"));
    const columns = this.shelves.flatMap(shelf => shelf.columns);
    const isOfAFile = text => columns.includes(text) || columns.includes(text.replace(/=[^=]*$/, ""));
    await this.correct(answers => Object.fromEntries(Object.entries(answers).map(([name, value]) =>
      [name, this.task.fields[name]?.kind !== "hidden" ? value : Array.isArray(value) ? value.filter(isOfAFile) : isOfAFile(value) ? value : ""])));
  }

  async correct(change) {
    this.answers = change(this.answers);
    this.workspace.save(this.task.name, this.answers);
    await (this.startsByItself && this.shelves[0].files.length ? this.start() : this.workspace.look());
  }

  async start() {
    this.refusal = null;
    for (const field of this.fields) field.say("");
    try {
      const answers = { ...this.answers };
      for (const field of this.fields) {
        if (field.about.required && !field.text) throw new FieldError(field, "This is needed.");
        if (field.about.kind === "number") answers[field.name] = unambiguous(field.positive());
      }
      await request(`workspace/runs/${this.task.name}`, { method: "POST", json: answers });
    } catch (error) {
      this.refusal = error.field ? "There is no answer until the marked field is put right." : error.message;
      error.field?.say(error.message, "error");
      error.field?.control.focus();
    }
    await this.workspace.look();
  }

  labelOf(name) { return this.task.fields[name]?.label; }

  // The commands' messages name flags, and the page has fields in their place.
  inWords(message) {
    return message.replace("`adcast exposure ads`", "the Plan tab").replace(FLAG, (whole, setting, value, flag) => {
      const name = (setting ?? flag).replaceAll("-", "_"), { reports } = this.workspace;
      const task = [this.task, ...this.task.needs_model ? [reports] : []].find(one => one.fields[name] ?? one.shelves[name]);
      if (!task) return whole;
      const { label, title, kind, folded, choices } = task.fields[name] ?? task.shelves[name];
      const places = [task !== this.task && task.title, folded && "More settings", kind === "hidden" && "How its columns are read"].filter(place => place);
      return `“${label ?? title}${choices?.[value] ? `: ${choices[value]}` : ""}”${places.length ? ` (under ${places.join(", ")})` : ""}`;
    });
  }

  async show({ files, runs }) {
    const { progress, error, result } = runs[this.task.name];
    this.showStatus(progress, this.refusal ?? error, result);
    if (result?.stamp !== this.stamp) this.result.replaceChildren(...this.resultOf(result).filter(part => part));
    this.stamp = result?.stamp;
    this.result.ariaBusy = Boolean(progress);
    const bearing = filledIn(this.answers).filter(([name]) => OF_READING.includes(name) || this.task.fields[name]?.kind === "hidden");
    await Promise.all(this.shelves.map(shelf => shelf.show(files[shelf.name], Object.fromEntries(bearing))));
    this.offerChoices();
  }

  // The button to cancel stays as it is while the progress changes, so that it keeps the focus.
  showStatus(progress, error, result) {
    // The other tasks' reports state their settings. A reading that was cancelled would leave no sign.
    const isBehind = this.startsByItself && result && JSON.stringify(filledIn(result.answers)) !== JSON.stringify(filledIn(this.answers));
    const change = result?.stale ? "files" : isBehind && "settings";
    const state = JSON.stringify([Boolean(progress), error, change, Boolean(result)]);
    if (state !== this.shownStatus) {
      const cancel = () => request(`workspace/runs/${this.task.name}`, { method: "DELETE" }).then(() => this.workspace.look());
      if (this.status.contains(document.activeElement)) this.action.focus({ preventScroll: true });
      this.status.replaceChildren(...progress ? [make("progress", { ariaLabel: "Working" }), line("", "hint"), button("Cancel", cancel, "quiet")] : [
        line(error ? sentence(this.inWords(error)) : "", "error"),
        line(!result ? error ? "" : "The result will be here." : change ? `The result below is from before the ${change} changed. Press “${this.task.action}”.` : error ? "The result below is from an earlier run." : "", result ? "warning" : "hint"),
      ]);
      for (const field of this.fields) if (!progress && error?.includes(`--${field.name.replaceAll("_", "-")}`)) field.say("See the message.", "warning");
    }
    this.shownStatus = state;
    if (progress) this.status.children[1].textContent = `${titled(progress)}…`;
  }

  resultOf(result) {
    if (!result) return [];
    const address = name => `workspace/results/${this.task.name}/${encodeURIComponent(name)}`;
    const order = Object.keys(this.task.downloads).filter(name => result.files.includes(name));
    const links = [...new Set([...order, ...result.files])].map(name => make("a", { href: address(name), download: name }, `${this.task.downloads[name] ?? (name === "report.html" ? "This report" : "Also written")} (${name})`));
    const downloads = make("ul", { className: "downloads", ariaLabel: "Downloads" }, ...links.map(link => make("li", {}, link)));
    if (!result.files.includes("report.html")) return [...this.workspace.summary(), downloads];
    const frame = make("iframe", { src: `${address("report.html")}?${result.stamp}`, title: `${this.task.title}: the report` });
    frame.sandbox = "allow-same-origin";  // to be measured; it can run no script
    frame.onload = () => {
      const report = frame.contentDocument, texts = report.createTreeWalker(report.body, NodeFilter.SHOW_TEXT);
      while (texts.nextNode()) texts.currentNode.data = this.inWords(texts.currentNode.data);
      new ResizeObserver(([{ target }]) => frame.style.height = `${target.offsetHeight + 4}px`).observe(report.documentElement);
    };
    return [downloads, frame];
  }
}
