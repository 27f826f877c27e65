// Talks to the server, and keeps the last five minutes of what it said.

const KEPT_S = 300;
const PATIENCE_MS = 5000;

/** A reply that is not a success. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (text) => sessionStorage.setItem("token", text),
};

/** The reply's text. Paths are relative, so that a proxy may serve the page under a prefix. */
export async function call(path, options = {}) {
  const headers = { ...options.headers };
  // A header holds bytes, which fetch takes as one character each.
  if (token.get()) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token.get()))}`;
  const reply = await fetch(path, { ...options, headers, cache: "no-store" });
  const text = await reply.text();
  if (reply.ok) return text;
  const ours = reply.headers.get("Content-Type") === "application/json";
  throw new Refusal(reply.status, ours ? JSON.parse(text).error : `HTTP ${reply.status}`);
}

const get = async (path) => JSON.parse(await call(path, { signal: AbortSignal.timeout(PATIENCE_MS) }));

/** Changes with a restart or a reload. */
const generation = (stats) =>
  JSON.stringify([stats.process.start_s, Object.values(stats.pipelines).map((p) => p.reloads)]);

/** The columns of /stats, as one object for each second. */
function samplesOf(history) {
  const row = (columns, i) =>
    Object.fromEntries(
      Object.entries(columns).map(([key, column]) => [key, Array.isArray(column) ? column[i] : row(column, i)]),
    );
  return history.time_s.map((time_s, i) => ({
    time_s,
    resident_bytes: history.resident_bytes[i],
    threads: history.threads.map((thread) => thread.use[i]),
    pipelines: row(history.pipelines, i),
  }));
}

export class Feed {
  plans = null;
  stats = null;
  samples = [];

  /** Returns whether the plans are new. A failure changes nothing. */
  async update() {
    let { plans, samples, stats: before } = this;
    let stats = await get(`stats?since=${samples.at(-1)?.time_s ?? 0}`);
    // Plans fit the stats if nothing changed between a reading before them and one after.
    while (!before || generation(before) !== generation(stats)) {
      before = stats;
      samples = [];
      plans = (await get("plans")).pipelines;
      stats = await get("stats?since=0");
    }
    const renewed = plans !== this.plans;
    samples = samples.concat(samplesOf(stats.history));
    this.samples = samples.filter((sample) => sample.time_s >= samples.at(-1).time_s - KEPT_S);
    this.plans = plans;
    this.stats = stats;
    return renewed;
  }
}
