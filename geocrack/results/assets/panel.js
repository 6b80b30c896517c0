// What every map of lines has: a side panel, pop-ups and a first view.
const { summary } = data;
const fact = (label, value) => element("div", {}, element("dt", {}, label), element("dd", {}, value));

function showFacts(facts) {
  byId("name").textContent = summary.name;
  byId("facts").append(...facts.filter(([, value]) => value).map((pair) => fact(...pair)));
  byId("notices").append(...summary.notices.map((text) => element("p", { class: "notice" }, text)));
}

function legendRow({ label, colour, casing, weight, dash }, count, amount = fixed(count, 0)) {
  const stroke = (stroke, width) => element("path", {
    d: "M1,6H33", stroke, "stroke-width": width, "stroke-dasharray": dash.join(" "),
  });
  return element("li", count ? {} : { class: "absent" },
    element("svg", { width: 34, height: 12 }, stroke(casing, weight + 1.5), stroke(colour, weight)),
    element("span", {}, label),
    element("span", { class: "count" }, amount));
}

function fitAll() {
  const all = [Infinity, Infinity, -Infinity, -Infinity];
  const include = (bounds) => bounds.forEach((edge, k) => {
    all[k] = k < 2 ? Math.min(all[k], edge) : Math.max(all[k], edge);
  });
  for (const source of data.sources) source.levels.at(-1)?.forEach((tile) => include(tile.bounds));
  for (const set of [lines, rings]) for (let i = 0; i < set.length; i++) include(set.boundsOf(i));
  const [left, top, right, bottom] = Number.isFinite(all[0]) ? all : [0, 0, 1000, 1000];
  const bounds = L.latLngBounds(toLatLng(left, top), toLatLng(right, bottom));
  Object.assign(map.options, { minZoom: -40, maxZoom: Math.ceil(Math.log2(16 / unit)), zoomSnap: 0 });
  map.fitBounds(bounds, { padding: [16, 16], animate: false });
  map.options.minZoom = data.plane.mercator ? 2 : Math.floor(map.getZoom()) - 2;
  // Only this first view lies between whole levels, where tiles are resampled.
  map.options.zoomSnap = 1;
  const mark = () => document.body.classList.toggle("between-levels", map.getZoom() % 1 !== 0);
  map.on("zoomend", mark);
  mark();
}

function openPopup(i, latLng, content) {
  const points = lines.latLngs(i);
  const highlight = L.layerGroup([
    L.polyline(points, { color: "#00e5ff", weight: 10, opacity: 0.4, interactive: false }),
    L.circleMarker(points[0], {
      radius: 5, color: "#1b1b1b", weight: 1.5, fillColor: "#fff", fillOpacity: 1, interactive: false,
    }),
  ]).addTo(map);
  L.popup({ minWidth: 260, maxWidth: 260, autoPanPaddingTopLeft: [50, 5] }) // clear of the zoom buttons
    .setLatLng(latLng).setContent(content).on("remove", () => highlight.remove()).openOn(map);
}

/** Show the map. `details` gives the pop-up's content for a line. */
function start(details) {
  map.on("click", async ({ latlng }) => {
    const i = crackAt(latlng);
    if (i !== undefined) openPopup(i, latlng, await details(i));
  });
  map.invalidateSize({ animate: false });
  fitAll();
  addScaleBar(data.scaled);
  if (data.plane.mercator) offerBasemaps(byId("basemap"));
  else byId("basemap").parentNode.remove();

  byId("show-coverage").checked = !data.sources.length;
  for (const [name, layer] of Object.entries({ imagery: imageryLayer, coverage: coverageLayer, cracks: cracksLayer })) {
    const box = byId(`show-${name}`);
    box.onchange = () => (box.checked ? layer.addTo(map) : layer.remove());
    box.onchange();
  }
  if (!data.sources.length) byId("show-imagery").parentNode.remove();
  document.body.classList.add("ready");
}
