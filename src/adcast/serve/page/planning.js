// The tool for exposure models: a plan for the whole account, as a table of campaigns or ads that can be edited.
import { amount, button, line, make, refill, sentence } from "./elements.js";
import { MEASURES, planAnswer, saveAs } from "./forecast.js";
import { Answer, Field, FieldError, chooser } from "./form.js";
import { PlanLine } from "./plan_line.js";
import { ask } from "./server.js";

const MOST_DAYS = 92, NEW_AD = "new ad";

// `saved` is what an earlier visit passed to `save`.
export function planningTool(model, saved = null, save = () => {}) {
  const measures = MEASURES.filter(name => name in model.standing[0]);
  const days = new Field("days", "Days to forecast");
  const measure = new Field("of", "Measure", { control: chooser(measures.map(name => [name, name])) });
  const level = new Field("level", "A line for each", { control: chooser([["campaign", "campaign"], ["ad", "ad"]]) });
  const find = new Field("find", "Find by name or id");
  const goal = new Field("goal", "Target", { hint: "A total of that measure. The bids and budgets that reach it go into the table." });
  level.element.hidden = !model.has_campaigns;
  days.text = saved?.days ?? 14;
  measure.text = measures.includes(saved?.measure) ? saved.measure : measures[0];
  level.text = model.has_campaigns ? saved?.level ?? "campaign" : "ad";

  let edits = saved?.edits ?? [];  // each is a line's key and one setting, in the order that they were made
  let lines = new Map(), lastTarget = null, awaitsTarget = false;
  const list = make("ul", { className: "lines" }), count = line("", "hint");
  const undo = button("Undo all changes", () => {
    if (find.text === NEW_AD) find.text = "";
    add.focus();  // since this button is about to be hidden
    changeTo([]);
  }, "quiet");

  function changeTo(others, target = null) {
    [edits, lastTarget, awaitsTarget] = [others, target, false];
    for (const one of lines.values()) one.forgetTyping();
    answer.refresh();
  }

  function edit(key, name, value) {
    const isSame = one => name in one && Object.keys(one).length === Object.keys(key).length + 1 && Object.keys(key).every(part => one[part] === key[part]);
    // A null also takes back what a target, or an edit at the other level, has set.
    edits = [...edits.filter(one => !isSame(one)), { ...key, [name]: value }];
    if (edits.every(one => Object.values(one).includes(null))) edits = [];
    lastTarget = null;
  }

  function question() {
    const number = days.positive();
    if (!Number.isInteger(number) || number > MOST_DAYS) throw new FieldError(days, `Give a whole number from 1 to ${MOST_DAYS}.`);
    for (const one of lines.values()) one.readEdits(edit);
    return { edits, days: number, level: level.text, find: find.text };
  }

  // A line that stays keeps its elements, so that typing is not interrupted.
  function show(found) {
    lines = new Map(found.lines.map(row => {
      const id = JSON.stringify(row.key), one = lines.get(id) ?? new PlanLine(model, row, () => Number(days.text));
      one.show(row, measure.text, measures[0]);
      return [id, one];
    }));
    const elements = [...lines.values()].map(one => one.element);
    if (elements.length !== list.children.length || elements.some((element, place) => element !== list.children[place])) refill(list, elements);
    count.textContent = !found.line_count ? "Nothing has that in its name."
      : found.line_count > lines.size ? `The largest ${lines.size} of ${amount(found.line_count)}. Find any other by its name.` : "";
    list.ariaBusy = false;
  }

  const fields = () => [days, goal, ...[...lines.values()].flatMap(one => one.fields)];
  const answer = new Answer(fields, async () => {
    list.ariaBusy = true;
    const asked = question();
    if (awaitsTarget) goal.say("The plan was changed before this was reached. Press “Reach the target” again.");
    undo.hidden = !edits.length;
    save({ edits, days: asked.days, level: asked.level, measure: measure.text });
    const found = await ask(model, "plan", asked);
    return () => {
      show(found);
      const download = async () => saveAs("plan.csv", (await ask(model, "plan", { ...asked, csv: true })).csv);
      return [
        ...planAnswer(found, { measures, measure: measure.text, isEdited: edits.length > 0, target: lastTarget?.days === asked.days && lastTarget.verdict }),
        button("Download this plan", () => download().catch(error => answer.refuse(error))),
      ];
    };
  });

  const reach = button("Reach the target", () => answer.refresh(0, async () => {
    const total = goal.positive();
    if (!total) throw new FieldError(goal, "Give the total to reach.");
    const asked = question();
    awaitsTarget = true;
    const { target } = await ask(model, "plan", { ...asked, goal: total, of: measure.text });
    return () => (changeTo([...edits, ...target.edits], { verdict: sentence(target.verdict), days: asked.days }), []);
  }));
  goal.control.addEventListener("keydown", event => event.key === "Enter" && reach.click());
  // Typing a target changes no plan. It only takes back what was said of the last one.
  goal.control.addEventListener("input", event => {
    awaitsTarget = false;
    if (!goal.message.textContent) event.stopPropagation();
  });
  const targeting = make("div", { className: "row" }, goal.element, reach);
  targeting.hidden = !model.bids && !model.settings.includes("budget");

  const add = button("Add a new ad", () => {
    const taken = new Set(edits.map(one => one.ad_id));
    let number = 1;
    while (taken.has(`${NEW_AD} ${number}`)) number++;
    [level.text, find.text] = ["ad", NEW_AD];
    changeTo([...edits, { ad_id: `${NEW_AD} ${number}`, new: true }]);
  }, "quiet");

  const form = make("form", {},
    make("h2", {}, "The plan"),
    make("div", { className: "row" }, ...[days, measure, level, find].map(field => field.element)),
    targeting, make("div", { className: "row" }, add, undo), list, count);
  answer.element.classList.add("beside");
  answer.follow(form);
  return [make("div", { className: "plan" }, answer.element, form, answer.glance)];
}
