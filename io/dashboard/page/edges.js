// The edges between the graph's rows, as arcs in its left margin.

const SVG = "http://www.w3.org/2000/svg";
const X = 34; // of the dots
const DOT = 3;

const isShown = (line) => !line.parentElement.parentElement.closest("details:not([open])");

function path(kind, steps) {
  const made = document.createElementNS(SVG, "path");
  made.classList.add(kind);
  made.setAttribute("d", [...steps].join(""));
  return made;
}

/** Rows stand in the page's order, so an open bundle's own rows come after it and take its edges. */
export function drawEdges(graph, nodes, rows) {
  const { top } = graph.getBoundingClientRect();
  const places = new Map();
  for (const { numbers, line } of rows.filter((row) => isShown(row.line))) {
    const box = line.getBoundingClientRect();
    for (const number of numbers) places.set(number, Math.round(box.top + box.height / 2 - top));
  }
  const heights = [...new Set(places.values())].sort((a, b) => a - b);
  const ranks = new Map(heights.map((y, rank) => [y, rank]));
  const edges = new Set();
  for (const { number, from } of nodes) {
    for (const [start, end] of from.map((giver) => [places.get(giver), places.get(number)])) {
      const skipped = ranks.get(end) - ranks.get(start) - 1;
      const bulge = skipped && X - Math.min(8 + 9 * Math.log2(1 + skipped), 42);
      // One that leads upwards goes from a repetition to the next.
      if (skipped >= 0) edges.add(`M${X} ${start}${skipped ? `C${bulge} ${start} ${bulge} ${end} ${X} ${end}` : `V${end}`}`);
    }
  }
  const dots = heights.map((y) => `M${X} ${y - DOT}a${DOT} ${DOT} 0 1 0 .01 0`);
  const drawing = graph.querySelector("svg") ?? graph.appendChild(document.createElementNS(SVG, "svg"));
  drawing.setAttribute("aria-hidden", "true");
  drawing.replaceChildren(path("edges", edges), path("dots", dots));
}
