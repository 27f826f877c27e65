// The "try it" box.

import { byId, element, setText } from "./dom.js";
import { counted, number, time, typeOf } from "./format.js";
import { call, Refusal, token } from "./server.js";
import { example, fileKinds, fromFile, fromLines, fromValue, parseJson, request } from "./tensors.js";

const LONGEST_INLINE = 2000; // characters of a body in the curl line
const SHOWN_ROWS = 20;
const SHOWN_VALUES = 24; // of a row

const field = (label, hint, control) => element("label.field", element("span", element("b", label), " ", element("span.muted", hint)), control);

function textArea(text, rows) {
  const area = Object.assign(element("textarea"), { value: text, rows, spellcheck: false });
  area.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) area.form.requestSubmit();
  });
  return area;
}

const optional = (input) => (input.optional ? "optional; " : "");

// Each mode gives its fields, and a function that reads them as tensors.

function textMode(inputs) {
  const texts = inputs.filter((input) => input.dtype === "string");
  if (!texts.length || inputs.some((input) => !input.optional && !texts.includes(input))) return null;
  const areas = texts.map((input) => textArea(input.optional ? "" : example({ ...input, shape: [] }), input.optional ? 1 : 3));
  return {
    fields: texts.map((input, i) => field(input.name, `${optional(input)}a text on each line`, areas[i])),
    read: () => texts.flatMap((input, i) => (input.optional && !areas[i].value.trim() ? [] : fromLines(input, areas[i].value))),
  };
}

function jsonMode(inputs) {
  const needed = inputs.filter((input) => !input.optional);
  const area = textArea(JSON.stringify(Object.fromEntries(needed.map((input) => [input.name, example(input) ?? []]))), 4);
  const tensorOf = ([name, value]) => {
    const input = inputs.find((candidate) => candidate.name === name);
    if (!input) throw new Error(`there is no input '${name}'; expected ${inputs.map((i) => `'${i.name}'`).join(", ")}`);
    return fromValue(input, value);
  };
  const read = () => {
    const values = parseJson(area.value);
    if (!area.value.trim().startsWith("{")) throw new Error("expected an object with a value for each input");
    return Object.entries(values).map(tensorOf);
  };
  return { fields: [field("Inputs", inputs.map((input) => `${input.name}: ${typeOf(input)}`).join("; "), area)], read };
}

function fileMode(inputs) {
  const pickers = inputs.map((input) => Object.assign(element("input"), { type: "file", required: !input.optional }));
  return {
    fields: inputs.map((input, i) => field(input.name, optional(input) + fileKinds(input), pickers[i])),
    read: () => Promise.all(inputs.flatMap((input, i) => [...pickers[i].files].map((file) => fromFile(input, file)))),
  };
}

let current = null; // {key, name, mode}
let sent = 0; // only the newest request's answer is shown

function showStatus(text, failed = false) {
  setText(byId("try-status"), text);
  byId("try-status").className = failed ? "error" : "muted";
}

function clear() {
  showStatus("");
  byId("answer").replaceChildren();
  byId("curl-box").hidden = true;
  return ++sent;
}

/** What was typed outlasts a restart or a reload that keeps the inputs. */
export function buildTrial({ name, inputs }) {
  const key = JSON.stringify([name, inputs]);
  if (key === current?.key) return;
  current = { key, name };
  clear();
  const modes = Object.entries({ Text: textMode(inputs), JSON: jsonMode(inputs), File: fileMode(inputs) });
  const choices = modes.filter(([, mode]) => mode).map(([label, mode]) => {
    const radio = Object.assign(element("input"), { type: "radio", name: "mode" });
    radio.addEventListener("change", () => {
      current.mode = mode;
      byId("try-fields").replaceChildren(...mode.fields);
    });
    return element("label", radio, ` ${label}`);
  });
  byId("try-modes").replaceChildren(...choices);
  choices[0].control.click();
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function showCurl(path, headers, { json, body }) {
  const binary = Object.keys(headers).length > 0;
  const file = binary ? "request.bin" : json.length > LONGEST_INLINE ? "request.json" : null;
  const words = [`curl ${quoted(new URL(path, location).href)}`];
  if (token.get()) words.push('-H "Authorization: Bearer $SLUICE_TOKEN"');
  for (const [name, value] of Object.entries(headers)) words.push(`-H ${quoted(`${name}: ${value}`)}`);
  words.push(file ? `--data-binary @${file}` : `-d ${quoted(json)}`);
  setText(byId("curl"), words.join(" \\\n  "));
  const link = byId("body-file");
  URL.revokeObjectURL(link.href);
  link.hidden = !file;
  if (file) Object.assign(link, { href: URL.createObjectURL(body), download: file, textContent: `Save ${file}` });
  byId("curl-box").hidden = false;
}

const valueText = (value) =>
  typeof value === "number" && !Number.isInteger(value) ? String(Number(value.toPrecision(4))) : JSON.stringify(value);

function output({ name, datatype, shape, data }) {
  const rows = shape.length > 1 || datatype === "BYTES" ? (shape[0] ?? 1) : 1;
  const width = data.length / rows;
  const lines = Array.from({ length: Math.min(rows, SHOWN_ROWS) }, (_, row) => {
    const values = data.slice(row * width, row * width + Math.min(width, SHOWN_VALUES)).map(valueText);
    return values.join(", ") + (width > SHOWN_VALUES ? `, and ${number(width - SHOWN_VALUES)} more` : "");
  });
  if (rows > SHOWN_ROWS) lines.push(`and ${counted(rows - SHOWN_ROWS, "more row")}`);
  const shown = data.length ? lines.map((line) => element("pre", line)) : [element("p.muted", "Empty")];
  return element("div.output", element("h3", name, " ", element("small", typeOf({ dtype: datatype, shape }))), ...shown);
}

async function send(turn) {
  const { name, mode } = current;
  const made = request(await mode.read());
  if (turn !== sent) return;
  const path = `v2/models/${encodeURIComponent(name)}/infer`;
  const jsonBytes = new Blob([made.json]).size;
  const headers = made.body.size > jsonBytes ? { "Inference-Header-Content-Length": jsonBytes } : {};
  showCurl(path, headers, made);
  showStatus("Waiting for the answer");
  const start = performance.now();
  const text = await call(path, { method: "POST", headers, body: made.body }).catch((error) =>
    Promise.reject(error instanceof Refusal ? error : new Error("the server does not answer")),
  );
  if (turn !== sent) return;
  showStatus(`Answered in ${time((performance.now() - start) * 1000)}, as the browser saw it`);
  byId("answer").replaceChildren(...parseJson(text).outputs.map(output));
}

byId("try-form").addEventListener("submit", (event) => {
  event.preventDefault();
  const turn = clear();
  send(turn).catch((error) => turn === sent && showStatus(`Error: ${error.message}`, true));
});
