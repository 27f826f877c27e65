// The table of time per node.

import { bar, byId, element, fill, setText } from "./dom.js";
import { counted, number, percent, sum, time } from "./format.js";

const FIRST_ROWS = 10;
let showsAll = false;
let latest = [];

/** An entry for each node, by its number through all stages; and one, without a number, for each
 * stage on an accelerator, which is timed as a whole. */
export function nodeTimes(plan, stages) {
  let next = 0;
  const entries = plan.stages.flatMap(({ name: stage, device, nodes }, stageIndex) => {
    const { node_us, node_rows, device_us, batch_rows } = stages[stageIndex];
    const entry = (node, name, op, us) => ({ node, name, op, stage, stageIndex, us, rowUs: us / node_rows || 0 });
    const own = nodes.map(({ name, op }, i) => entry(next++, name, op, node_us[i]));
    if (device === "cpu") return own;
    // The device's time runs on through reloads, so it is scaled to this plan's rows.
    const us = (device_us * node_rows) / batch_rows.sum || 0;
    return [entry(null, `all of ${stage}`, device, us), ...own.filter((timed) => timed.us > 0)];
  });
  const total = sum(entries.map((entry) => entry.us));
  for (const entry of entries) entry.share = entry.us / total || 0;
  return entries;
}

export function byOperator(entries) {
  return [...Map.groupBy(entries, (entry) => entry.op)].map(([op, group]) => {
    const total = (key) => sum(group.map((entry) => entry[key]));
    const stages = new Set(group.map((entry) => entry.stage));
    return {
      name: group.length > 1 ? counted(group.length, "node") : group[0].name,
      op,
      stage: stages.size > 1 ? counted(stages.size, "stage") : group[0].stage,
      us: total("us"),
      rowUs: total("rowUs"),
      share: total("share"),
    };
  });
}

const emptyRow = () =>
  element("tr", ...["td.name", "td", "td.name.roomy", "td.number"].map((kind) => element(kind)),
    element("td.number", bar(), element("span.share")));

export function updateTimes(entries) {
  latest = entries;
  const all = (byId("by-operator").checked ? byOperator(entries) : entries).toSorted((a, b) => b.us - a.us);
  const shown = showsAll ? all : all.slice(0, FIRST_ROWS);
  const body = byId("time-rows");
  for (const extra of [...body.children].slice(shown.length)) extra.remove();
  const rows = [...body.children];
  shown.forEach((entry, i) => {
    const cells = (rows[i] ?? body.appendChild(emptyRow())).children;
    [entry.name, entry.op, entry.stage, time(entry.rowUs)].forEach((text, c) => setText(cells[c], text));
    fill(cells[4].firstChild, entry.us / all[0].us);
    setText(cells[4].lastChild, percent(entry.share));
  });
  byId("all-times").hidden = all.length <= FIRST_ROWS;
  setText(byId("all-times"), showsAll ? `Show the first ${FIRST_ROWS}` : `Show all ${number(all.length)}`);
}

byId("by-operator").addEventListener("change", () => updateTimes(latest));
byId("all-times").addEventListener("click", () => {
  showsAll = !showsAll;
  updateTimes(latest);
});
