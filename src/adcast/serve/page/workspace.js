// The workspace: a tab for each task, and one for the plan. The server keeps everything, so a reload loses nothing.
import { amount, findings, line, make, sentence, table } from "./elements.js";
import { planningTool } from "./planning.js";
import { request } from "./server.js";
import { TaskView } from "./task.js";

const WHILE_BUSY = 400, WHILE_IDLE = 3000;  // milliseconds between looks at the server
const [tabs, trouble, notice, tool] = ["tabs", "trouble", "notice", "tool"].map(id => document.getElementById(id));
const { tasks, drafts, most_bytes, folder } = await request("workspace");
let model = null, opened = null, timer, saving = Promise.resolve();

const workspace = {
  mostBytes: most_bytes,
  reports: tasks[0],
  look,
  // One after another, so that the latest is the one that is kept.
  save(name, draft) {
    drafts[name] = draft;
    saving = saving.then(() => request(`workspace/drafts/${name}`, { method: "PUT", json: drafts[name] })).catch(error => trouble.textContent = error.message);
  },
  summary: () => !model ? [] : [
    line(`${amount(model.ad_count)} ${model.name_column === "campaign" ? "campaigns" : "ads"}, ${model.first_date} to ${model.last_date}`, "headline"),
    make("p", {}, "Check these totals against your platforms, and then ", make("a", { href: "#plan" }, "plan ahead"), "."),
    make("h2", {}, "The last week of each report"),
    table(Object.keys(model.last_week[0]), model.last_week.map(row => Object.values(row).map(cell => typeof cell === "number" ? amount(cell) : cell ?? ""))),
    ...findings(model.findings, "What was found in the reports", true, message => sentence(views.fit.inWords(message))),
  ],
};
const views = Object.fromEntries(tasks.map(task => [task.name, new TaskView(task, drafts[task.name], workspace)]));
const [reports, ...others] = tasks, pages = [reports, { name: "plan", title: "Plan", needs_model: true }, ...others];
const current = () => pages.find(page => `#${page.name}` === location.hash) ?? reports;

function open(page) {
  const state = `${page.name} ${page.needs_model && model?.checksum}`;
  if (state === opened) return;
  opened = state;
  for (const link of tabs.children) link.ariaCurrent = link.hash === `#${page.name}` ? "page" : null;
  document.title = `${page.title} · adcast`;
  tool.replaceChildren(...page.needs_model && !model ? [make("section", {}, "First ", make("a", { href: "#fit" }, "add your daily reports"), ".")]
    : page.name === "plan" ? planningTool(model, drafts.plan, draft => workspace.save("plan", draft)) : views[page.name].elements);
}

async function look() {
  clearTimeout(timer);
  let isBusy = false;
  try {
    const state = await request("workspace/state"), { progress, error, result } = state.runs.fit, page = current();
    if (state.checksum !== (model?.checksum ?? null)) [model = null] = (await request("v1/models")).models;
    if (state.is_opening) state.runs.fit = { progress: progress ?? "opening the model" };
    isBusy = Object.values(state.runs).some(run => run.progress);
    notice.textContent = !page.needs_model ? "" : progress ? "The reports are being read." : result && (result.stale || error) ? "These figures are from before the reports changed. See why under Reports." : "";
    open(page);
    await views[page.name]?.show(state);
    trouble.textContent = "";
  } catch (error) {
    trouble.textContent = sentence(error.message);
  }
  clearTimeout(timer);
  timer = setTimeout(look, isBusy ? WHILE_BUSY : WHILE_IDLE);
}

tabs.append(...pages.map(page => make("a", { href: `#${page.name}` }, page.title)));
document.getElementById("place").textContent = `Your files stay on this computer, in ${folder}.`;
addEventListener("hashchange", look);
addEventListener("model-replaced", look);
// A file that is dropped beside a shelf must not replace the page.
for (const name of ["dragover", "drop"]) addEventListener(name, event => event.preventDefault());
look();
