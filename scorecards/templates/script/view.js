// The view: the filter values and the selected row, their encoding in the URL, and the rows that they select.

const CELL_FACETS = ["system", "variable", "level", "score", "region", "stratum", "lead"];
const toOptions = (names) => names.map((name) => [name, name]);
const addAllOption = (label, options) => (options.length > 1 ? [["", label], ...options] : options);

// The options of each control, as [value, label]. The first is the default, unless `config` has another.
const OPTIONS = {
  system: addAllOption("all systems", toOptions(facets.system.names)),
  variable: addAllOption("all", toOptions(facets.variable.names)),
  metric: addAllOption("all", config.metrics),
  region: addAllOption("all", toOptions(facets.region.names)),
  stratum: toOptions([...facets.stratum.names, ...config.stratifiedBy.map((name) => `by ${name}`)]),
  confidence: config.confidences.map((level) => [String(level), `${level}%`]),
  cells: toOptions(config.compared ? ["verdicts", "values"] : ["values"]),
};
const DEFAULTS = { ...mapValues(OPTIONS, (options) => options[0][0]), ...config.defaults };

function parseView(fragment) {
  const parameters = new URLSearchParams(fragment.slice(1));
  const view = { ...DEFAULTS };
  for (const [name, options] of Object.entries(OPTIONS)) {
    if (options.some(([value]) => value === parameters.get(name))) view[name] = parameters.get(name);
  }
  const labels = parameters.getAll("cell");
  const matchesLabels = (row) => CELL_FACETS.every((name, i) => facets[name].at(row) === labels[i]);
  return { ...view, row: labels.length ? (selectRows(view).find(matchesLabels) ?? null) : null };
}

function formatFragment(view) {
  const changed = Object.keys(OPTIONS).filter((name) => view[name] !== DEFAULTS[name]);
  const cell = view.row === null ? [] : CELL_FACETS.map((name) => ["cell", facets[name].at(view.row)]);
  return `#${new URLSearchParams([...changed.map((name) => [name, view[name]]), ...cell])}`;
}

// Return the stratification whose strata are shown side by side, or undefined.
const getStratification = (view) => config.stratifiedBy.find((name) => view.stratum === `by ${name}`);
const showsValues = (view) => view.cells === "values" || view.system === config.baseline;

function selectRows(view, rows = allRows) {
  const stratification = getStratification(view);
  const predicates = ["system", "variable", "region", ...(stratification ? [] : ["stratum"])]
    .filter((name) => view[name] !== "")
    .map((name) => (row) => facets[name].at(row) === view[name]);
  if (view.metric) predicates.push((row) => columns.metric.at(row) === view.metric);
  if (stratification) predicates.push((row) => [null, stratification].includes(columns.stratified_by.at(row)));
  // The baseline has no verdicts, so the view of all systems omits it.
  if (view.system === "" && !showsValues(view)) {
    predicates.push((row) => facets.system.at(row) !== config.baseline);
  }
  return rows.filter((row) => predicates.every((predicate) => predicate(row)));
}

// Group `rows` by their labels in the facets `names`, in display order.
function groupRows(rows, names) {
  const keyFacets = names.map((name) => facets[name]);
  const groups = new Map();
  for (const row of rows) {
    let key = 0;
    for (const { codes, names: labels } of keyFacets) key = key * labels.length + codes[row];
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(row);
  }
  return [...groups].sort(([a], [b]) => a - b).map(([, members]) => members);
}

// Return the rows that differ from `row` only in the facets `varying`.
function findRelatedRows(row, ...varying) {
  const fixed = CELL_FACETS.filter((name) => !varying.includes(name)).map((name) => facets[name].codes);
  return allRows.filter((other) => fixed.every((codes) => codes[other] === codes[row]));
}
