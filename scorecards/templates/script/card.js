// Build the HTML tables of the card from the layouts of layout.js.

function buildCell(row, view) {
  const cell = document.createElement("td");
  if (row === undefined) {
    cell.className = `cell f${config.noData}`;
    return cell;
  }
  const [verdict, value] = [getVerdict(row, Number(view.confidence)), columns.value.at(row)];
  const symbol = ["better", "worse"].includes(verdict) ? `${verdict} ${columns.confidence.at(row)}` : verdict;
  const isNeutral = showsValues(view) && value !== null && appearance.fill[row] === config.noData;
  const fillClass = isNeutral ? "neutral" : `f${appearance.fill[row]}`;
  const symbolClass = symbol && `s${config.symbols.indexOf(symbol)}`;
  cell.className = joinWords("cell", fillClass, symbolClass, appearance.dark[row] && "dark");
  const isDampingGain = appearance.damping[row] && verdict !== "unclear";
  if (isDampingGain) cell.classList.add("damping");
  cell.dataset.row = row;
  const valueText = appearance.failed[row] ? config.failedText : formatNumber(value, 3);
  const text = showsValues(view) ? valueText : facets.change.at(row);
  if (text) cell.textContent = text;
  cell.ariaLabel = joinWords(text, symbol, isDampingGain && "also given by damping") || "no data";
  return cell;
}

// Return an integer that identifies the column of the region and stratum of `row` at `lead`.
function getColumnKey(row, lead = facets.lead.codes[row]) {
  const block = facets.region.codes[row] * facets.stratum.names.length + facets.stratum.codes[row];
  return block * facets.lead.names.length + lead;
}

// Return the elements that `build` creates for each block, with an empty `tag` element between blocks.
const mapBlocks = (layout, tag, build) =>
  layout.blocks.flatMap((block, i) => [i > 0 && html(tag), build(block)].flat());
const mapColumns = (layout, tag, build) =>
  mapBlocks(layout, tag, ({ row }) => layout.leads.map((lead) => build(getColumnKey(row, lead), lead)));
const buildRowHeader = (...children) => html("th", { class: "row-header", scope: "row" }, html("div", {}, children));

function buildSpanningLine(layout, className, text) {
  const colspan = layout.blocks.length * (layout.leads.length + 1);
  const label = html("span", { style: `max-width: ${layout.availableWidth}px` }, text);
  return html("tr", {}, html("th", { class: className, scope: "rowgroup", colspan }, label));
}

function buildLine(layout, rows, previousRows) {
  const { view, isStacked } = layout;
  const { group, name } = getLineLabels(rows[0], view);
  const repeatsGroup = previousRows && getLineLabels(previousRows[0], view).group === group;
  const groupLabel = group && !isStacked && html("span", { class: repeatsGroup ? "repeated" : "" }, group);
  const rowByColumn = new Map(rows.map((row) => [getColumnKey(row), row]));
  const cells = mapColumns(layout, "td", (column) => buildCell(rowByColumn.get(column), view));
  const hasGap = previousRows && !repeatsGroup && !isStacked && view.system === "";
  return [
    group && isStacked && !repeatsGroup && buildSpanningLine(layout, "group", group),
    html("tr", { class: hasGap ? "group-start" : "" }, buildRowHeader(groupLabel, name), cells),
  ];
}

// Build a line with the minimum coverage of each column, or return null if all are fully covered.
function buildCoverageLine(layout, rows) {
  const minCoverage = new Map();
  for (const row of rows) {
    const [column, coverage] = [getColumnKey(row), columns.coverage.at(row)];
    if (coverage !== null) minCoverage.set(column, Math.min(coverage, minCoverage.get(column) ?? 1));
  }
  if ([...minCoverage.values()].every((coverage) => coverage >= config.fullCoverage)) return null;
  const cells = mapColumns(layout, "td", (column, lead) => {
    if (!minCoverage.has(column) || !layout.labelledLeads.includes(lead)) return html("td");
    const coverage = minCoverage.get(column);
    return html("td", { class: coverage < config.fullCoverage ? "low" : "" }, (100 * coverage).toFixed(0));
  });
  return html("tr", { class: "coverage" }, buildRowHeader("coverage, %"), cells);
}

