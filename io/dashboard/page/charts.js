// The last five minutes, drawn by Chart.js.

import { byId, element, setText } from "./dom.js";
import { number, percent, short, size, sum, time } from "./format.js";

const SHORTEST_S = 60;
const COLOURS = ["blue", "teal", "violet", "pink", "green", "amber", "red", "grey"];
const NAMED_CORES = 6; // more share a colour and a line of the legend
const CAUSES = {
  overloaded: "amber", deadline: "red", dropped: "violet", invalid_input: "blue", too_large: "teal",
  stream_reset: "green", internal: "pink",
};

const own = (label, colour, key, more) => ({ label, colour, read: (_, pipeline) => pipeline[key], ...more });

const latency = (quantile) => ({
  title: `Latency, ${quantile}`,
  format: time,
  stacked: true,
  series: () => [own("computing", "blue", `${quantile}_computing_us`), own("waiting", "amber", `${quantile}_waiting_us`)],
});

function threadSeries({ threads }) {
  const many = threads.length - 1 > NAMED_CORES;
  const series = threads.map(({ name }, i) => {
    const loop = i === threads.length - 1;
    const faint = many && !loop;
    return { label: name, colour: loop ? "grey" : COLOURS[many ? 0 : i], read: (sample) => sample.threads[i], faint };
  });
  const mean = (sample) => sum(sample.threads.slice(0, -1)) / (threads.length - 1);
  return many ? [{ label: `mean of ${threads.length - 1}`, colour: "blue", read: mean }, ...series] : series;
}

function errorSeries({ pipelines }) {
  const codes = [...new Set(pipelines.flatMap((pipeline) => Object.keys(pipeline.errors_per_s)))];
  return codes.map((code) => ({ label: code, colour: CAUSES[code] ?? "grey", read: (_, p) => p.errors_per_s[code] ?? 0 }));
}

const CHARTS = {
  throughput: {
    title: "Throughput, per second",
    series: ({ pipelines }) => [
      own("requests", "blue", "requests_per_s", { filled: true }),
      own("rows", "teal", "rows_per_s", { dashed: true, axis: pipelines.some((p) => p.rows_per_s > 4 * p.requests_per_s) ? "right" : "y" }),
      ...(pipelines.some((p) => p.tokens_per_s) ? [own("tokens", "violet", "tokens_per_s", { axis: "right" })] : []),
    ],
  },
  batch: { title: "Batch size", series: () => [own("rows", "teal", "batch_rows", { filled: true })] },
  p50: latency("p50"),
  p99: latency("p99"),
  queue: {
    title: "In flight",
    series: () => [own("requests", "blue", "in_flight"), own("parts in rings", "amber", "waiting", { filled: true })],
  },
  cores: { title: "Use per core", format: percent, max: 1, series: threadSeries },
  memory: {
    title: "Memory",
    format: size,
    unit: 2 ** 20, // so that the ticks are round
    series: () => [{ label: "resident", colour: "violet", read: (sample) => sample.resident_bytes, filled: true }],
  },
  errors: { title: "Errors and drops, per second", stacked: true, series: errorSeries },
};

/** A colour of the style sheet, in the current theme. */
function colour(name, opacity = 1) {
  byId("charts").style.outlineColor = `var(--${name})`;
  const [r, g, b] = getComputedStyle(byId("charts")).outlineColor.match(/[\d.]+/g);
  return `rgba(${r}, ${g}, ${b}, ${opacity})`;
}

const ago = (s) => (s > -0.5 ? "now" : s % 30 || s > -60 ? `−${Math.round(-s)} s` : `−${-s / 60} min`);

