// The tool for click, audience and uplift models: describe one row, and see its score, its rank and its reasons.
import { amount, line, make, percent, sentence, table } from "./elements.js";
import { UserFields } from "./events.js";
import { Answer, Field, cellOf, holdsNumbers } from "./form.js";
import { ask } from "./server.js";

const FIRST_ITEMS = 3;  // that a list starts with

export function scoringTool(model) {
  const campaign = model.audience?.column, user = model.events && new UserFields(model.events);
  const isOfUplift = Boolean(model.outcomes[0].uplift);
  const columns = model.columns.flatMap(column => column.weights ? [column, weightsOf(column)] : [column]);
  // A value in a field would override the one that the model remembers, so those of a user start empty.
  const fields = columns.map(column => column.name === campaign ? campaignField(model) : fieldFor(column, column.required && !user));
  const chosen = wanted => fields.filter((_, place) => wanted(columns[place]));
  const elements = some => some.map(field => field.element);
  const folded = (title, some) => some.length && make("details", {}, make("summary", {}, title), ...elements(some));
  const form = make("form", {},
    make("h2", {}, model.audience || isOfUplift ? "The user" : "The row to score"),
    !user && line("Fields start at common values. An empty one counts as missing.", "hint"),
    ...elements([...user?.fields ?? [], ...chosen(column => column.required)]),
    folded("Summaries, in place of the events", chosen(column => column.summary_of)),
    folded("Values that the model looks up, unless you give them", chosen(column => !column.required && !column.summary_of)));

  const answer = new Answer(() => [...user?.fields ?? [], ...fields], async () => {
    const isSummarised = table => chosen(column => column.summary_of === table).some(field => field.text);
    const row = { ...rowOf(fields, columns), ...user?.cells(isSummarised) };
    for (const column of columns) if (column.summary_of && !isSummarised(column.summary_of)) delete row[column.name];
    if (user && !Object.entries(row).some(([name, cell]) => name !== campaign && String(cell ?? ""))) {
      return () => [line(user.id ? `Give a user's ${user.id.name}, or their events.` : "Give a user's events.", "hint")];
    }
    const found = await ask(model, "predict", { rows: [row], explain: true, compare: true }).catch(error => {
      throw user?.placed(error) ?? error;
    });
    return () => {
      const { share_above, unseen } = found.comparisons[0];
      const strange = fields.filter(field => field.text && unseen.includes(field.name));
      for (const field of strange) field.say(unseenMessage(field, columns[fields.indexOf(field)]));
      const extreme = fields.filter((field, place) => isFarOut(Number(row[field.name] ?? NaN), columns[place]));
      for (const field of extreme) field.say("This is far outside what training showed, so the answer may well be wrong.");
      return [
        ...(model.audience ? rankAmongUsers(model, share_above) : isOfUplift ? uplifts(model, found) : scoreAmongRows(model, found, share_above)),
        strange.length && line(`The model does not know the value of ${strange.map(field => field.name).join(", ")}.`, "warning"),
        extreme.length && line(`Training showed nothing like this ${extreme.map(field => field.name).join(" or ")}.`, "warning"),
        ...(found.warnings ?? []).map(warning => line(sentence(warning), "warning")),
        ...model.outcomes.flatMap(outcome => reasons(outcome, (found.reasons_by_label?.[outcome.label] ?? found.reasons)[0], user?.hasId, model.outcomes.length > 1)),
      ];
    };
  });
  answer.element.classList.add("beside");
  answer.follow(form);
  return [form, answer.element, answer.glance];
}

// A list whose weights are left empty gets equal ones.
function rowOf(fields, columns) {
  const cell = (field, column) => (holdsNumbers(column) && field.text.includes(",") ? field.number() : null) ?? cellOf(field.text, column);
  const row = Object.fromEntries(fields.map((field, place) => [field.name, cell(field, columns[place])]));
  for (const { name, weights, separator } of columns.filter(column => column.weights && row[column.name])) {
    const items = row[name].split(separator);
    row[weights] ??= items.map(() => 1 / items.length).join(separator);
  }
  return row;
}

function weightsOf(column) {
  const hint = `A weight for each value of ${column.name}. If it is empty, they are equal.`;
  return { ...column, values: [], name: column.weights, weights: null, hint };
}

function fieldFor(column, isFilled) {
  const { type, values, usual, separator } = column;
  const hint = column.hint ?? (
    type === "list" ? `Several values, as in ${(values.length > 1 ? values.slice(0, FIRST_ITEMS) : ["a", "b", "c"]).join(separator)}.`
    : type === "time" ? "A time, written as in the training data."
    : values.length > 1 ? `The commonest are ${values.slice(0, 3).join(", ")}.`
    : usual ? `Most rows have ${[...new Set([usual.low, usual.high].map(amount))].join(" to ")}.` : "");
  const field = new Field(column.name, column.name, { hint, choices: type === "time" || type === "list" ? [] : values });
  if (isFilled) field.text = type === "list" ? values.slice(0, FIRST_ITEMS).join(separator) : usual?.median ?? values[0];
  return field;
}

