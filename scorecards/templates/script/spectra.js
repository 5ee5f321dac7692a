// Plot the spectra of the truth and of each system at the lead time of a cell.

const spectra = config.spectra.map(({ axis, ...arrays }) => ({ axis, ...mapValues(arrays, readArray) }));

function buildSpectrumSection(row) {
  const group = spectra.find(({ rows }) => rows.includes(row));
  if (!group) return [];
  const { axis, rows, scales, power, truthPower } = group;
  const getSpectrum = (values, member) => {
    const start = rows.indexOf(member) * scales.length;
    return Array.from(values.subarray(start, start + scales.length));
  };
  const curves = [{ name: "truth", colour: "var(--text)", width: 1.8, values: getSpectrum(truthPower, row) }];
  for (const member of findRelatedRows(row, "system").filter((other) => rows.includes(other))) {
    const [name, colour] = [facets.system.at(member), getSystemColour(member)];
    const width = member === row ? 1.8 : 1;
    curves.push({ name, colour, width, dashed: name === config.baseline, values: getSpectrum(power, member) });
  }

  // Large scales are on the left, whether they are wavelengths or wavenumbers.
  const toPosition = (scale) => (axis.startsWith("wavelength") ? -1 : 1) * Math.log10(scale);
  const xs = Array.from(scales, toPosition);
  const decades = Array.from({ length: 9 }, (_, i) => 10 ** (i - 3));
  const candidates = decades.flatMap((decade) => [decade, Number((3 * decade).toPrecision(1))]);
  const ticks = candidates.filter((scale) => scale >= scales[0] && scale <= scales.at(-1));
  const xTicks = ticks.map((scale) => [toPosition(scale), formatTick(scale)]);
  const ys = curves.flatMap(({ values }) => values);
  const drawLines = (x, y) =>
    curves.map(({ colour, width, dashed, values }) => {
      const d = formatPath(values.map((value, i) => [x(xs[i]), Number.isFinite(value) ? y(value) : null]));
      const stroke = { stroke: colour, "stroke-width": width, "stroke-dasharray": dashed ? "5 3" : "none" };
      return svg("path", { class: "spectrum", d, fill: "none", ...stroke });
    });
  return [buildChart({ title: `Power in dB by ${axis}`, height: 190, xs, ys, xTicks }, drawLines), buildLegend(curves)];
}
