// Lists the served models, and opens the tool for the chosen one.
import { get } from "./server.js";
import { make } from "./elements.js";
import { scoringTool } from "./scoring.js";
import { planningTool } from "./planning.js";

const [chooser, token, trouble, tool] = ["model", "token", "trouble", "tool"].map(id => document.getElementById(id));
let models = [];

function openTool() {
  const model = models[chooser.selectedIndex];
  tool.replaceChildren(...(model.kind === "exposure" ? planningTool(model) : scoringTool(model)));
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
