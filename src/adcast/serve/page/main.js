// Lists the served models, and opens the tool for the chosen one.
import { findings, make } from "./elements.js";
import { marketTool } from "./market.js";
import { planningTool } from "./planning.js";
import { scoringTool } from "./scoring.js";
import { request } from "./server.js";

const TOOLS = { click: scoringTool, exposure: planningTool, market: marketTool };
const [chooser, token, trouble, notice, tool] = ["model", "token", "trouble", "notice", "tool"].map(id => document.getElementById(id));
let models = [];

function openTool() {
  const model = models[chooser.selectedIndex], found = findings(model.findings ?? [], "What training found");
  tool.replaceChildren(...TOOLS[model.kind]?.(model) ?? [], ...found.length ? [make("section", { id: "findings" }, ...found)] : []);
}

async function start() {
  const chosen = chooser.value;
  tool.replaceChildren();
  try {
    ({ models } = await request("v1/models"));
    trouble.textContent = "";
    chooser.replaceChildren(...models.map(model => make("option", { selected: model.model === chosen }, model.model)));
    openTool();
  } catch (error) {
    trouble.textContent = error.message;
  }
}

chooser.onchange = () => {
  notice.textContent = "";
  openTool();
};
token.onchange = start;
addEventListener("model-replaced", () => {
  notice.textContent = "The model was replaced, so the settings below are the new one's.";
  start();
});
start();
