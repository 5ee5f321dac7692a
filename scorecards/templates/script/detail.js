// Build the tooltip and the detail panel of one cell.

const histories = config.histories.map(({ batch, ...arrays }) => ({ batch, ...mapValues(arrays, readArray) }));

function findHistory(row) {
  const history = histories.find(({ rows }) => rows.includes(row));
  if (!history) return null;
  const { rows, times, steps, scales, worstTimes, worstGains, batch } = history;
  const index = rows.indexOf(row);
  const getRowValues = (values) =>
    Array.from(
      values.subarray((index * values.length) / rows.length, ((index + 1) * values.length) / rows.length),
    );
  const gains = getRowValues(steps).map((step) => (step === config.missingStep ? null : step * scales[index]));
  const worst = getRowValues(worstGains).map((gain, i) => ({ gain, time: getRowValues(worstTimes)[i] }));
  return { times: Array.from(times), gains, worst: worst.filter(({ gain }) => Number.isFinite(gain)), batch };
}

function buildSummary(row, view) {
  const [cell, labels, units] = [getRow(row), getLabels(row), getUnits(row)];
  const buildInterval = (lower, upper, format) =>
    lower !== null && html("span", { class: "interval" }, `(${format(lower)} to ${format(upper)})`);
  const formatProbability = (value) => (value !== null && value < 1e-30 ? "< 1e−30" : formatNumber(value, 2));
  const effective = cell.n_effective !== null && `, effectively ${Math.round(cell.n_effective)} independent`;
  const entries = [
    [
      "value",
      labels.system,
      [joinWords(formatNumber(cell.value), units), " ", buildInterval(cell.lower, cell.upper, formatNumber)],
    ],
    ["baseline_value", cell.baseline, joinWords(formatNumber(cell.baseline_value), units)],
    [
      "gain",
      "Gain",
      [joinWords(formatSigned(cell.gain), units), " ", buildInterval(cell.gain_lower, cell.gain_upper, formatSigned)],
    ],
    ["improvement", "Improvement", `${formatSigned(cell.improvement, 3)}%`],
    ["p_value", "p, q", `${formatProbability(cell.p_value)}, ${formatProbability(cell.q_value)}`],
    ["detectable", "Detectable gain", joinWords(formatNumber(cell.detectable, 2), units)],
    ["threshold", "Threshold", joinWords(formatNumber(cell.threshold), config.typesetUnits[cell.variable_units])],
    ["n_times", "Initial times", [formatCount(cell.n_times), effective]],
    ["win_count", "Runs won", `better in ${formatCount(cell.win_count ?? 0)} of ${formatCount(cell.n_times)} runs`],
    ["coverage", "Coverage", `${Number((100 * cell.coverage).toFixed(1))}%`],
    ["note", "Note", cell.note],
  ].filter(([name]) => cell[name] !== null && (name !== "threshold" || cell.options));

  const verdict = getVerdict(row, Number(view.confidence));
  const sentence = {
    better: `Better at ${cell.confidence}% confidence`,
    worse: `Worse at ${cell.confidence}% confidence`,
    unclear: `Unclear at ${view.confidence}% confidence`,
    untested: "Not tested",
  }[verdict];
  const lead = `lead ${labels.lead} ${labels.lead === "1" ? config.leadUnit.slice(0, -1) : config.leadUnit}`;
  return [
    html("h3", {}, `${joinWords(labels.variable, labels.level)}, ${labels.score}`),
    html(
      "p",
      { class: "muted" },
      [labels.region, cell.stratified_by && labels.stratum, lead].filter(Boolean).join(", "),
    ),
    sentence && html("p", {}, html("b", { class: verdict }, sentence)),
    html(
      "dl",
      {},
      entries.map(([name, term, content]) => [html("dt", {}, term), html("dd", { "data-column": name }, content)]),
    ),
  ].filter(Boolean);
}

function buildLegend(curves) {
  const entries = curves.map(({ name, colour, dashed }) => {
    const swatch = html("i", { style: `border-top: 2px ${dashed ? "dashed" : "solid"} ${colour}` });
    return html("span", {}, swatch, name);
  });
  return html("p", { class: "chart-legend muted" }, entries);
}

function buildLeadCharts(row) {
  const curves = groupRows(findRelatedRows(row, "system", "lead"), ["system"]).map((members) => {
    const [rows, name] = [groupRows(members, ["lead"]).flat(), facets.system.at(members[0])];
    const [dashed, isSelected] = [name === config.baseline, rows.includes(row)];
    return {
      rows,
      name,
      dashed,
      isSelected,
      showsInterval: isSelected || dashed,
      colour: getSystemColour(rows[0]),
    };
  });
  const titleSuffix = `${getUnits(row) && ` [${getUnits(row)}]`} by lead in ${config.leadUnit}`;
  const selected = curves.filter((curve) => curve.isSelected);
  const hasValues = (name) => selected[0].rows.some((other) => columns[name].at(other) !== null);
  if (!hasValues("value")) return [];
  return [
    buildLeadChart(`${facets.score.at(row)}${titleSuffix}`, 160, curves, ["value", "lower", "upper"], row),
    buildLegend(curves),
    hasValues("gain") && buildLeadChart(`Gain${titleSuffix}`, 120, selected, ["gain", "gain_lower", "gain_upper"], row, [0]),
    hasValues("lower") &&
      html("p", { class: "muted" }, "Bands, and the numbers in brackets above, are 95% intervals."),
  ];
}

function buildHistorySection(row) {
  const history = findHistory(row);
  if (!history) {
    if (columns.gain.at(row) === null) return [];
    const reason = columns.stratified_by.at(row)
      ? `The gain by initial time is shown for “${facets.stratum.names[0]}”.`
      : "This cell's gain by initial time is left out to keep the file small; Result.series has it.";
    return html("p", { class: "muted" }, reason);
  }
  const title = `Gain by initial time${history.batch > 1 ? `, in means of ${history.batch}` : ""}`;
  const cases = history.worst.map(({ time, gain }, i) => [
    html("dt", {}, i ? `${i + 1}` : "Worst: 1"),
    html(
      "dd",
      { class: "worst" },
      `${formatTime(time)} UTC `,
      html("span", { class: "muted" }, `(${joinWords(formatSigned(gain, 3), getUnits(row))})`),
    ),
  ]);
  return [buildHistoryChart(title, history), html("dl", { class: "cases" }, cases)];
}

const findFigure = (name) =>
  [...document.querySelectorAll(".figures > figure")].find((figure) => figure.dataset.name === name);

function buildPictures(row) {
  const matchesRow = ({ cells }) =>
    Object.entries(cells).every(([name, values]) => values.includes(columns[name].at(row)));
  return config.pictures.filter(matchesRow).map(({ name }) => findFigure(name).cloneNode(true));
}

function buildDetail(row, view) {
  const parts = [buildSummary(row, view), buildSpectrumSection(row), buildLeadCharts(row), buildHistorySection(row), buildPictures(row)];
  return html("div", {}, parts.flat(2));
}
