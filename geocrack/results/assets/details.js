// The cards of a crack, of an area and of bare ground.
const [widthUnit, lengthUnit] = data.scaled ? ["mm", "m"] : ["px", "px"];
const widths = columns[`width_mean_${widthUnit}`], lengths = columns[`length_${lengthUnit}`];
const lengthText = (length) => `${fixed(length, data.scaled && length < 1000 ? 2 : 0)} ${lengthUnit}`;
const widthText = (width) => `${fixed(width, width < 1 ? 2 : 1)} ${widthUnit}`;
const areaText = (area) => `${fixed(area, area < 10 ? 2 : 1)} m²`;
const textOf = (name, i) => data.texts[name][columns[name][i]];
const REVIEW_FIELDS = ["review", "type", "severity", "note", "reviewer", "reviewed"];
let stationsPromise;

async function widthChart(i) {
  const stations = await (stationsPromise ??= unpack(data.stations));
  const points = [];
  stations.crack.forEach((id, k) => {
    if (id === columns.crack_id[i] && Number.isFinite(stations.width[k] + stations.along[k])) {
      points.push([stations.along[k], stations.width[k]]);
    }
  });
  if (!points.length) return "";
  points.sort((a, b) => a[0] - b[0]);
  const widest = points.reduce((most, [, width]) => Math.max(most, width), widths[i] || 0) || 1;
  const [left, right, top, bottom] = [34, 256, 8, 68];
  const x = (along) => left + ((right - left) * along) / lengths[i];
  const y = (width) => bottom - ((bottom - top) * width) / widest;
  const label = (text, x, y, anchor) => element("text", { x, y, "text-anchor": anchor }, text);
  const profile = points.map(([along, width]) => `${x(along)},${y(width)}`).join("L");
  return element("figure", {},
    element("figcaption", {}, `Width (${widthUnit}), starting at the white dot`),
    element("svg", { class: "chart", viewBox: "0 0 260 86" },
      element("path", { class: "axis", d: `M${left},${top}V${bottom}H${right}` }),
      element("path", { class: "mean", d: `M${left},${y(widths[i] || 0)}H${right}` }),
      element("path", { class: "profile", d: `M${profile}h0` }),
      label(fixed(widest, widest < 1 ? 2 : 1), left - 4, top + 4, "end"),
      label("0", left - 4, bottom + 3, "end"),
      label(`${fixed(lengths[i], data.scaled ? 2 : 0)} ${lengthUnit}`, right, bottom + 14, "end")));
}

/** A list of the fields that have a value, from pairs of a name and a text. */
function fieldList(labels, pairs) {
  const known = pairs.filter(([, text]) => text && text !== "–");
  return element("dl", {}, ...known.map(([name, text]) => fact(labels[name], text)));
}

function measurements(i) {
  const width = widths[i] < 1 ? 2 : 1;
  const decimals = data.scaled
    ? { length_m: lengths[i] < 0.1 ? 3 : 2, width_mean_mm: width, width_max_mm: width, width_error_mm: 2 }
    : { length_px: 0, width_mean_px: width };
  const numbers = Object.entries({ ...decimals, orientation_deg: 0, confidence: 2 });
  return fieldList(data.labels, [
    ...numbers.map(([name, digits]) => [name, fixed(columns[name][i], digits)]),
    ...["sealed", "edited"].map((name) => [name, columns[name][i] && "yes"]),
    ["network_id", String(columns.network_id[i])],
    ...["source", ...REVIEW_FIELDS].map((name) => [name, textOf(name, i)]),
  ]);
}

async function crackDetails(i) {
  const reason = textOf("width_reason", i) || "the imagery cannot show it";
  const caution = isEstimate(i) ? `Unresolved: ${reason}. The width is only an estimate.`
    : columns.sealed[i] ? "The width is that of the sealant, not of the crack." : "";
  return element("div", { class: "crack" },
    element("h2", {}, `Crack ${columns.crack_id[i]}`),
    caution && element("p", { class: "notice" }, caution),
    measurements(i),
    await widthChart(i));
}

function areaDetails(row) {
  const area = data.areas.rows[row];
  return element("div", { class: "crack" },
    element("h2", {}, `Area ${area.area_id}: ${areaSymbol(row).label}`),
    fieldList(data.areas.labels, [
      ...["area_m2", "confidence"].map((name) => [name, fixed(area[name], 2)]),
      ...REVIEW_FIELDS.filter((name) => name !== "type").map((name) => [name, area[name]]),
    ]));
}

/** Answer a click on no line: with an area, or with how well the surface was seen there. */
function showGround(latLng) {
  const area = areaAt(latLng);
  if (area !== undefined) return openDetails(areaDetails(area), areas, areas.ringsOf(area));
  const [row] = coverage.rowsAt(latLng);
  if (!data.coverage.isPoor[row]) return closeDetails();
  const text = `Here a crack under ${widthText(data.coverage.smallestWidths[row])} wide would be missed.`;
  return openDetails(element("div", { class: "crack" }, element("h2", {}, "Poor coverage"), text));
}
