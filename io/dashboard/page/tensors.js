// Turns what people type or choose into the tensors of the Open Inference Protocol.

const DATATYPES = {
  float32: "FP32", float16: "FP16", bfloat16: "BF16", float64: "FP64", int8: "INT8", int16: "INT16",
  int32: "INT32", int64: "INT64", uint8: "UINT8", bool: "BOOL", string: "BYTES", bytes: "BYTES",
};
const NPY_READERS = {
  f2: "getFloat16", f4: "getFloat32", f8: "getFloat64", i1: "getInt8", i2: "getInt16", i4: "getInt32",
  i8: "getBigInt64", u1: "getUint8", u2: "getUint16", u4: "getUint32", u8: "getBigUint64", b1: "getUint8",
};
const MOST_FILE_BYTES = 64 << 20;

const product = (sizes) => sizes.reduce((a, b) => a * b, 1);
const tensor = (input, shape, data) => ({ name: input.name, datatype: DATATYPES[input.dtype], shape, data });

/** Integers beyond 2^53, such as ids, keep their digits. */
export const parseJson = (text) =>
  JSON.parse(text, (_, value, { source }) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? JSON.rawJSON(source) : value,
  );

/** Nested lists. Without the axis for rows they are one row. The server refuses uneven ones. */
export function fromValue(input, value) {
  const shape = [];
  for (let part = value; Array.isArray(part); part = part[0]) shape.push(part.length);
  if (input.shape?.length === shape.length + 1) return fromValue(input, [value]);
  return tensor(input, shape, shape.length ? value : [value]);
}

export function fromLines(input, text) {
  const lines = text.split(/\r\n?|\n/).filter((line) => line.trim());
  if (!lines.length) throw new Error(`there is no text for '${input.name}'`);
  const shape = input.shape?.map((_, axis) => (axis ? 1 : lines.length)) ?? [lines.length];
  return tensor(input, shape, lines);
}

function fromNpy(input, buffer) {
  const view = new DataView(buffer);
  const start = new TextDecoder("latin1").decode(buffer.slice(0, 4096));
  const header = /^.NUMPY[^]*'descr': '([<>|])(\w)(\d+)'.*'fortran_order': (\w+).*'shape': \((.*)\).*\n/.exec(start.slice(0, start.indexOf("\n", 12) + 1));
  const [whole, order, kind, width, fortran, sizes] = header ?? [];
  const reader = NPY_READERS[kind + width];
  if (!reader) throw new Error("it is not a NumPy array of numbers");
  const shape = sizes.match(/\d+/g)?.map(Number) ?? [];
  if (whole.length + product(shape) * width > buffer.byteLength) throw new Error("it is cut short");
  const fromFortran = (index) =>
    shape.reduceRight(([rest, place], size) => [Math.floor(rest / size), place * size + (rest % size)], [index, 0])[1];
  const data = Array.from({ length: product(shape) }, (_, index) => {
    const place = fortran === "True" ? fromFortran(index) : index;
    const value = view[reader](whole.length + place * width, order === "<");
    if (typeof value === "bigint") return JSON.rawJSON(String(value));
    if (!Number.isFinite(value)) throw new Error(`it holds ${value}, which JSON cannot`);
    return kind === "b" ? value !== 0 : value;
  });
  return tensor(input, input.shape?.length === shape.length + 1 ? [1, ...shape] : shape, data);
}

/** The browser decodes it, mixes it down and resamples it. */
async function fromSound(input, buffer) {
  const sound = await new OfflineAudioContext(1, 1, input.sample_rate).decodeAudioData(buffer);
  const mixer = new OfflineAudioContext(1, sound.length, input.sample_rate);
  const source = new AudioBufferSourceNode(mixer, { buffer: sound });
  source.connect(mixer.destination);
  source.start();
  return { ...tensor(input, [sound.length]), bytes: [(await mixer.startRendering()).getChannelData(0)] };
}

/** What a file for that input may hold. */
export function fileKinds(input) {
  if (input.dtype === "bytes") return "any file";
  if (input.dtype === "string") return "a text on each line, or .json";
  return input.sample_rate ? "sound, .npy or .json" : ".npy or .json";
}

async function read(input, file) {
  if (file.size > MOST_FILE_BYTES) throw new Error("it is larger than 64 MiB; use sluice run");
  const buffer = await file.arrayBuffer();
  const text = () => new TextDecoder("utf-8", { fatal: true }).decode(buffer);
  if (input.dtype === "bytes") return { ...tensor(input, input.shape?.map(() => 1) ?? [1]), bytes: [Uint32Array.of(file.size), buffer] };
  if (/\.json$/i.test(file.name)) return fromValue(input, parseJson(text()));
  if (input.dtype === "string") return fromLines(input, text());
  if (/\.npy$/i.test(file.name)) return fromNpy(input, buffer);
  if (input.sample_rate) return fromSound(input, buffer);
  throw new Error(`expected ${fileKinds(input)}`);
}

export const fromFile = (input, file) =>
  read(input, file).catch((error) => Promise.reject(new Error(`${file.name}: ${error.message}`)));

/** {json, body}: tensors that have `bytes` follow the JSON in the body. */
export function request(tensors) {
  const inputs = tensors.map(({ bytes, ...rest }) =>
    bytes ? { ...rest, parameters: { binary_data_size: new Blob(bytes).size } } : rest,
  );
  const json = JSON.stringify({ inputs });
  return { json, body: new Blob([json, ...tensors.flatMap(({ bytes }) => bytes ?? [])]) };
}

/** A value of the input's type, or null if it would be too long to read. Sound lasts 0.1 s. */
export function example({ dtype, shape, sample_rate: rate }) {
  const rows = rate ? Math.ceil(rate / 10) : 1;
  const sizes = (shape ?? [1]).map((size, axis) => (typeof size === "number" ? size : axis ? 4 : rows));
  const value = DATATYPES[dtype] === "BYTES" ? "Where is my card?" : dtype === "bool" ? true : dtype.includes("float") ? 0.5 : 1;
  return product(sizes) > 20000 ? null : sizes.reduceRight((inner, size) => Array(size).fill(inner), value);
}