const isFarOut = (value, { plausible: [least, most] = [] }) => value < least || value > most;

function campaignField({ audience }) {
  const control = make("select", {}, ...audience.campaigns.map(name => make("option", { value: name }, name)));
  return new Field(audience.column, "Campaign", { control });
}

function unseenMessage(field, column) {
  const plain = text => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");
  const near = column.values.find(value => plain(value) === plain(field.text)) ?? column.values.find(value => isSlip(value, field.text));
  const what = column.type === "list" ? "one of these values" : "this value";
  return `Training showed ${what} rarely or never, so it counts as a new one.${near ? ` Did you mean ${near}?` : ""}`;
}

// Whether the two differ in at most two neighbouring letters.
function isSlip(known, typed) {
  let start = 0, end = 0;
  const shorter = Math.min(known.length, typed.length);
  while (start < shorter && known[start] === typed[start]) start++;
  while (end < shorter - start && known.at(-1 - end) === typed.at(-1 - end)) end++;
  return known !== typed && known.length > 3 && Math.max(known.length, typed.length) - start - end <= 2;
}

function rankAmongUsers({ audience }, above) {
  const least = Math.max(1 / audience.users, 0.0001);
  const place = above <= 0.5 ? `top ${percent(Math.max(above, least))}` : `bottom ${percent(Math.max(1 - above, least))}`;
  const ahead = Math.round(above * audience.users);
  return [
    line(`In the ${place} of users`, "headline"),
    line(!ahead ? `Hardly any of the ${amount(audience.users)} other users resemble your customers more.`
      : `About ${amount(ahead)} of the ${amount(audience.users)} other users resemble your customers more, so an audience must be larger than that to include this one.`),
  ];
}

function scoreAmongRows({ outcomes }, found, above) {
  const [first] = outcomes, score = found.scores[0];
  const shown = (outcome, value) => value === null ? "" : outcome.objective === "binary" ? percent(value) : amount(value);
  const said = (outcome, value) => outcome.objective === "binary" ? `${shown(outcome, value)} chance of ${outcome.label}`
    : outcome.objective === "quantile" ? `${outcome.label} of at most ${amount(value)}, ${percent(outcome.quantile)} of the time`
    : `${amount(value)} ${outcome.label} predicted`;
  const compared = (outcome, value) => outcome.objective !== "quantile" && outcome.mean > 0 && value > 0
    ? `That is ${multiple(value / outcome.mean)} the average of ${shown(outcome, outcome.mean)}. ` : "";
  return [
    line(said(first, score), "headline"),
    line(`${compared(first, score)}Of the rows in training, ${percent(above)} score higher.`),
    ...outcomes.slice(1).flatMap(outcome => {
      const [value] = found.scores_by_label[outcome.label];
      return [make("h2", {}, said(outcome, value)), line(compared(outcome, value))];
    }),
  ];
}

// An outcome of an uplift model is a treatment, and its score is what that would change for this user.
function uplifts({ outcomes }, found) {
  return outcomes.flatMap(({ label, mean, uplift }, place) => {
    const [value] = found.scores_by_label?.[label] ?? found.scores;
    const moves = size => `${size < 0 ? "lowers" : "raises"} ${uplift.outcome} by ${sizeOfUplift(uplift, size)}`;
    const words = `${outcomes.length > 1 ? label : "The treatment"} ${moves(value)}`;
    const doubt = uplift.users_differ ? "" : " The test found no difference between users, so go by that.";
    return [place ? make("h2", {}, words) : line(words, "headline"), line(`For the average user it ${moves(mean)}.${doubt}`)];
  });
}

const sizeOfUplift = ({ binary }, size) => binary ? `${amount(100 * Math.abs(size))} points` : amount(Math.abs(size));

const multiple = ratio => Math.abs(ratio - 1) < 0.05 ? "about" : `${amount(+ratio.toPrecision(2))} times`;

function reasons(outcome, strongest, isRemembered, isOneOfSeveral) {
  const effect = size => outcome.objective === "binary"
    ? `${size > 0 ? "raises" : "lowers"} the odds by ${percent(Math.abs(Math.expm1(size)))}`
    : `${size > 0 ? "adds" : "takes off"} ${outcome.uplift ? sizeOfUplift(outcome.uplift, size) : amount(Math.abs(size))}`;
  const what = ({ column, value, table }) => `${column}: ${value ?? (table ? `as in ${table}` : isRemembered ? "as remembered" : "empty")}`;
  return [
    make("h2", {}, isOneOfSeveral ? `Why, for ${outcome.label}` : "Why"),
    line("The strongest reasons, each against the other values that its column usually has.", "hint"),
    table(["Value", "Effect"], strongest.map(reason => [what(reason), effect(reason.effect)])),
  ];
}
