// Decode the table of scores that is embedded in the page, format its values, and create elements.

const config = JSON.parse(document.getElementById("config").textContent);
const ARRAY_TYPES = {
  int8: Int8Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  float32: Float32Array,
  float64: Float64Array,
};

async function decompress(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return new Response(
    new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")),
  ).arrayBuffer();
}

const buffer = await decompress(document.getElementById("arrays").textContent);
const readArray = ({ type, start, length }) => new ARRAY_TYPES[type](buffer, start, length);
const mapValues = (object, transform) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, transform(value)]));

// A column is stored as values, or as codes into its distinct values. A missing value reads as null.
function readColumn({ codes, names, numbers }) {
  const values = names ?? readArray(numbers);
  const indices = codes && readArray(codes);
  const isFloat32 = values instanceof Float32Array;
  const at = (row) => {
    const value = values[indices ? indices[row] : row];
    if (Number.isNaN(value)) return null;
    return isFloat32 ? Number(value.toPrecision(7)) : value;
  };
  return { at, codes: indices, names };
}

const columns = mapValues(config.columns, readColumn); // as in scores.csv
const facets = mapValues(config.facets, readColumn); // each row's labels on the card
const appearance = mapValues(config.appearance, readArray);
const allRows = Array.from({ length: config.rows }, (_, row) => row);
const getRow = (row) => mapValues(columns, ({ at }) => at(row));
const getLabels = (row) => mapValues(facets, ({ at }) => at(row));

// Return the colour of the system of `row`, which the dark theme lightens.
const getSystemColour = (row) =>
  `color-mix(in srgb, ${config.colours[facets.system.codes[row]]}, white var(--lightening))`;

function getVerdict(row, level) {
  const confidence = columns.confidence.at(row);
  return confidence !== null && confidence < level ? "unclear" : columns.verdict.at(row);
}

function formatNumber(value, digits = 4) {
  if (value === null) return "";
  const magnitude = Math.abs(value);
  let text = value.toPrecision(digits);
  if (magnitude === 0) text = "0";
  else if (magnitude < 1e-4 || magnitude >= 1e6) text = value.toExponential(digits - 1).replace("e+", "e");
  else if (text.includes("e")) text = value.toFixed(0);
  return text.replaceAll("-", "−");
}

const formatSigned = (value, digits) => (value > 0 ? "+" : "") + formatNumber(value, digits);
const formatCount = (value) => value.toLocaleString("en");
const joinWords = (...words) => words.filter(Boolean).join(" ");
const getUnits = (row) => config.typesetUnits[columns.units.at(row)] ?? "";

// Format `rows` as scores.csv does, with the verdicts at the confidence level `level`.
function formatCsv(rows, level) {
  const formatField = (value) => {
    if (typeof value !== "string") return value ?? "";
    // A spreadsheet would evaluate text with these prefixes as a formula.
    const text = /^[=+\-@\t\r]/.test(value) ? `'${value}` : value;
    return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  const readers = Object.values({
    ...columns,
    verdict: { at: (row) => getVerdict(row, level) },
    confidence: { at: (row) => (columns.confidence.at(row) < level ? null : columns.confidence.at(row)) },
  });
  const lines = rows.map((row) => readers.map(({ at }) => formatField(at(row))).join(","));
  return [Object.keys(columns).join(","), ...lines, ""].join("\n");
}

// Users' names enter the page only through this function, as text nodes and attribute values.
function populateElement(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(2).filter((child) => child || child === 0));
  return node;
}

const html = (tag, attributes = {}, ...children) => populateElement(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
