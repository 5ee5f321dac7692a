// Divide the selected rows into tables that fit the width of the page. Lengths are in pixels.
// A "row" is an index into the table of scores, and a "line" is the list of rows in one <tr>.

const BLOCK_GAP = 12;
const MAX_RENDERED_CELLS = 10_000; // at a time
const MAX_TABLE_LINES = 40;

const textContext = document.createElement("canvas").getContext("2d");
function measureMaxWidth(texts, fontSize, fontWeight = 400) {
  textContext.font = `${fontWeight} ${fontSize}px ${getComputedStyle(document.body).fontFamily}`;
  const widths = [...new Set(texts)].map((text) => textContext.measureText(text).width);
  return Math.ceil(Math.max(0, ...widths));
}

function splitEvenly(items, maxLength) {
  const chunkCount = Math.ceil(items.length / Math.max(1, Math.floor(maxLength)));
  const size = Math.ceil(items.length / chunkCount);
  const getChunk = (_, i) => items.slice(i * size, (i + 1) * size);
  return Array.from({ length: Math.ceil(items.length / size) }, getChunk);
}

function groupByVariable(lines) {
  const getVariable = ([row]) => facets.variable.codes[row];
  const variables = [...new Set(lines.map(getVariable))];
  return variables.map((variable) => lines.filter((line) => getVariable(line) === variable));
}

// Split `lines` into chunks of at most `maxLength`, between variables where possible.
function splitLines(lines, maxLength) {
  const chunks = [];
  for (const chunk of groupByVariable(lines).flatMap((group) => splitEvenly(group, maxLength))) {
    if (chunks.length && chunks.at(-1).length + chunk.length <= maxLength) chunks.at(-1).push(...chunk);
    else chunks.push(chunk);
  }
  return chunks;
}

// Return the labels of the line of `row`: `group`, which adjacent lines can share, and `name`.
function getLineLabels(row, view) {
  const { level, score, system } = getLabels(row);
  const name = joinWords(score, showsValues(view) && getUnits(row) && `[${getUnits(row)}]`);
  return view.system === "" ? { group: joinWords(level, name), name: system } : { group: level, name };
}

function describeBlock([row], view) {
  const { region, stratum } = getLabels(row);
  if (!getStratification(view)) return { row, name: region };
  return { row, name: view.region || facets.region.names.length === 1 ? stratum : `${region}, ${stratum}` };
}

// Return the minimum and maximum width of a cell. A value is never truncated.
function getCellWidthRange(rows, view, leads) {
  if (!showsValues(view)) return [leads.length > 12 ? 14 : 20, 30];
  const maxLength = rows.reduce((max, row) => Math.max(max, formatNumber(columns.value.at(row), 3).length), 4);
  const minWidth = measureMaxWidth(["0".repeat(maxLength)], 12.2) + 26;
  return [minWidth, minWidth + 20];
}

// Return the width of the row headers, and that of their group labels. Longer labels wrap.
function measureRowHeaders(lines, view, availableWidth) {
  const labels = lines.map(([row]) => getLineLabels(row, view));
  const measureLabels = (key) => measureMaxWidth(labels.map((label) => label[key]), 12.8);
  const [groupWidth, nameWidth] = [measureLabels("group"), measureLabels("name")];
  const headerWidth = Math.min(Math.max(groupWidth + nameWidth + 20, 84), availableWidth * 0.48, 420);
  // A group label that would leave too little width for the names gets a separate line.
  const isStacked = groupWidth > 70 && groupWidth + Math.min(nameWidth, 120) + 20 > headerWidth;
  if (!isStacked) return { headerWidth, groupWidth, isStacked };
  return { headerWidth: Math.min(headerWidth, Math.max(nameWidth + 20, 84)), groupWidth: 0, isStacked };
}

// Return the layout of each table, from which `buildTable` creates it on demand.
function layOutTables(rows, view, availableWidth) {
  if (!rows.length) return [];
  const lines = groupRows(rows, ["variable", "level", "score", "system"]);
  const allBlocks = groupRows(rows, ["region", "stratum"]).map((members) => describeBlock(members, view));
  const leads = groupRows(rows, ["lead"]).map(([row]) => facets.lead.codes[row]);
  const headers = measureRowHeaders(lines, view, availableWidth);
  const dataWidth = availableWidth - headers.headerWidth - 4 + BLOCK_GAP;

  const blockNames = allBlocks.map(({ name }) => name);
  const blockNameWidth = Math.min(measureMaxWidth(blockNames, 13.6, 650) + 6, 130, dataWidth - BLOCK_GAP);
  const [minValueWidth, maxWidth] = getCellWidthRange(rows, view, leads);
  const minWidth = Math.max(minValueWidth, Math.ceil(blockNameWidth / leads.length));
  const blockChunks = splitEvenly(allBlocks, dataWidth / (minWidth * leads.length + BLOCK_GAP));
  const fillingWidth = Math.floor((dataWidth / blockChunks[0].length - BLOCK_GAP) / leads.length);
  const cellWidth = Math.max(minWidth, Math.min(maxWidth, fillingWidth));

  const leadNames = leads.map((lead) => facets.lead.names[lead]);
  const labelStep = [1, 2, 4].find((n) => n * cellWidth >= measureMaxWidth(leadNames, 11.5) + 3) ?? 8;
  const firstLabel = leadNames[0] === "0" ? 0 : Math.min(labelStep, leads.length) - 1;
  const labelledLeads = leads.filter((_, i) => i % labelStep === firstLabel);

  const common = { ...headers, view, leads, labelledLeads, cellWidth, availableWidth };
  return blockChunks.flatMap((blocks) => {
    const columnCount = blocks.length * leads.length;
    const chunks = splitLines(lines, Math.min(MAX_TABLE_LINES, MAX_RENDERED_CELLS / columnCount));
    return chunks.map((chunk) => ({ ...common, blocks, lines: chunk, cellCount: chunk.length * columnCount }));
  });
}
