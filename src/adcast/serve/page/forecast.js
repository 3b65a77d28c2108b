// What a plan is expected to bring: totals and a chart, beside today's settings and the past.
import { chart } from "./chart.js";
import { amount, change, day, line, make, sentence, table, titled } from "./elements.js";

export const MEASURES = ["impressions", "clicks", "spend", "conversions", "revenue"];
const RATIOS = { cpa: "cost per conversion", roas: "revenue over spend" };

const sum = (rows, name) => rows.reduce((total, row) => total + row[name], 0);

// A total calls the account's first measure, its `volume`, "expected".
export function figure(total, name, volume) {
  const [mean, prefix] = name === volume ? ["expected", ""] : [name, `${name}_`];
  return { expected: total[mean] ?? null, low: total[`${prefix}low`], high: total[`${prefix}high`], future: total[`${mean}_new`] };
}

export function planAnswer({ plan, today, past, warnings }, { measures, measure, isEdited, target }) {
  const [volume] = measures, whole = past.filter(row => row[volume] !== null);
  const before = whole.length >= plan.days.length && plan.days.length > 0 && whole.slice(-plan.days.length);
  const of = (total, name = measure) => total ? figure(total, name, volume) : { expected: null };
  const isKnown = of(plan.total).expected !== null;
  return [
    ...isKnown ? verdict(measure, of(plan.total), isEdited && of(today.total), before, plan.days)
      : [line(`There is no one total of ${measure}, since it is in several currencies or is not in every report.`)],
    target && line(target),
    ...warnings.map(warning => line(sentence(warning), "warning")),
    ...plan.currencies.flatMap(total => {
      const standing = today.currencies.find(other => other.currency === total.currency);
      const title = plan.currencies.length > 1 ? `Totals in ${total.currency}` : "Totals";
      return [make("h2", {}, title), totals(total, isEdited && standing, plan.currencies.length === 1 && before, measures, of)];
    }),
    ...!isKnown ? [] : [make("h2", {}, `${titled(measure)} a day`), chart(`${titled(measure)} a day`, [
      ...past.map(row => ({ label: day(row.date), actual: row[measure] })),
      ...plan.days.map((total, place) => ({
        ...of(total), ...isEdited && { today: of(today.days[place]).expected }, label: day(total.date), chosen: plan.days.length === 1,
      })),
    ]), line("Eight days in ten should fall in the blue band.", "hint")],
  ];
}

function verdict(measure, { expected, low, high, future }, standing, before, days) {
  const span = days.length > 1 ? `from ${day(days[0].date)} to ${day(days.at(-1).date)}` : `on ${day(days[0].date)}`;
  const last = days.length > 1 ? `${days.length} days` : "day";
  return [
    line(`${amount(expected)} ${measure}`, "headline"),
    standing && line(`As things stand, it would be ${amount(standing.expected)}, so this is ${change(expected, standing.expected)}.`),
    line(`That is the whole account's, ${span}. Eight times in ten, it will be between ${amount(low)} and ${amount(high)}.`),
    future > 0 && line(`Of that, ${amount(future)} is from campaigns that are yet to be created.`),
    !standing && before && measure in before[0] && line(`The last ${last} had ${amount(sum(before, measure))}, so this is ${change(expected, sum(before, measure))}.`),
  ];
}

function totals(total, standing, before, measures, of) {
  const shown = value => value === null || value === undefined ? "" : amount(value);
  const beside = standing ? "Today's settings" : before && `Last ${before.length > 1 ? `${before.length} days` : "day"}`;
  const other = name => standing ? of(standing, name).expected : name in before[0] ? sum(before, name) : null;
  const rows = [...measures, ...Object.keys(RATIOS)].filter(name => of(total, name).expected !== null).map(name => {
    const { expected, low, high } = of(total, name);
    return [RATIOS[name] ?? name, amount(expected), `${shown(low)} to ${shown(high)}`, ...beside ? [shown(other(name))] : []];
  });
  return table(["", "This plan", "8 times in 10", ...beside ? [beside] : []], rows);
}

export function saveAs(name, csv) {
  const href = URL.createObjectURL(new Blob([csv], { type: "text/csv" }));
  make("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
