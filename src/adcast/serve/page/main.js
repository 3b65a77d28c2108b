// Lists the served models, and opens the tool for the chosen one.
import { get } from "./server.js";
import { line, make, sentence } from "./elements.js";
import { scoringTool } from "./scoring.js";
import { planningTool } from "./planning.js";
import { marketTool } from "./market.js";

const TOOLS = { click: scoringTool, exposure: planningTool, market: marketTool };
const [chooser, token, trouble, tool] = ["model", "token", "trouble", "tool"].map(id => document.getElementById(id));
let models = [];

function openTool() {
  const model = models[chooser.selectedIndex];
  tool.replaceChildren(...(TOOLS[model.kind]?.(model) ?? []), ...findings(model));
}

// What training found. Warnings are open to view, and notes are a click away.
function findings({ findings = [] }) {
  const lines = level => findings.filter(one => one.level === level).map(one => line(sentence(one.message), level === "warning" ? level : "hint"));
  const notes = lines("note");
  return !findings.length ? [] : [make("section", { id: "findings" },
    make("h2", {}, "What training found"),
    ...lines("warning"),
    notes.length && make("details", {}, make("summary", {}, "What was decided for you"), ...notes))];
}

async function start() {
  tool.replaceChildren();
  try {
    ({ models } = await get(""));
    trouble.textContent = "";
    chooser.replaceChildren(...models.map(model => make("option", {}, model.model)));
    openTool();
  } catch (error) {
    trouble.textContent = error.message;
  }
}

chooser.onchange = openTool;
token.onchange = start;
start();
