// A place to drop files of one kind. Each file shows how its columns were read, and lets that be corrected.
import { amount, button, line, make, refill, sentence, titled } from "./elements.js";
import { Field, chooser } from "./form.js";
import { request } from "./server.js";

const OTHER_ROLES = { "": "Not used", ignored: "Left out by you", detail: "May describe the ad" };
const KINDS = { category: "Labels or ids", number: "Numbers", both: "Numbers with few values", time: "Dates or times", list: "Lists" };
const ROLES_OF_A_REPORT = ["date", "ad_id", "campaign", "impressions", "clicks", "spend", "conversions", "revenue", "bid", "budget"];

export class Shelf {
  // `form` is the task's: corrections are among its answers, and it is told of each change.
  constructor(name, about, form, mostBytes) {
    Object.assign(this, { name, about, form, mostBytes, files: [], columns: [], opened: new Set(), list: make("ul", { className: "files" }) });
    const control = make("input", { type: "file", multiple: about.several, onchange: () => this.add([...control.files]) });
    this.field = new Field(name, about.title, { hint: `${about.hint} Choose ${about.several ? "files" : "a file"}, or drop ${about.several ? "them" : "it"} here.`, control });
    this.sending = make("div", { role: "status" });
    this.element = make("div", { className: "shelf" }, this.field.element, this.sending, this.list);
    this.element.ondragover = event => event.preventDefault();
    this.element.ondrop = event => {
      event.preventDefault();
      this.add([...event.dataTransfer.files]);
    };
  }

  path(name) { return `workspace/files/${this.name}/${encodeURIComponent(name)}`; }

  async add(files) {
    this.field.say("");
    try {
      if (files.length > 1 && !this.about.several) throw new Error("Only one file goes here.");
      for (const file of files) {
        if (file.size > this.mostBytes) throw new Error(`${file.name} is over the limit of ${amount(this.mostBytes / 2 ** 30)} GB.`);
        // Platforms give every export the same name, and the earlier one may have days that this one lacks.
        const isTaken = this.about.several && this.files.some(other => other.name === file.name);
        if (isTaken && !confirm(`Replace the ${file.name} that is here? To keep both, cancel, and rename the new one.`)) continue;
        await this.send(file);
      }
    } catch (error) {
      this.field.say(sentence(error.message), "error");
    }
    this.sending.replaceChildren();
    this.field.text = "";
    await this.form.filesChanged();
  }

  // Only XMLHttpRequest tells how much has been sent.
  send(file) {
    const sent = new XMLHttpRequest(), bar = make("progress", { max: file.size, value: 0, ariaLabel: `Adding ${file.name}` });
    this.sending.replaceChildren(line(`Adding ${file.name}`, "hint"), bar, button("Cancel", () => sent.abort(), "quiet"));
    return new Promise((resolve, reject) => {
      sent.upload.onprogress = event => bar.value = event.loaded;
      sent.onloadend = () => sent.status === 204 ? resolve() : reject(new Error(sent.response?.error ?? `${file.name} was not added.`));
      sent.responseType = "json";
      sent.open("PUT", this.path(file.name));
      sent.send(file);
    });
  }

  // Reads the files again only if they, or the answers that bear on them, have changed.
  // Every caller waits for the latest reading, so that none acts on columns that are not known yet.
  show(files, answers) {
    const state = JSON.stringify([files, answers]);
    if (state !== this.state) {
      Object.assign(this, { state, files });
      this.reading = this.read(files, answers, state).catch(error => {
        if (state !== this.state) return this.reading;
        this.state = null;
        throw error;
      });
    }
    return this.reading;
  }

  async read(files, answers, state) {
    const readings = [];
    for (const file of files) readings.push(await request(`${this.path(file.name)}/columns`, { method: "POST", json: answers }));
    if (state !== this.state) return this.reading;
    this.columns = [...new Set(readings.flatMap(reading => reading.columns.map(column => column.name)))];
    refill(this.list, files.map((file, place) => this.entry(file, readings[place])));
  }

  entry(file, { columns, platform, error }) {
    const remove = button("Remove", () => request(this.path(file.name), { method: "DELETE" }).then(() => this.form.filesChanged()), "quiet");
    remove.ariaLabel = `Remove ${file.name}`;
    const details = make("details", { open: this.opened.has(file.name) || Boolean(error) },
      make("summary", {}, "How its columns are read"), ...columns.map(column => this.correction(file, column, columns.map(one => one.name))));
    details.ontoggle = () => this.opened[details.open ? "add" : "delete"](file.name);
    return make("li", {},
      make("div", { className: "row" }, make("strong", {}, file.name), remove),
      line([platform && `From ${platform}`, `${amount(columns.length)} columns`, file.bytes < 1e6 ? `${Math.ceil(file.bytes / 1e3)} kB` : `${amount(file.bytes / 1e6)} MB`].filter(part => part).join(", "), "hint"),
      error && line(sentence(this.form.inWords(error)), "error"),
      this.about.reading && columns.length && details);
  }

  correction(file, { name, role }, headers) {
    const isReport = this.about.reading === "report";
    const offered = isReport ? Object.fromEntries(ROLES_OF_A_REPORT.map(one => [one, this.form.labelOf(one)])) : KINDS;
    const own = OTHER_ROLES[role] ?? offered[role] ?? titled(role.replaceAll("_", " "));
    const others = Object.entries({ ...offered, ignored: "Leave it out", found: "As adcast finds it" }).filter(([value]) => value !== role);
    const control = chooser([[role, own], ...others]);
    // An arrow key makes every role that it passes the value, so such a choice waits for Enter or for leaving the list.
    let isPassing = false, settled = role;
    const settle = () => {
      if (control.value !== settled) this.form.correct(answers => corrected(answers, name, settled = control.value, isReport, headers));
    };
    control.addEventListener("keydown", ({ key }) => key === "Enter" ? settle() : isPassing = key.startsWith("Arrow"));
    control.addEventListener("keyup", () => isPassing = false);
    control.addEventListener("blur", settle);
    control.addEventListener("input", () => isPassing || settle());
    return new Field(name, name, { control, of: file.name }).element;
  }
}

// A role lists a column for each layout of file, so a choice takes the place of others only among this file's `headers`.
function corrected(answers, column, role, isReport, headers) {
  const kept = { ...answers }, without = (name, columns) => [kept[name] ?? []].flat().filter(one => one && !columns.includes(one));
  for (const name of ["ignore", ...isReport ? ROLES_OF_A_REPORT : []]) kept[name] = without(name, [column]);
  if (role === "ignored") kept.ignore.push(column);
  if (!isReport) kept.type = (kept.type ?? []).filter(text => !text.startsWith(`${column}=`));
  if (isReport && ROLES_OF_A_REPORT.includes(role)) kept[role] = [...without(role, headers), column];
  if (!isReport && role in KINDS) kept.type.push(`${column}=${role}`);
  return kept;
}
