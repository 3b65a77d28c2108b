// The answer of the tool for exposure models: totals beside the past, charts, a target, and a file.
import { chart } from "./chart.js";
import { amount, change, day, line, make, sentence, table } from "./elements.js";
import { ask } from "./server.js";

export const MEASURES = ["impressions", "clicks", "spend", "conversions", "revenue"];
const BID_STEPS = 6, WIDEST_BID_FACTOR = 3;  // on each side of the plan's own

const sum = (rows, name) => rows.reduce((total, row) => total + row[name], 0);
const measured = (total, name) => total[name === "impressions" ? "expected" : name];
const bound = (name, side) => name === "impressions" ? side : `${name}_${side}`;
const titled = volume => volume[0].toUpperCase() + volume.slice(1);

export async function forecastOf(model, question) {
  const { adId, ad, days, changes, running, goal, of } = question;
  const plans = adId === null ? null : [{ ad_id: adId, ...changes, status: running ? "on" : "off" }];
  const isChanged = ad && (Object.keys(changes).length > 0 || running !== ad.live);
  const forecast = more => ask(model, "forecast", { plans, days, ...more });
  const [whole, standing, target] = await Promise.all([
    forecast({ csv: true, summary: true }),
    isChanged && forecast({ plans: [{ ad_id: adId }], summary: true }),
    goal && running && ask(model, "target", { plans, days, goal, of }),
  ]);
  const bid = plans && running && whole.forecasts[0].bid;
  const steps = Array.from({ length: 2 * BID_STEPS + 1 }, (_, step) => WIDEST_BID_FACTOR ** (step / BID_STEPS - 1));
  const curve = bid && await forecast({ bids: steps.map(step => step * bid), by: ["total"] });

  return () => running ? [
    ...verdict(question, whole.summary, standing && standing.summary),
    // That a new ad is unknown is no news.
    ...whole.warnings.filter(warning => ad || !warning.includes("'new ad'")).map(warning => line(sentence(warning), "warning")),
    ...(target ? reached(question, target, whole.warnings) : []),
    ...figures(question, whole.summary, standing && standing.summary),
    ...(whole.summary.days.length ? byDay(question, whole.summary.days) : []),
    ...(curve && whole.summary.total ? byBid(question, curve.totals) : []),
    download(whole.csv),
  ] : [
    line(`0 ${question.volume}`, "headline"),
    line(`The ad is off${ad.off ? `: ${ad.off}` : " in this plan"}. Tick Running to see what it would get.`),
  ];
}

function verdict({ past, days, volume }, { total, days: daily }, standing) {
  if (!total) return [];
  const span = days > 1 ? `from ${day(daily[0].date)} to ${day(daily.at(-1).date)}` : `on ${day(daily[0].date)}`;
  const before = sum(past.slice(-days), volume);
  return [
    line(`${amount(total.expected)} ${volume}`, "headline"),
    line(`${volume === "spend" ? "is" : "are"} expected ${span}. Eight times in ten, it will be between ${amount(total.low)} and ${amount(total.high)}.`),
    total.expected_new > 0 && line(`Of that, ${amount(total.expected_new)} are of ads that are yet to be created.`),
    standing && line(`As the ad stands, it would get ${amount(standing.total.expected)}, so this is ${change(total.expected, standing.total.expected)}.`),
    !standing && past.length >= days && line(`The last ${days > 1 ? `${days} days` : "day"} had ${amount(before)}, so this is ${change(total.expected, before)}.`),
  ];
}

// Money in several currencies has a column for each, and no past to stand beside.
function figures({ measures, past, days }, { currencies }, standing) {
  const isMixed = currencies.length > 1;
  const columns = [
    ...currencies.map(total => [isMixed ? `In ${total.currency}` : "This plan", name => measured(total, name)]),
    !isMixed && ["Low", name => currencies[0][bound(name, "low")]],
    !isMixed && ["High", name => currencies[0][bound(name, "high")]],
    standing && ["As it stands", name => measured(standing.currencies[0], name)],
    !isMixed && past.length >= days && [days > 1 ? `Last ${days} days` : "Last day", name => sum(past.slice(-days), name)],
  ].filter(column => column);
  const known = measures.filter(name => currencies.some(total => measured(total, name) !== null));
  const rows = known.map(name => [name, ...columns.map(([, value]) => value(name) === null ? "" : amount(value(name)))]);
  return rows.length > 1 || isMixed ? [make("h2", {}, "Totals"), table(["", ...columns.map(([title]) => title)], rows)] : [];
}

function reached({ use, adId }, target, told) {
  const names = target.change === "both" ? ["bid", "budget"] : [target.change];
  const settings = adId === null ? [] : names.map(name => [name, target.plans[0]?.[name]]).filter(([, value]) => value);
  const onclick = () => settings.forEach(([name, value]) => use(name, value));
  const wording = settings.map(([name, value]) => `the ${name} to ${value}`).join(" and ");
  const isWorthIt = Math.abs(target.total / target.now - 1) > 0.005 && (target.reached || target.total > target.now);
  return [
    make("h2", {}, "Target"),
    line(target.verdict),
    ...target.warnings.filter(warning => !told.includes(warning)).map(warning => line(sentence(warning), "warning")),
    settings.length > 0 && isWorthIt && make("button", { type: "button", onclick }, `Set ${wording}`),
  ];
}

function byDay({ past, width, volume }, daily) {
  const points = [
    ...past.map(row => ({ label: day(row.date), actual: row[volume] })),
    ...daily.map(total => ({ ...total, label: day(total.date), chosen: daily.length === 1 })),
  ];
  const reading = `${past.length ? "Grey is what happened. " : ""}Blue is expected, and eight days in ten should fall in its band.`;
  return [make("h2", {}, `${titled(volume)} a day`), line(reading, "hint"), chart(`${titled(volume)} a day`, points, width)];
}

function byBid({ width, volume }, totals) {
  const points = totals.map((total, step) => ({ ...total, label: `bid ${amount(+total.bid.toPrecision(2))}`, chosen: step === BID_STEPS }));
  const reading = "The total for those days, from a third of this plan's bid to three times it. The dot is this plan.";
  return [make("h2", {}, `${titled(volume)} at other bids`), line(reading, "hint"), chart(`${titled(volume)} at other bids`, points, width)];
}

function download(csv) {
  const onclick = () => {
    const href = URL.createObjectURL(new Blob([csv], { type: "text/csv" }));
    make("a", { href, download: "forecast.csv" }).click();
    URL.revokeObjectURL(href);
  };
  return make("button", { type: "button", onclick }, "Download each day as CSV");
}
