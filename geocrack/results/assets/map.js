// A result's totals, legend and filter.
function showSummary() {
  const { totals } = summary, widest = totals[`widest_${widthUnit}`];
  const toWidest = widest && element("button", { class: "link", id: "widest" }, totals.widest_resolved ? "" : "about ", widthText(widest));
  if (toWidest) toWidest.onclick = () => goToCrack([...shown.keys()].reduce((a, b) => (ORDERS.widest(a, b) <= 0 ? a : b)));
  showFacts([
    ["Cracks", fixed(totals.cracks, 0)],
    ["Total length", lengthText(totals[`length_${lengthUnit}`])],
    ["Widest crack", toWidest],
    ["Reviewed, by length", totals.cracks && `${Math.floor(100 * totals.reviewed_share + 1e-6)}%`],
    ...[["missed", "Missed"], ["false", "False"]].map(([key, label]) => {
      const { estimate, low, high } = summary.spot_check?.[key] ?? {};
      const percent = (share) => fixed(100 * share, 0);
      return [`${label}, by spot check`, Number.isFinite(estimate) && `${percent(estimate)}% (${percent(low)}–${percent(high)})`];
    }),
    ["Area surveyed", totals.area_m2 && areaText(totals.area_m2)],
    ["Pixel size", data.scaled ? `${rounded(summary.pixel_mm)} mm` : "unknown"],
    ["Smallest measurable width", summary.smallest_width_mm && `${rounded(summary.smallest_width_mm)} mm`],
  ]);
}

function showLegend() {
  const counts = data.symbols.map(() => 0), isUsed = new Set(columns.symbol);
  let estimates = 0;
  for (let i = 0; i < lines.length; i++) {
    counts[columns.symbol[i]] += shown[i];
    estimates += shown[i] && isEstimate(i);
  }
  const rows = data.symbols
    .map((symbol, index) => legendRow(symbol, counts[index]))
    .filter((_, index) => index < data.widthClasses || isUsed.has(index));
  const dashed = {
    label: "Of these, unresolved", colour: "#fff", casing: "#1b1b1b", weight: 2, dash: data.unresolvedDash,
  };
  rows.splice(data.widthClasses, 0, legendRow(dashed, estimates));
  byId("legend").replaceChildren(...rows);
}

function showGroundLegend() {
  const rows = Object.entries(data.areas.symbols).map(([type, { label, colour }]) => {
    const total = data.areas.rows.reduce((sum, area) => sum + (area.type === type ? area.area_m2 : 0), 0);
    return swatchRow(label, `${colour}70`, total ? areaText(total) : "");
  });
  const hatched = (label, pattern) => swatchRow(label, `url(${pattern.toDataURL()}) #999`);
  if (data.coverage.isPoor.includes(true)) rows.push(hatched(data.coverage.poorSymbol.label, POORLY_SURVEYED));
  if (data.sources.length) rows.push(hatched("Not surveyed", UNSURVEYED));
  byId("ground-legend").append(...rows);
}

/** The number in a box of the filter, with a decimal point or comma. NaN stands for no limit. */
function limitIn(input) {
  const text = input.value.trim().replace(",", ".");
  const limit = text ? Number(text) : NaN;
  input.setAttribute("aria-invalid", Boolean(text) && Number.isNaN(limit));
  return Math.fround(limit); // the columns are single precision, so the limits must be too
}

function applyFilter() {
  const range = (name, valueOf) => {
    const [low, high] = ["min", "max"].map((end) => limitIn(byId(`${name}-${end}`)));
    return (i) => (Number.isNaN(low) || valueOf(i) >= low) && (Number.isNaN(high) || valueOf(i) <= high);
  };
  const hasWidth = range("width", (i) => (columns.sealed[i] ? NaN : widths[i]));
  const hasLength = range("length", (i) => lengths[i]);
  let count = 0, length = 0;
  for (let i = 0; i < lines.length; i++) {
    shown[i] = hasWidth(i) && hasLength(i);
    count += shown[i];
    if (shown[i]) length += lengths[i] || 0;
  }
  byId("showing").textContent = byId("filter").querySelector("[aria-invalid=true]") ? "Type a number, such as 0.5"
    : lines.length ? `Showing ${fixed(count, 0)} of ${fixed(lines.length, 0)}: ${lengthText(length)}`
    : "No cracks were found.";
  showLegend();
  showList();
  closeDetails();
  cracksLayer.redraw();
}

byId("to-index").hidden = !data.inBatch;
byId("width-unit").textContent = widthUnit;
byId("length-unit").textContent = lengthUnit;
byId("filter").addEventListener("input", applyFilter);
showSummary();
showGroundLegend();
startList();
applyFilter();
start(crackDetails, showGround);
addSwitch("areas", areasLayer);
if (!data.areas.rows.length) byId("show-areas").parentNode.remove();
