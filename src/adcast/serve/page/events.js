// The fields by which a model of events is told of a user: their id, and a box for each table of their events.
import { make } from "./elements.js";
import { Field, FieldError, cellOf } from "./form.js";

export class UserFields {
  constructor({ user, remembers, tables }) {
    this.tables = tables;
    this.id = remembers && new Field(user, user, { hint: "One of the users that the model was made from. For a new one, leave it empty." });
    this.boxes = tables.map(boxFor);
    this.fields = [this.id, ...this.boxes].filter(field => field);
  }

  get hasId() { return Boolean(this.id?.text); }

  // The user's cells. Where nothing else can stand for a table's events, an empty box means that there were none.
  cells(isSummarised) {
    const cells = this.hasId ? { [this.id.name]: this.id.text } : {};
    this.tables.forEach((table, place) => {
      const events = eventsIn(this.boxes[place], table);
      if (events.length || !(this.hasId || isSummarised(table.name))) cells[table.name] = events;
    });
    return cells;
  }

  // The server's refusal, beside the field that it is about.
  placed(error) {
    if (this.hasId && error.message.includes("is not among the users")) {
      return new FieldError(this.id, "The model was not made from this user. Give their events instead.");
    }
    const box = this.boxes.find(box => error.message.startsWith(`'${box.name}' in `));
    return box ? new FieldError(box, error.message.replace(/^.*? in the rows(, row \d+, column '(.*?)': )?/, (_, __, column) => column ? `${column}: ` : "This table")) : error;
  }
}

function boxFor({ name, columns }) {
  const examples = columns.filter(column => column.values.length).map(column => ` The commonest of ${column.name} are ${column.values.slice(0, 3).join(", ")}.`);
  const hint = `The user's whole history, with a line for each event below the names, as in a CSV file.${examples.join("")}`;
  const box = new Field(name, name, { hint, control: make("textarea", { rows: 5, wrap: "off", spellcheck: false }) });
  box.text = `${columns.map(column => quotedIfNeeded(column.name)).join(",") || "event"}\n`;
  return box;
}

const quotedIfNeeded = text => /[,;"]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;

// Lines that are pasted from a spreadsheet have tabs.
function eventsIn(box, { columns }) {
  const [header = "", ...lines] = box.control.value.split("\n").filter(line => line.trim());
  const separator = ["\t", ";", ","].find(mark => cellsIn(header, mark).length > 1) ?? ",";
  const names = cellsIn(header, separator);
  const plain = name => name.toLowerCase().replace(/[\s_"-]/g, "");
  const own = names.map(name => columns.find(column => plain(column.name) === plain(name)));
  if (header && columns.length && !own.some(column => column)) {
    throw new FieldError(box, `The first line must name the columns: ${columns.map(column => column.name).join(", ")}.`);
  }
  return lines.map((line, number) => {
    const cells = cellsIn(line, separator);
    if (cells.length !== names.length) throw new FieldError(box, `Event ${number + 1} has ${cells.length} values, where there should be ${names.length}.`);
    return Object.fromEntries(names.map((name, place) => [name, cellOf(cells[place], own[place] ?? {})]));
  });
}

function cellsIn(line, separator) {
  const cell = new RegExp(`${separator}(?: *"((?:[^"]|"")*)" *(?=${separator}|$)|([^${separator}]*))`, "g");
  return [...(separator + line).matchAll(cell)].map(([, quoted, bare]) => quoted?.replaceAll('""', '"') ?? bare.trim());
}
