// Finds a model's repeated layers from its structure, since exporters' names cannot be relied on.

const LONGEST_LAYER = 400;
const LEAST_FOLDED = 8; // fewer items are read faster than a fold

/** The repetition that covers the most of keys[first] to keys[end - 1], with the shortest period. */
function bestRepeat(keys, first, end) {
  let best = null;
  for (let period = 1; period <= Math.min(LONGEST_LAYER, (end - first) / 2); period++) {
    for (let at = first + period, run = 0; at < end; at++) {
      run = keys[at] === keys[at - period] ? run + 1 : 0;
      const length = run + period;
      if (run > 0 && run % period === 0 && length >= LEAST_FOLDED && length > (best?.length ?? 0))
        best = { start: at + 1 - length, period, length };
    }
  }
  return best;
}

/** Divides items into blocks {times, rows}. A row lists the items that stand at one place in each
 * of the block's repetitions, so outside a repetition it has one. */
export function fold(items, signature) {
  const numbers = new Map();
  const keys = items.map(signature).map((text) => numbers.get(text) ?? numbers.set(text, numbers.size).get(text));
  const blocks = [];
  const divide = (first, end) => {
    if (first === end) return;
    const { start, period, length } = bestRepeat(keys, first, end) ?? { start: first, period: end - first, length: end - first };
    const times = length / period;
    const row = (_, place) => Array.from({ length: times }, (_, turn) => items[start + turn * period + place]);
    divide(first, start);
    blocks.push({ times, rows: Array.from({ length: period }, row) });
    divide(start + length, end);
  };
  divide(0, items.length);
  return blocks;
}
