// One crack's measurements, and its width from end to end.
const [widthUnit, lengthUnit] = data.scaled ? ["mm", "m"] : ["px", "px"];
const widths = columns[`width_mean_${widthUnit}`], lengths = columns[`length_${lengthUnit}`];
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

function measurements(i) {
  const width = widths[i] < 1 ? 2 : 1;
  const decimals = data.scaled
    ? { length_m: lengths[i] < 0.1 ? 3 : 2, width_mean_mm: width, width_max_mm: width, width_error_mm: 2 }
    : { length_px: 0, width_mean_px: width };
  const numbers = Object.entries({ ...decimals, orientation_deg: 0, confidence: 2 });
  const rows = [
    ...numbers.map(([name, digits]) => [name, fixed(columns[name][i], digits)]),
    ...["width_resolved", "sealed"].map((name) => [name, columns[name][i] ? "yes" : "no"]),
    ["network_id", String(columns.network_id[i])],
    ...Object.entries(data.texts).map(([name, values]) => [name, values[columns[name][i]]]),
  ];
  return element("dl", {}, ...rows.map(([name, value]) => fact(data.labels[name], value)));
}

async function crackDetails(i) {
  const caution = "This width is an estimate: the picture does not resolve it.";
  return element("div", { class: "crack" },
    element("h2", {}, `Crack ${columns.crack_id[i]}`),
    isEstimate(i) ? element("p", { class: "notice" }, caution) : "",
    measurements(i),
    await widthChart(i));
}
