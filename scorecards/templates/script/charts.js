// Build the SVG charts of the detail panel.

const CHART = { width: 364, left: 46, right: 10, top: 8, bottom: 22 };
const MINUTES_PER_DAY = 1440; // times are minutes since 1970

const formatTime = (minutes) => new Date(minutes * 60_000).toISOString().slice(0, 16).replace("T", " ");

function computeTicks(low, high) {
  const approximateStep = (high - low) / 4;
  const power = 10 ** Math.floor(Math.log10(approximateStep));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= 0.8 * approximateStep);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) =>
    Number(((first + i) * step).toPrecision(10)),
  );
}

function formatTick(value) {
  const isPlain = value === 0 || (Math.abs(value) >= 1e-3 && Math.abs(value) < 1e6);
  return (isPlain ? String(value) : value.toExponential().replace("e+", "e")).replaceAll("-", "−");
}

function computeExtent(values, padding) {
  const finiteValues = values.filter(Number.isFinite);
  const [low, high] = [
    finiteValues.reduce((a, b) => Math.min(a, b), finiteValues[0] ?? 0),
    finiteValues.reduce((a, b) => Math.max(a, b), finiteValues[0] ?? 0),
  ];
  const margin = high > low ? (high - low) * padding : Math.abs(low) * 0.05 || 1;
  return [low - margin, high + margin];
}