function buildTableBody(layout, lines) {
  const heading = buildSpanningLine(layout, "variable", facets.variable.at(lines[0][0]));
  const elements = lines.map((rows, i) => buildLine(layout, rows, lines[i - 1]));
  return html("tbody", {}, heading, elements, buildCoverageLine(layout, lines.flat()));
}

function buildTableHead(layout) {
  const colspan = layout.leads.length;
  const blocks = mapBlocks(layout, "th", ({ name }) => html("th", { class: "block", colspan }, name));
  const leads = mapColumns(layout, "th", (_, lead) => {
    const label = layout.labelledLeads.includes(lead) && html("span", {}, facets.lead.names[lead]);
    return html("th", { class: "lead", scope: "col" }, label);
  });
  const leadLine = html("tr", { class: "leads" }, buildRowHeader(`lead, ${config.leadUnit}`), leads);
  return html("thead", {}, html("tr", {}, buildRowHeader(), blocks), leadLine);
}

function buildTable(layout) {
  const { lines, blocks, leads, groupWidth, headerWidth, cellWidth, availableWidth, view } = layout;
  const width = headerWidth + blocks.length * (leads.length * cellWidth + BLOCK_GAP) - BLOCK_GAP;
  const cellHeight = Math.min(Math.max(cellWidth, 17), 25);
  const cellGap = cellWidth < 20 ? 1 : 2;
  const lengths = { width, "--group-width": groupWidth, "--cell-height": cellHeight, "--cell-gap": cellGap };
  const table = html("table", {
    role: "grid",
    "aria-label": "Scorecard",
    class: joinWords(showsValues(view) && "values", width > availableWidth && "overflowing"),
    style: Object.entries(lengths).map(([name, pixels]) => `${name}: ${pixels}px;`).join(" "),
  });

  const buildColumn = (pixels, span = 1) => html("col", { span, style: `width: ${pixels}px` });
  const dataColumns = blocks.map((_, i) => [i > 0 && buildColumn(BLOCK_GAP), buildColumn(cellWidth, leads.length)]);
  const bodies = groupByVariable(lines).map((group) => buildTableBody(layout, group));
  table.append(html("colgroup", {}, buildColumn(headerWidth), dataColumns), buildTableHead(layout), ...bodies);
  const estimatedHeight = `contain-intrinsic-height: auto ${lines.length * cellHeight + 70}px`;
  return html("div", { class: "scrollable", style: estimatedHeight }, table);
}

function buildVerdictCounts(rows, view) {
  if (!rows.length) return ["No cell matches these filters."];
  const counts = { better: 0, worse: 0, unclear: 0, untested: 0 };
  for (const row of rows) {
    const verdict = getVerdict(row, Number(view.confidence));
    if (verdict) counts[verdict]++;
  }
  const heading = config.headings[facets.system.names.indexOf(view.system)] ?? "All systems";
  const phrases = Object.entries(counts)
    .filter(([verdict, count]) => count || verdict !== "untested")
    .map(([verdict, count]) => `${formatCount(count)} ${verdict}`);
  const sentence = Object.values(counts).some(Boolean)
    ? `${phrases.join(", ")} at ${view.confidence}% confidence`
    : `${formatCount(rows.length)} scores`;
  return [html("b", {}, heading), facets.stratum.names.length > 1 ? `, ${view.stratum}: ` : ": ", sentence];
}

// Return the nearest cell with a score in the direction of `key`. It can be in another table.
function findAdjacentCell(cell, key) {
  const cells = [...document.querySelectorAll("#card [data-row]")];
  const index = cells.indexOf(cell);
  const [before, after] = [cells.slice(0, index).reverse(), cells.slice(index + 1)];
  const isInColumn = (other) => other.cellIndex === cell.cellIndex;
  const isInLine = (other) => other.parentNode === cell.parentNode;
  return {
    ArrowLeft: () => before[0],
    ArrowRight: () => after[0],
    ArrowUp: () => before.find(isInColumn),
    ArrowDown: () => after.find(isInColumn),
    Home: () => before.findLast(isInLine),
    End: () => after.findLast(isInLine),
  }[key]?.();
}
