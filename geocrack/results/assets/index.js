// The table of a batch, and its geotagged pictures as points.
const { rows } = data;
const nameOf = (row) => (row.url ? element("a", { href: `${row.url}map.html` }, row.name) : row.name);
const has = (key) => rows.some((row) => row[key] !== null);
const hasUnscaled = rows.some((row) => row.error === null && row.pixel_mm === null);
// Key, heading, decimals, and whether a phone leaves it out.
const NUMBERS = [
  ["cracks", "Cracks", 0],
  ["length_m", "Length (m)", 2],
  hasUnscaled && ["length_px", "Length (px)", 0, has("length_m")],
  ["widest_mm", "Widest (mm)", 1],
  hasUnscaled && ["widest_px", "Widest (px)", 1, has("length_m")],
  ["area_m2", "Area (m²)", 1, true],
  ["pixel_mm", "Pixel (mm)", 2, true],
].filter((column) => column && has(column[0]));
const isEstimate = (row, key) => key.startsWith("widest") && row[key] !== null && !row.widest_resolved;
const classOf = (isMinor) => (isMinor ? "number minor" : "number");

function notesOf({ error, notices }) {
  if (error !== null) return element("div", { class: "notes" }, `Failed: ${error}`);
  const heading = element("summary", {}, notices.length === 1 ? "1 notice" : `${notices.length} notices`);
  return notices.length ? element("details", { class: "notes" }, heading, notices.join(" ")) : "";
}

function thumbnailOf(row) {
  if (!row.url) return "";
  const image = element("img", { loading: "lazy", src: `${row.url}thumbnail.jpg`, alt: "" });
  return element("a", { href: `${row.url}map.html`, tabindex: -1, "aria-hidden": true }, image);
}

for (const row of rows) {
  row.node = element("tr", { class: row.status },
    element("td", {}, element("div", { class: "picture" }, thumbnailOf(row), element("div", {}, nameOf(row), notesOf(row)))),
    ...NUMBERS.map(([key, , decimals, isMinor]) => element("td", { class: classOf(isMinor) }, isEstimate(row, key) ? "about " : "", fixed(row[key], decimals))));
}

// The order is kept for the tab, so that it survives a visit to a map. "-cracks" is descending.
const remembered = {
  get: () => window.name.match(/^order:(.*)/)?.[1] ?? "",
  set: (order) => (window.name = `order:${order}`),
};
const collator = new Intl.Collator(undefined, { numeric: true });

function showRows(order) {
  const key = order.replace("-", ""), direction = order.startsWith("-") ? -1 : 1;
  const compare = key === "name" ? collator.compare : (a, b) => (a ?? -1) - (b ?? -1);
  const failedFirst = (a, b) => (b.error !== null) - (a.error !== null);
  const ordered = [...rows].sort(key ? (a, b) => direction * compare(a[key], b[key]) : failedFirst);
  for (const row of ordered) byId("rows").append(row.node);
  for (const heading of byId("head").children) {
    heading.setAttribute("aria-sort", heading.id !== key ? "none" : direction < 0 ? "descending" : "ascending");
  }
}

for (const [key, label, , isMinor] of [["name", "Picture"], ...NUMBERS]) {
  const button = element("button", { title: "Sort" }, label);
  const [first, second] = key === "name" ? [key, `-${key}`] : [`-${key}`, key];
  button.onclick = () => {
    remembered.set(remembered.get() === first ? second : first);
    showRows(remembered.get());
  };
  byId("head").append(element("th", { id: key, class: key === "name" ? "" : classOf(isMinor) }, button));
}

const failed = rows.filter((row) => row.status === "failed");
byId("heading").textContent = `${fixed(rows.length, 0)} picture${rows.length === 1 ? "" : "s"}` +
  (failed.length ? `, of which ${fixed(failed.length, 0)} failed` : "");
showRows(remembered.get());

const placed = rows.filter((row) => row.latitude !== null && row.longitude !== null);
if (placed.length) {
  map.invalidateSize({ animate: false });
  const kinds = { "Cracks found": "#9c179e", "None found": "#ffffff", Failed: "#e69f00" };
  const points = L.featureGroup(placed.map((row) => {
    const kind = row.status === "failed" ? "Failed" : row.cracks ? "Cracks found" : "None found";
    const style = { radius: 6, color: "#1b1b1b", weight: 1, fillColor: kinds[kind], fillOpacity: 1 };
    return L.circleMarker([row.latitude, row.longitude], style).bindPopup(() => element("div", {},
      element("h2", {}, nameOf(row)), row.error ?? `Cracks: ${fixed(row.cracks, 0)}`));
  }));
  const key = element("div", { class: "key" }, ...Object.entries(kinds).map(
    ([kind, colour]) => element("div", {}, element("i", { style: `background:${colour}` }), kind)));
  Object.assign(L.control({ position: "topright" }), { onAdd: () => key }).addTo(map);
  map.options.maxZoom = 23;
  map.fitBounds(points.getBounds(), { padding: [40, 40], maxZoom: 21, animate: false });
  points.addTo(map);
  addScaleBar(true);
  offerBasemaps(byId("basemap"));
} else {
  map.getContainer().hidden = true;
  byId("basemap").parentNode.remove();
}
document.body.classList.add("ready");
