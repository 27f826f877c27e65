// Polls the server, shows the state of the connection, and hands the data to each part of the page.

import { drawCharts } from "./charts.js";
import { byId, setText } from "./dom.js";
import { uptime } from "./format.js";
import { buildGraph, updateGraph } from "./graph.js";
import { updateNats } from "./nats.js";
import { Feed, Refusal, token } from "./server.js";
import { buildTabs, chosenName, updateSummary } from "./summary.js";
import { nodeTimes, updateTimes } from "./times.js";
import { buildTrial } from "./trial.js";

const POLL_MS = 1000;
const feed = new Feed();
const main = document.querySelector("main");
let shownPlan = null;
let polling = false;
let timer;

function render() {
  if (!feed.plans) return;
  const { plans, stats, samples } = feed;
  const plan = plans.find(({ name }) => name === chosenName()) ?? plans[0];
  if (plan !== shownPlan) {
    buildGraph(plan);
    buildTrial(plan);
    document.title = `${plan.name} · Sluice`;
    shownPlan = plan;
  }
  const times = nodeTimes(plan, stats.stages[plan.name]);
  setText(byId("server"), `${stats.process.version} · up ${uptime(stats.process.uptime_s)}`);
  updateSummary(plans, plan, stats, times);
  updateNats(stats.nats);
  updateGraph(stats.stages[plan.name], stats.recent[plan.name], times);
  updateTimes(times);
  drawCharts(samples, plan.name, stats.history.threads);
}

function showState(state, label, trouble = "") {
  document.body.dataset.state = state;
  setText(byId("state"), label);
  setText(byId("trouble"), trouble);
  byId("trouble").hidden = !trouble;
  byId("login").hidden = state !== "locked";
  main.hidden = state === "locked" || !feed.plans;
}

function showFailure(error) {
  const status = error instanceof Refusal ? error.status : 0;
  if (status === 401) {
    showState("locked", "Token needed");
    setText(byId("login-error"), token.get() ? "The token is wrong." : "");
    byId("token").select();
  } else if (status === 503) {
    showState("waiting", "Loading", "The server is loading its pipelines.");
  } else if (status === 403) {
    showState("lost", "Refused", `The server refuses this page: ${error.message}.`);
  } else {
    const stale = feed.plans ? " The figures below are the last that it gave." : "";
    showState("lost", "Server lost", `The server does not answer. This page keeps trying.${stale}`);
  }
}

async function poll() {
  clearTimeout(timer);
  if (polling) return;
  polling = true;
  const outcome = await feed.update().catch((error) => error);
  polling = false;
  const failed = outcome instanceof Error;
  if (failed) showFailure(outcome);
  else showState("live", "Live");
  // The server keeps the history, so a hidden tab loses nothing by resting.
  if (!document.hidden && byId("login").hidden) timer = setTimeout(poll, POLL_MS);
  if (failed) return;
  if (outcome) buildTabs(feed.plans);
  render();
}

const darkSystem = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  const theme = localStorage.getItem("theme") ?? (darkSystem.matches ? "dark" : "light");
  document.documentElement.style.colorScheme = theme;
  const other = theme === "dark" ? "Light" : "Dark";
  setText(byId("theme"), other);
  byId("theme").setAttribute("aria-label", `${other} theme`);
  render();
}

byId("theme").addEventListener("click", () => {
  const dark = document.documentElement.style.colorScheme !== "dark";
  // Choosing the system's theme goes back to following it.
  if (dark === darkSystem.matches) localStorage.removeItem("theme");
  else localStorage.setItem("theme", dark ? "dark" : "light");
  applyTheme();
});
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  token.set(byId("token").value.trim());
  poll();
});
darkSystem.addEventListener("change", applyTheme);
addEventListener("hashchange", render);
document.addEventListener("visibilitychange", () => document.hidden || poll());
applyTheme();
poll();
