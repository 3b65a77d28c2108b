// The controls of the tool for exposure models: pick an ad, change its settings, and set a target.
import { amount, make } from "./elements.js";
import { MEASURES, forecastOf } from "./forecast.js";
import { Answer, Field, FieldError } from "./form.js";
import { ask } from "./server.js";

const ALL = 0, BY_ID = 1, NEW = 2;  // the choices that come before the listed ads
const MOST_DAYS = 92;
const WORDING = {
  bid: ["Bid", "In the currency of your data."],
  budget: ["Daily budget", "In the currency of your data."],
  periods: ["Hours", "Such as all, or Mon-Fri 09:00-18:00; Sat 10:00-14:00."],
  targeting: ["Targeting", "Such as all, or age:1,2|area:7."],
};

export function planningTool(model) {
  const choice = new Field("ad", "Ad", { control: adChooser(model) });
  const id = new Field("ad_id", "Its id or name");
  const running = new Field("status", "Running", { control: make("input", { type: "checkbox" }) });
  const settings = [...(model.bids ? ["bid"] : []), ...model.settings].map(name => {
    const [label, hint] = WORDING[name] ?? [name, ""];
    return new Field(name, label, { hint, choices: model.values[name] });
  });
  const days = new Field("days", "Days to forecast");
  const goal = new Field("goal", "Target for those days", { hint: "Optional. You get the bid or budget that reaches it." });
  const measures = MEASURES.filter(name => name in model.standing[0]);
  const measure = new Field("of", "Target counts", { control: make("select", {}, ...measures.map(name => make("option", {}, name))) });
  const fields = [choice, id, running, ...settings, days, goal, measure];
  days.text = 14;
  goal.element.hidden = measure.element.hidden = !settings.some(field => isAmount(field.name));
  let shown;  // the ad whose settings the fields hold

  // Fills the fields when another ad is chosen. They start as the ad stands.
  async function chosenAd(isLatest) {
    const kind = choice.control.selectedIndex;
    const adId = kind === ALL ? null : kind === NEW ? "new ad" : kind === BY_ID ? id.text : choice.control.value;
    id.element.hidden = kind !== BY_ID;
    if (shown?.kind === kind && shown.adId === adId) return shown;
    shown = undefined;
    for (const field of [running, ...settings]) field.element.hidden = true;
    if (adId === "") throw new FieldError(id, "Type the id or the name of an ad.");
    const { ad, past, warnings } = kind === NEW ? { ad: null, past: [] } : await ask(model, "ad", { ad_id: adId });
    if (kind === BY_ID && !ad) throw new FieldError(id, unknownAd(warnings));
    if (!isLatest()) return undefined;
    for (const field of settings) {
      field.text = field.standing = isAmount(field.name) && ad?.[field.name] ? String(+ad[field.name].toPrecision(6)) : ad?.[field.name] ?? "";
      // An ad that has run keeps its attributes.
      field.element.hidden = kind === ALL || (kind !== NEW && !(field.name in WORDING));
      if (isAmount(field.name)) field.hint.textContent = `${standingInWords(field, ad)} ${WORDING[field.name][1]}`;
    }
    running.element.hidden = !ad;
    running.control.checked = ad?.live ?? true;
    running.hint.textContent = ad?.off ? `It is off now: ${ad.off}.` : "";
    return shown = { kind, adId: ad?.ad_id ?? adId, ad, past };
  }

  // Only what differs from the ad as it stands is sent.
  function changes({ ad }) {
    const changed = {};
    for (const field of settings.filter(field => !field.element.hidden && field.text !== field.standing)) {
      if (!field.text) throw new FieldError(field, `Give a value. It is ${field.standing} now.`);
      changed[field.name] = isAmount(field.name) ? field.positive(ad ? "To stop the ad, untick Running." : "") : field.text;
      if (model.values[field.name] && !model.values[field.name].includes(field.text)) {
        field.say("None of the listed ads has this value, so it may tell the model nothing.");
      }
    }
    return changed;
  }

  const answer = new Answer(fields, async isLatest => {
    const chosen = await chosenAd(isLatest);
    if (!chosen) return undefined;
    const count = days.positive();
    if (!Number.isInteger(count) || count > MOST_DAYS) throw new FieldError(days, `Give a whole number from 1 to ${MOST_DAYS}.`);
    const question = {
      ...chosen, days: count, changes: changes(chosen), running: running.control.checked,
      goal: goal.positive(), of: measure.text, measures, volume: measures[0], width: answer.element.clientWidth - 32,
      use(name, value) {
        const field = settings.find(field => field.name === name);
        field.text = value;
        field.control.focus();
        answer.refresh();
      },
    };
    return forecastOf(model, question);
  });
  const form = make("form", {}, make("h2", {}, "The plan"), ...fields.map(field => field.element));
  answer.follow(form);
  return [form, answer.element];
}

const isAmount = name => name === "bid" || name === "budget";

function adChooser(model) {
  const live = model.standing.some(ad => ad.live);
  const named = ad => [...new Set([ad[model.name_column], ad.ad_id])].filter(part => part).join(", ");
  const control = make("select", {},
    make("option", { disabled: !live }, "All ads that are running"),
    make("option", {}, `Find one of the ${amount(model.ad_count)} by its id`),
    make("option", {}, "A new ad"),
    make("optgroup", { label: "Largest first" },
      ...model.standing.map(ad => make("option", { value: ad.ad_id }, named(ad) + (ad.live ? "" : " (off)")))));
  control.selectedIndex = NEW + 1;
  return control;
}

function standingInWords(field, ad) {
  if (field.standing) return `It is ${field.standing} now.`;
  if (field.name === "bid") return `Empty means ${ad ? "the one that it last had" : "a typical one"}.`;
  return ad ? "None is applied: the data has none for this ad, or one that it spends far past." : "Empty means no limit.";
}

function unknownAd(warnings) {
  const nearest = warnings.join(" ").match(/\(nearest: (.*)\);/);
  return `The model has no such ad. ${nearest ? `The nearest it has: ${nearest[1]}.` : ""}`;
}