function options({ format, stacked = false, max, unit = 1 }) {
  const ticks = (callback, more) => ({ callback, color: () => palette.muted, font: { size: 11 }, ...more });
  const vertical = { beginAtZero: true, max, suggestedMax: max ?? 1, ticks: ticks((value) => (format ?? short)(value * unit), { maxTicksLimit: 5 }) };
  return {
    animation: false,
    parsing: false,
    maintainAspectRatio: false,
    interaction: { mode: "index", intersect: false },
    plugins: {
      legend: { display: false },
      tooltip: {
        filter: (item) => item.dataset.borderWidth > 1,
        callbacks: {
          title: (items) => items.length && ago(items[0].parsed.x),
          label: (item) => `${item.dataset.label}: ${(format ?? number)(item.raw.y === null ? NaN : item.raw.y * unit)}`,
        },
      },
    },
    scales: {
      x: { type: "linear", max: 0, grid: { display: false, drawBorder: false }, ticks: ticks(ago, { maxRotation: 0, count: 3, align: "inner" }) },
      y: { ...vertical, stacked, grid: { color: () => palette.line, drawBorder: false, drawTicks: false } },
      right: { ...vertical, position: "right", display: "auto", grid: { display: false, drawBorder: false } },
    },
  };
}

let palette = {};
const drawn = new Map();

function create(key, spec) {
  const [legend, canvas] = [element("p.legend"), element("canvas")];
  const card = element("figure.card", element("figcaption", element("h2", spec.title), legend), element("div.plot", canvas));
  card.id = `chart-${key}`;
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", `${spec.title}, over the last five minutes`);
  byId("charts").append(card);
  drawn.set(key, { legend, chart: new Chart(canvas, { type: "line", data: {}, options: options(spec) }) });
  return drawn.get(key);
}

function dataset(series, { stacked, unit = 1 }, values, times, first) {
  const isLone = ({ dataIndex: i }) => (values[i - 1] ?? null) === null && (values[i + 1] ?? null) === null;
  return {
    label: series.label,
    data: values.map((value, i) => ({ x: times[i], y: value === null ? null : value / unit })),
    yAxisID: series.axis ?? "y",
    borderColor: colour(series.colour, series.faint ? 0.25 : 1),
    backgroundColor: colour(series.colour, stacked ? 0.35 : 0.12),
    borderWidth: series.faint ? 1 : 1.75,
    borderDash: series.dashed ? [4, 4] : [],
    order: series.dashed ? -1 : 0, // on top, since it may run along another
    borderJoinStyle: "round",
    pointRadius: values.includes(null) ? (point) => (isLone(point) ? 2 : 0) : 0,
    fill: stacked && !first ? "-1" : stacked || series.filled ? "origin" : false,
  };
}

function updateLegend(legend, entries) {
  while (legend.children.length > entries.length) legend.lastChild.remove();
  entries.forEach(([text, name], i) => {
    const item = legend.children[i] ?? legend.appendChild(element("span"));
    item.style.setProperty("--dot", name ? `var(--${name})` : "transparent");
    setText(item, text);
  });
}

export function drawCharts(allSamples, name, threads) {
  const samples = allSamples.filter((sample) => Object.hasOwn(sample.pipelines, name));
  const pipelines = samples.map((sample) => sample.pipelines[name]);
  const times = samples.map((sample) => sample.time_s - samples.at(-1).time_s);
  palette = { muted: colour("muted"), line: colour("line") };
  for (const [key, spec] of Object.entries(CHARTS)) {
    const { legend, chart } = drawn.get(key) ?? create(key, spec);
    const entries = [];
    chart.data.datasets = spec.series({ pipelines, threads }).map((series, i) => {
      const values = samples.map((sample, s) => series.read(sample, pipelines[s]));
      const side = series.axis === "right" ? " (right)" : "";
      if (!series.faint) entries.push([`${series.label}${side} ${(spec.format ?? number)(values.at(-1))}`, series.colour]);
      return dataset(series, spec, values, times, i === 0);
    });
    updateLegend(legend, entries.length ? entries : [["none", null]]);
    chart.options.scales.x.min = -SHORTEST_S * Math.max(Math.ceil(Math.round(-times[0]) / SHORTEST_S) || 1, 1);
    chart.update();
  }
}
