// The tool for a market: describe one request and a bid, and see its chance of winning and its cost.
import { amount, line, make, percent, sentence } from "./elements.js";
import { Answer, Field, cellOf, unambiguous } from "./form.js";
import { ask } from "./server.js";

export function marketTool(model) {
  const bid = new Field("bid", "Your bid", { hint: `The log shows prices up to ${amount(model.highest_price)}.` });
  bid.text = unambiguous(model.prices.median ?? model.highest_price);
  const fields = model.columns.map(({ name, values }) => {
    const field = new Field(name, name, { choices: values });
    field.text = values[0];
    return field;
  });
  const form = make("form", {},
    make("h2", {}, "The auction"),
    bid.element,
    fields.length && line("Fields start at common values. An empty one counts as missing.", "hint"),
    ...fields.map(field => field.element));

  const answer = new Answer(() => [bid, ...fields], async () => {
    const row = Object.fromEntries(fields.map((field, place) => [field.name, cellOf(field.text, model.columns[place])]));
    const offer = bid.positive(), found = await ask(model, "predict", { rows: [row], bid: offer });
    const [median] = found.medians, chance = found.win_rates?.[0];
    return () => [
      offer && line(`${percent(chance)} chance of winning`, "headline"),
      chance && line(`A win costs ${amount(found.expected_costs[0] / chance)} on average, in these ${model.auction}-price auctions.`),
      line(median === null ? "The median price is above all that the log shows." : `The median price is ${amount(median)}.`),
      offer > model.highest_price && line("No bid so high was tried, so it is said to win only what the highest did.", "warning"),
      ...(found.warnings ?? []).map(warning => line(sentence(warning), "warning")),
    ];
  });
  answer.element.classList.add("beside");
  answer.follow(form);
  return [form, answer.element, answer.glance];
}
