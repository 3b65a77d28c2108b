// The answer of the tool for exposure models: totals beside the past, charts, a target, and a file.
import { chart } from "./chart.js";
import { amount, change, day, line, make, sentence, table } from "./elements.js";
import { ask } from "./server.js";

export const MEASURES = ["impressions", "clicks", "spend", "conversions", "revenue"];
const BID_STEPS = 6, WIDEST_BID_FACTOR = 3;  // on each side of the plan's own

const sum = (rows, name) => rows.reduce((total, row) => total + row[name], 0);
const measured = (total, name) => total[name === "impressions" ? "expected" : name];

export async function forecastOf(model, question) {
  const { adId, ad, days, changes, running, goal, of } = question;
  const plans = adId === null ? null : [{ ad_id: adId, ...changes, status: running ? "on" : "off" }];
  const isChanged = ad && (Object.keys(changes).length > 0 || running !== ad.live);
  const forecast = more => ask(model, "forecast", { plans, days, by: ["account"], ...more });
  const [whole, daily, standing, target] = await Promise.all([
    forecast({ csv: true }),
    forecast({ by: ["day"] }),
    isChanged && forecast({ plans: [{ ad_id: adId }] }),
    goal && running && ask(model, "target", { plans, days, goal, of }),
  ]);
  const bid = plans && running && whole.forecasts[0].bid;
  const steps = Array.from({ length: 2 * BID_STEPS + 1 }, (_, step) => WIDEST_BID_FACTOR ** (step / BID_STEPS - 1));
  const curve = bid && await forecast({ bids: steps.map(step => step * bid) });
  // A report of several accounts has a total for each.
  const totalOf = found => Object.fromEntries(["expected", ...MEASURES].map(name => [name, sum(found.totals, name)]));
  const total = whole.totals.length === 1 ? whole.totals[0] : totalOf(whole);

  return () => running ? [
    ...verdict(question, total, standing && totalOf(standing), daily.totals),
    // That a new ad is unknown is no news.
    ...whole.warnings.filter(warning => ad || !warning.includes("'new ad'")).map(warning => line(sentence(warning), "warning")),
    ...(target ? reached(question, target, whole.warnings) : []),
    ...figures(question, total, standing && totalOf(standing)),
    ...byDay(question, daily.totals),
    ...(curve ? byBid(question, curve.totals) : []),
    download(whole.csv),
  ] : [
    line("0 impressions", "headline"),
    line(`The ad is off${ad.off ? `: ${ad.off}` : " in this plan"}. Tick Running to see what it would get.`),
  ];
}

function verdict({ past, days }, total, standing, daily) {
  const span = days > 1 ? `from ${day(daily[0].date)} to ${day(daily.at(-1).date)}` : `on ${day(daily[0].date)}`;
  const before = sum(past.slice(-days), "impressions");
  return [
    line(`${amount(total.expected)} impressions`, "headline"),
    line(`are expected ${span}.${"low" in total ? ` Eight times in ten, it will be between ${amount(total.low)} and ${amount(total.high)}.` : ""}`),
    standing && line(`As the ad stands, it would get ${amount(standing.expected)}, so this is ${change(total.expected, standing.expected)}.`),
    !standing && past.length >= days && line(`The last ${days > 1 ? `${days} days` : "day"} had ${amount(before)}, so this is ${change(total.expected, before)}.`),
  ];
}

function figures({ measures, past, days }, total, standing) {
  const columns = [
    ["This plan", name => measured(total, name)],
    standing && ["As it stands", name => measured(standing, name)],
    past.length >= days && [days > 1 ? `Last ${days} days` : "Last day", name => sum(past.slice(-days), name)],
  ].filter(column => column);
  const rows = measures.map(name => [name, ...columns.map(([, value]) => amount(value(name)))]);
  return rows.length > 1 ? [make("h2", {}, "Totals"), table(["", ...columns.map(([title]) => title)], rows)] : [];
}

function reached({ use, adId }, target, told) {
  const value = adId !== null && target.plans[0]?.[target.change];
  const rounded = value && +(value * (target.reached ? 1.0005 : 1)).toPrecision(4);  // upward, so that it still reaches
  const isWorthIt = Math.abs(target.total / target.now - 1) > 0.005 && (target.reached || target.total > target.now);
  return [
    make("h2", {}, "Target"),
    line(target.verdict),
    ...target.warnings.filter(warning => !told.includes(warning)).map(warning => line(sentence(warning), "warning")),
    value && isWorthIt && make("button", { type: "button", onclick: () => use(target.change, rounded) }, `Set the ${target.change} to ${rounded}`),
  ];
}

function byDay({ past, width }, daily) {
  const points = [
    ...past.map(({ date, impressions }) => ({ label: day(date), actual: impressions })),
    ...daily.map(total => ({ ...total, label: day(total.date), chosen: daily.length === 1 })),
  ];
  const reading = `${past.length ? "Grey is what happened. " : ""}Blue is expected, and eight days in ten should fall in its band.`;
  return [make("h2", {}, "Impressions a day"), line(reading, "hint"), chart("Impressions a day", points, width)];
}

function byBid({ width }, totals) {
  const points = totals.map((total, step) => ({ ...total, label: `bid ${amount(+total.bid.toPrecision(2))}`, chosen: step === BID_STEPS }));
  const reading = "The total for those days, from a third of this plan's bid to three times it. The dot is this plan.";
  return [make("h2", {}, "Impressions at other bids"), line(reading, "hint"), chart("Impressions at other bids", points, width)];
}

function download(csv) {
  const onclick = () => {
    const href = URL.createObjectURL(new Blob([csv], { type: "text/csv" }));
    make("a", { href, download: "forecast.csv" }).click();
    URL.revokeObjectURL(href);
  };
  return make("button", { type: "button", onclick }, "Download each day as CSV");
}
