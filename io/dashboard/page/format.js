// Numbers as people read them. A missing one is a dash.

const NONE = "–";
const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

const orNone = (format) => (value) => (Number.isFinite(value) ? format(value) : NONE);

function inUnits(value, step, units) {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= step;
  return `${digits.format(value)}\u00a0${units[unit]}`;
}

export const number = orNone((value) => (value < 100 ? digits : whole).format(value));
export const short = orNone((value) => compact.format(value));
export const time = orNone((us) => (us ? inUnits(us * 1000, 1000, ["ns", "µs", "ms", "s"]) : "0"));
export const size = orNone((bytes) => inUnits(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]));
export const percent = orNone((share) =>
  share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`,
);
export const counted = (count, noun) => `${whole.format(count)} ${noun}${count === 1 ? "" : "s"}`;
export const typeOf = ({ dtype, shape }) => (shape ? `${dtype} [${shape.join(", ")}]` : dtype);

export function uptime(seconds) {
  const [length, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([n]) => seconds >= 2 * n) ?? [1, "s"];
  return `${Math.floor(seconds / length)} ${unit}`;
}

/** "cores 0-3, 8" */
export function cores(numbers) {
  const starts = numbers.filter((n, i) => numbers[i - 1] !== n - 1);
  const ends = numbers.filter((n, i) => numbers[i + 1] !== n + 1);
  const ranges = starts.map((start, i) => (start === ends[i] ? start : `${start}-${ends[i]}`));
  return numbers.length ? `core${numbers.length > 1 ? "s" : ""} ${ranges.join(", ")}` : "any core";
}

export const sum = (values) => values.reduce((a, b) => a + b, 0);
