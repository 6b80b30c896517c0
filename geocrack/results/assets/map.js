// A result's totals, legend and filter.
const lengthText = (length) => `${fixed(length, data.scaled && length < 1000 ? 2 : 0)} ${lengthUnit}`;

function showSummary() {
  const { totals } = summary;
  const facts = [
    ["Cracks", fixed(totals.cracks, 0)],
    ["Total length", lengthText(totals[`length_${lengthUnit}`])],
    ["Area surveyed", totals.area_m2 && `${fixed(totals.area_m2, totals.area_m2 < 10 ? 2 : 1)} m²`],
    ["Pixel size", data.scaled ? `${rounded(summary.pixel_mm)} mm` : "unknown"],
    ["Smallest measurable width", summary.smallest_width_mm && `${rounded(summary.smallest_width_mm)} mm`],
  ];
  showFacts(facts);
}

function showLegend() {
  const counts = data.symbols.map(() => 0);
  let estimates = 0;
  for (let i = 0; i < lines.length; i++) {
    counts[columns.symbol[i]]++;
    estimates += isEstimate(i);
  }
  const rows = data.symbols
    .map((symbol, index) => legendRow(symbol, counts[index]))
    .filter((_, index) => index < data.widthClasses || counts[index]);
  const dashed = {
    label: "Of these, unresolved", colour: "#fff", casing: "#1b1b1b", weight: 2, dash: data.unresolvedDash,
  };
  rows.splice(data.widthClasses, 0, legendRow(dashed, estimates));
  byId("legend").append(...rows);
}

function applyFilter() {
  const range = (name, values) => {
    // The columns are single precision, so the limits must be too.
    const [low, high] = ["min", "max"].map((end) => Math.fround(byId(`${name}-${end}`).valueAsNumber));
    return (i) => (Number.isNaN(low) || values[i] >= low) && (Number.isNaN(high) || values[i] <= high);
  };
  const hasWidth = range("width", widths), hasLength = range("length", lengths);
  let count = 0, length = 0;
  for (let i = 0; i < lines.length; i++) {
    shown[i] = hasWidth(i) && hasLength(i);
    count += shown[i];
    if (shown[i]) length += lengths[i] || 0;
  }
  byId("showing").textContent = lines.length
    ? `Showing ${fixed(count, 0)} of ${fixed(lines.length, 0)}: ${lengthText(length)}`
    : "No cracks were found.";
  map.closePopup();
  cracksLayer.redraw();
}

showSummary();
showLegend();
byId("width-unit").textContent = widthUnit;
byId("length-unit").textContent = lengthUnit;
byId("filter").addEventListener("input", applyFilter);
applyFilter();

start(crackDetails);
