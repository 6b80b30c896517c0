// The table of a batch, and its geotagged pictures as points.
const { rows } = data;
const nameOf = (row) => (row.link ? element("a", { href: row.link }, row.name) : row.name);
const NUMBERS = [
  ["cracks", "Cracks", 0],
  ["length_m", "Length (m)", 2],
  ["length_px", "Length (px)", 0],
  ["area_m2", "Area (m²)", 1],
  ["pixel_mm", "Pixel (mm)", 2],
].filter(([key]) => rows.some((row) => row[key] !== null));

for (const row of rows) {
  row.notes = row.error === null ? row.notices.join(" ") : `Failed: ${row.error}`;
  row.node = element("tr", { class: row.status },
    element("td", {}, nameOf(row)),
    ...NUMBERS.map(([key, , decimals]) => element("td", { class: "number" }, fixed(row[key], decimals))),
    element("td", { class: "notes" }, row.notes));
}

function showRows(ordered) {
  const fragment = document.createDocumentFragment();
  for (const row of ordered) fragment.append(row.node);
  byId("rows").append(fragment);
}

const collator = new Intl.Collator(undefined, { numeric: true });
for (const [key, label, decimals] of [["name", "Picture"], ...NUMBERS, ["notes", "Notes"]]) {
  const isNumber = decimals !== undefined;
  const button = element("button", { title: "Sort" }, label);
  let direction = isNumber ? 1 : -1;
  button.onclick = () => {
    direction = -direction;
    const compare = isNumber ? (a, b) => (a ?? -1) - (b ?? -1) : collator.compare;
    showRows([...rows].sort((a, b) => direction * compare(a[key], b[key])));
  };
  byId("head").append(element("th", isNumber ? { class: "number" } : {}, button));
}

const failed = rows.filter((row) => row.status === "failed");
byId("heading").textContent = `${fixed(rows.length, 0)} picture${rows.length === 1 ? "" : "s"}` +
  (failed.length ? `, of which ${fixed(failed.length, 0)} failed` : "");
showRows([...failed, ...rows.filter((row) => row.status !== "failed")]);

const placed = rows.filter((row) => row.latitude !== null && row.longitude !== null);
if (placed.length) {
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
