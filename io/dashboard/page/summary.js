// What is read first: the pipelines, the bottleneck and the headline figures.

import { byId, element, setText, setTile } from "./dom.js";
import { counted, number, percent, sum, time } from "./format.js";
import { byOperator } from "./times.js";

export const chosenName = () => new URLSearchParams(location.hash.slice(1)).get("pipeline");

export function buildTabs(plans) {
  const tabs = plans.map(({ name }) => {
    const tab = element("a.card", element("b", name), element("span.muted"));
    tab.href = `#${new URLSearchParams({ pipeline: name })}`;
    return tab;
  });
  byId("pipelines").replaceChildren(...tabs);
  byId("pipelines").hidden = plans.length < 2;
}

/** How many times less work a row is than in its unfused twin; NaN unless both are running. */
function speedUp(plan, stats) {
  const own = stats.recent[plan.name].row_us;
  const twin = plan.unfused_twin === null ? null : stats.recent[plan.unfused_twin].row_us;
  return own && twin ? twin / own : NaN;
}

function updateTabs(plans, chosen, stats) {
  plans.forEach((plan, i) => {
    const tab = byId("pipelines").children[i];
    const recent = stats.recent[plan.name];
    const gain = speedUp(plan, stats);
    const notes = [recent.bottleneck.kind === "idle" ? "idle" : `${number(recent.requests_per_s)}/s`];
    if (gain) notes.push(`${gain.toFixed(1)}× fused`);
    if (recent.errors_per_s > 0) notes.push("errors");
    setText(tab.lastChild, notes.join(" · "));
    tab.setAttribute("aria-current", plan === chosen);
  });
}

function latency(recent, quantile) {
  const waiting = recent[`${quantile}_waiting_us`];
  const computing = recent[`${quantile}_computing_us`];
  if (waiting === null) return [time(NaN), "no answers lately"];
  return [time(waiting + computing), `${time(waiting)} waiting\n${time(computing)} computing`];
}

function fusion(plan, stats) {
  const nodes = `${number(plan.written_nodes)} → ${number(plan.planned_nodes)}`;
  const gain = speedUp(plan, stats);
  if (gain) {
    const [before, after] = [plan.unfused_twin, plan.name].map((name) => time(stats.recent[name].row_us));
    return [`${gain.toFixed(1)}× as fast`, `${before} → ${after} a row\n${nodes} nodes`];
  }
  if (plan.written_nodes <= plan.planned_nodes) return ["None", `${counted(plan.planned_nodes, "node")}, as written`];
  return [nodes, `nodes, as written and as run\n${percent(1 - plan.planned_nodes / plan.written_nodes)} fewer steps a batch`];
}

function figures(plan, stats) {
  const recent = stats.recent[plan.name];
  const totals = stats.pipelines[plan.name];
  const tokens = totals.tokens ? `\n${number(recent.tokens_per_s)} tokens/s` : "";
  const streams = totals.streams ? `\n${counted(totals.streams, "stream")}` : "";
  const causes = Object.entries(stats.errors[plan.name]).sort((a, b) => b[1] - a[1]);
  const errors = causes.map(([code, count]) => `${number(count)} ${code}`).join("\n");
  return [
    ["rate", "Requests per second", number(recent.requests_per_s), `${number(recent.rows_per_s)} rows/s${tokens}`],
    ["p50", "Latency, p50", ...latency(recent, "p50")],
    ["p99", "Latency, p99", ...latency(recent, "p99")],
    ["answered", "Answered", number(totals.answered), `${number(totals.in_flight)} in flight${streams}`],
    ["errors", "Errors and drops", number(totals.failed + totals.dropped), errors || "none since the start"],
    ["fusion", "Fusion", ...fusion(plan, stats)],
  ];
}

function updateFigures(plan, stats) {
  for (const [key, ...texts] of figures(plan, stats)) setTile(byId("figures"), `figure-${key}`, ...texts);
  byId("figure-errors").classList.toggle("error", stats.recent[plan.name].errors_per_s > 0);
}

/** Most models are one stage, so the operator says more than the stage does. */
function advice({ kind, stage }, times) {
  if (kind === "idle") return "Send a request under Try it, or load the server with sluice bench --connect.";
  const own = times.filter((entry) => entry.stageIndex === stage && entry.node !== null);
  const [heaviest, second] = byOperator(own).sort((a, b) => b.us - a.us);
  if (!second || !heaviest.us) return "";
  return `${percent(heaviest.us / sum(own.map((entry) => entry.us)))} of its time goes to ${heaviest.op}.`;
}

export function updateSummary(plans, plan, stats, times) {
  const { bottleneck } = stats.recent[plan.name];
  updateTabs(plans, plan, stats);
  updateFigures(plan, stats);
  byId("verdict").dataset.kind = bottleneck.kind;
  setText(byId("name"), plan.name);
  setText(byId("sentence"), bottleneck.sentence);
  setText(byId("advice"), advice(bottleneck, times));
}