// Build axes that span `xs` and `ys`. `draw` receives the two scale functions and returns the marks.
function buildChart({ title, height, xs, ys, xTicks }, draw) {
  const { width, left, right, top, bottom } = CHART;
  const [[x0, x1], [y0, y1]] = [computeExtent(xs, 0.04), computeExtent(ys, 0.08)];
  const x = (value) => left + ((value - x0) / (x1 - x0)) * (width - left - right);
  const y = (value) => height - bottom - ((value - y0) / (y1 - y0)) * (height - top - bottom);
  const gridLines = computeTicks(y0, y1).map((tick) => [
    svg("line", {
      x1: left,
      x2: width - right,
      y1: y(tick),
      y2: y(tick),
      stroke: tick ? "var(--grid)" : "var(--muted)",
      "stroke-width": 0.7,
    }),
    svg("text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, formatTick(tick)),
  ]);
  const labels = xTicks.map(([value, text, anchor = "middle"]) =>
    svg("text", { x: x(value), y: height - 6, "text-anchor": anchor }, text),
  );
  const frame = { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title };
  return [html("h4", {}, title), svg("svg", frame, gridLines, labels, draw(x, y).flat(2))];
}

// Format an SVG path through [x, y] points, with a gap where y is null.
function formatPath(points) {
  const commands = points.map(([x, y], i) =>
    y === null ? "" : `${i && points[i - 1][1] !== null ? "L" : "M"}${x},${y}`,
  );
  return commands.join("");
}

// Plot three columns of the table against lead time. Each curve is {rows, colour, dashed, showsInterval}.
function buildLeadChart(title, height, curves, [estimate, lower, upper], selectedRow, extraYs = []) {
  const getLead = (row) => Number(facets.lead.at(row));
  const getFinite = (name, row) => (Number.isFinite(columns[name].at(row)) ? columns[name].at(row) : null);
  const xs = [...new Set(curves.flatMap(({ rows }) => rows.map(getLead)))].sort((a, b) => a - b);
  const values = curves.flatMap(({ rows }) => rows.map((row) => getFinite(estimate, row)));
  const bounds = curves
    .filter(({ showsInterval }) => showsInterval)
    .flatMap(({ rows }) => rows.flatMap((row) => [getFinite(lower, row), getFinite(upper, row)]));
  const ys = [...values, ...bounds];
  const tickStep = [1, 2, 4, 8].find((n) => xs.length / n <= 10) ?? Math.ceil(xs.length / 8);
  const xTicks = xs
    .filter((_, i) => i % tickStep === (xs[0] ? tickStep - 1 : 0))
    .map((lead) => [lead, formatTick(lead)]);
  return buildChart({ title, height, xs, ys: [...ys, ...extraYs], xTicks }, (x, y) => {
    const makePointGetter = (name) => (row) => [
      x(getLead(row)),
      getFinite(name, row) === null ? null : y(getFinite(name, row)),
    ];
    const cursorX = x(getLead(selectedRow));
    const cursor = svg("line", {
      x1: cursorX,
      x2: cursorX,
      y1: CHART.top,
      y2: height - CHART.bottom,
      stroke: "var(--border)",
    });
    const marks = curves.map(({ rows, colour, dashed, showsInterval }) => {
      const rowsWithInterval = showsInterval
        ? rows.filter((row) => getFinite(lower, row) !== null && getFinite(upper, row) !== null)
        : [];
      const band = rowsWithInterval.map((row) => {
        // The band is interrupted at a lead time without an interval. An isolated interval is a bar.
        const next = rows[rows.indexOf(row) + 1];
        const edge = [makePointGetter(lower)(row), makePointGetter(upper)(row)];
        if (rowsWithInterval.includes(next)) return `${formatPath([...edge, makePointGetter(upper)(next), makePointGetter(lower)(next)])}Z`;
        if (rowsWithInterval.includes(rows[rows.indexOf(row) - 1])) return "";
        return `M${edge[0][0] - 4},${edge[0][1]}h8V${edge[1][1]}h-8Z`;
      });
      const dots = rows
        .filter((row) => getFinite(estimate, row) !== null && (rows.length <= 15 || row === selectedRow))
        .map((row) => {
          const [cx, cy] = makePointGetter(estimate)(row);
          return svg("circle", { cx, cy, r: row === selectedRow ? 4 : 2, fill: colour });
        });
      const line = {
        d: formatPath(rows.map(makePointGetter(estimate))),
        fill: "none",
        stroke: colour,
        "stroke-width": showsInterval ? 1.8 : 1,
      };
      return [
        svg("path", { d: band.join(""), fill: colour, opacity: 0.16 }),
        svg("path", { ...line, "stroke-dasharray": dashed ? "5 3" : "none" }),
        dots,
      ];
    });
    return [cursor, marks];
  });
}

// Plot the gains by initial time with their running mean, and number the worst cases.
function buildHistoryChart(title, { times, gains, worst }) {
  const halfWindow = Math.floor(times.length / 14);
  const runningMean = gains.map((_, i) => {
    const windowGains = gains.slice(Math.max(0, i - halfWindow), i + halfWindow + 1).filter((gain) => gain !== null);
    return gains[i] === null ? null : windowGains.reduce((a, b) => a + b) / windowGains.length;
  });
  const [first, last] = [times[0], times.at(-1)];
  const formatLabel = (time) => formatTime(time).slice(0, last - first > 5 * MINUTES_PER_DAY ? 10 : 16);
  const xTicks = [
    [first, formatLabel(first), "start"],
    [last, formatLabel(last), "end"],
  ];
  const [xs, ys] = [
    [...times, ...worst.map(({ time }) => time)],
    [0, ...gains, ...worst.map(({ gain }) => gain)],
  ];
  return buildChart({ title, height: 140, xs, ys, xTicks }, (x, y) => {
    const buildStems = (colour, sign) =>
      svg("path", {
        d: gains.map((gain, i) => (gain * sign > 0 ? `M${x(times[i])},${y(0)}V${y(gain)}` : "")).join(""),
        stroke: colour,
        opacity: 0.6,
        "stroke-width": Math.min(8, Math.max(0.6, 210 / times.length)),
      });
    const mean = formatPath(runningMean.map((gain, i) => [x(times[i]), gain === null ? null : y(gain)]));
    const rings = worst.map(({ time, gain }, i) => [
      svg("circle", { cx: x(time), cy: y(gain), r: 6.5, fill: "var(--background)", stroke: "var(--text)" }),
      svg(
        "text",
        { x: x(time), y: y(gain) + 3.3, "text-anchor": "middle", style: "fill: var(--text); font-size: 9px" },
        i + 1,
      ),
    ]);
    const line =
      halfWindow > 0 && svg("path", { d: mean, fill: "none", stroke: "var(--text)", "stroke-width": 1.4 });
    return [buildStems("var(--better)", 1), buildStems("var(--worse)", -1), line, rings.reverse()];
  });
}
