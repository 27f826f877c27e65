// The pipeline from top to bottom: rings, stages and their nodes, with the edges in the margin.

import { bar, byId, element, fill, setText } from "./dom.js";
import { drawEdges } from "./edges.js";
import { fold } from "./fold.js";
import { cores, counted, number, percent, sum, typeOf } from "./format.js";

const CROWDED_ROWS = 12; // a stage with more bundles each run of light nodes
const LEAST_BUNDLED = 3;
const WHEN_FULL = { block: "senders wait", reject: "rejects", drop_oldest: "drops the oldest" };

const graph = byId("graph");
let rows = []; // {numbers, line, share, meter}: each stands for those nodes
let cards = []; // {indices, ...its live parts}: each stands for those stages
let allNodes = [];

const nodeSignature = (node) => JSON.stringify([node.op, node.rule, node.shape]);
const stageSignature = (stage) => JSON.stringify([stage.device, stage.nodes.map(nodeSignature)]);

function rowLine(nodes, op, name, badge) {
  const [meter, share] = [bar(), element("span.share")];
  const line = element("summary", element("b", op), element("span.name", element("bdi", name)), badge, meter, share);
  rows.push({ numbers: nodes.map((node) => node.number), line, share, meter });
  return line;
}

const names = (list) => element("ul", ...list.map((name) => element("li", name)));

/** One node, or its namesakes in each repetition of a layer. */
function nodeRow(nodes) {
  const [{ op, name, shape, rule, fused, declined }] = nodes;
  const badge = fused.length > 1 ? element("span.badge", `${fused.length} fused`) : null;
  const about = element("div.about", element("p", `${name} gives ${shape}.`));
  if (declined) about.append(element("p", `It stays on the CPU: ${declined}.`));
  if (fused.length) about.append(element("p", `The rule ${rule} made it of:`), names(fused));
  if (nodes.length > 1) about.append(element("p", "In the other repetitions it is:"), names(nodes.slice(1).map((node) => node.name)));
  return element("details.node", rowLine(nodes, op, name, badge), about);
}

function bundle(run) {
  const ops = [...new Set(run.map(([node]) => node.op))].join(", ");
  const line = rowLine(run.flat(), `${run.length} light nodes`, ops, null);
  return element("details.node.bundle", line, ...run.map(nodeRow));
}

function nodeRows(list, crowded) {
  const runs = [];
  const isLight = ([node]) => crowded && node.light && node.fused.length < 2;
  list.forEach((row, i) => (i > 0 && isLight(row) && isLight(list[i - 1]) ? runs.at(-1).push(row) : runs.push([row])));
  return runs.flatMap((run) => (run.length >= LEAST_BUNDLED ? [bundle(run)] : run.map(nodeRow)));
}

function repeated({ times, rows: list }, noun, children) {
  if (times === 1) return children;
  return [element("div.repeat", element("p", `${times} × ${counted(list.length, noun)}`), ...children)];
}

function stageBody(stages) {
  const places = stages[0].nodes.map((_, i) => stages.map((stage) => stage.nodes[i]));
  const blocks = fold(places, ([node]) => nodeSignature(node));
  const crowded = sum(blocks.map((block) => block.rows.length)) > CROWDED_ROWS;
  return blocks.flatMap((block) => repeated(block, "node", nodeRows(block.rows.map((row) => row.flat()), crowded)));
}

function stageCard(stages) {
  const card = {
    stages,
    name: element("h3"),
    where: element("span.muted"),
    mark: element("span.mark"),
    use: element("span.share"),
    useBar: bar(),
    ringBar: bar(),
    ringText: element("span"),
  };
  card.ring = element("div.ring", card.ringBar, card.ringText);
  const head = element("div.head", element("div", card.name, card.mark, card.where), card.useBar, card.use);
  card.box = element("div.stage", head, ...stageBody(stages));
  cards.push(card);
  return [card.ring, card.box];
}

const terminals = (label, list) =>
  element("p.terminals", element("span.muted", label), ...list.map((t) => element("span", element("b", t.name), ` ${typeOf(t)}`)));

export function buildGraph(plan) {
  [rows, cards, allNodes] = [[], [], []];
  const numbered = (node) => allNodes[allNodes.push({ ...node, number: allNodes.length }) - 1];
  const stages = plan.stages.map((stage, index) => ({ ...stage, index, nodes: stage.nodes.map(numbered) }));
  const drawn = fold(stages, stageSignature).flatMap((block) => repeated(block, "stage", block.rows.flatMap(stageCard)));
  graph.replaceChildren(terminals("in", plan.inputs), element("div.stages"), terminals("out", plan.outputs));
  for (const part of drawn) graph.children[1].append(part);
  drawEdges(graph, allNodes, rows);
}

/** A card for several stages shows the busiest of them. */
function updateCard(card, stages, recent) {
  const { kind, stage: limiting } = recent.bottleneck;
  const weight = ({ index }) => (index === limiting ? Infinity : recent.stages[index].use);
  const { index, name, device, replicas, when_full } = card.stages.reduce((a, b) => (weight(b) > weight(a) ? b : a));
  const { waiting, capacity, replaced, cores: numbers } = stages[index];
  const { use } = recent.stages[index];
  const marked = index === limiting && kind === "stage";
  const onHost = `cpu, ${cores(numbers)}`;
  setText(card.name, name);
  setText(card.where, device === "cpu" ? onHost : replaced ? `${onHost}, in place of ${device}` : `${device}, ${counted(replicas, "stream")}`);
  setText(card.mark, marked ? "bottleneck" : "");
  card.box.classList.toggle("bottleneck", marked);
  card.box.classList.toggle("accelerated", device !== "cpu" && !replaced);
  setText(card.use, `${percent(use)} used`);
  fill(card.useBar, use);
  const full = waiting >= 0.9 * capacity;
  setText(card.ringText, `ring: ${number(waiting)} of ${number(capacity)}${full ? `, full: ${WHEN_FULL[when_full]}` : ""}`);
  fill(card.ringBar, waiting / capacity);
  card.ring.classList.toggle("full", full);
}

export function updateGraph(stages, recent, times) {
  const shares = new Map(times.map((entry) => [entry.node, entry.share]));
  for (const card of cards) updateCard(card, stages, recent);
  for (const { numbers, share, meter } of rows) {
    const timed = numbers.filter((n) => shares.has(n));
    const total = sum(timed.map((n) => shares.get(n)));
    setText(share, timed.length ? percent(total) : "");
    meter.hidden = !timed.length;
    fill(meter, total);
  }
}

new ResizeObserver(() => drawEdges(graph, allNodes, rows)).observe(graph);
