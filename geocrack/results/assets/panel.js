// What every map of lines has: a side panel, a card of details, and the whole view.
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

/** A row of a legend for polygons. `background` is in CSS. */
function swatchRow(label, background, amount = "") {
  const swatch = element("span", { class: "swatch" });
  swatch.style.background = background;
  return element("li", {}, swatch, element("span", {}, label), element("span", { class: "count" }, amount));
}

const latLngBoundsOf = ([left, top, right, bottom]) => L.latLngBounds(toLatLng(left, top), toLatLng(right, bottom));

function united(all, bounds) {
  return all.map((edge, k) => (k < 2 ? Math.min : Math.max)(edge, bounds[k]));
}

function fitAll() {
  let all = [Infinity, Infinity, -Infinity, -Infinity];
  for (const source of imageryLayer.sources) all = source.levels.at(-1).map((tile) => tile.bounds).reduce(united, all);
  for (const set of [lines, coverage]) for (let i = 0; i < set.length; i++) all = united(all, set.boundsOf(i));
  Object.assign(map.options, { minZoom: -40, maxZoom: Math.ceil(Math.log2(16 / unit)), zoomSnap: 0 });
  map.fitBounds(latLngBoundsOf(Number.isFinite(all[0]) ? all : [0, 0, 1000, 1000]), { padding: [16, 16], animate: false });
  map.options.minZoom = data.plane.mercator ? 2 : Math.floor(map.getZoom()) - 2;
  map.options.zoomSnap = 1; // only the whole view lies between levels, where tiles are resampled
}

// The selection is outlined at a distance, so that the crack itself stays in plain sight.
let selection = null;
const selectionReaches = ([left, top, right, bottom], margin) =>
  selection?.indices.some((i) => meets(selection.shapes.boundsOf(i), [left - margin, top - margin, right + margin, bottom + margin]));
const selectionLayer = canvasLayer({ zIndex: 6, reaches: selectionReaches }, (context, area, scale) => {
  const { shapes, indices } = selection, path = new Path2D();
  for (const i of indices) shapes.trace(path, i, area, scale);
  Object.assign(context, { lineCap: "round", lineJoin: "round" });
  for (const [lineWidth, strokeStyle] of [[26, "#1b1b1b"], [24, "#fff"], [21, "#1b1b1b"]]) {
    Object.assign(context, { lineWidth, strokeStyle }).stroke(path);
  }
  Object.assign(context, { lineWidth: 19, globalCompositeOperation: "destination-out" }).stroke(path);
  if (shapes !== lines) return;
  const start = [0, 1].map((axis) => (lines.xy[lines.starts[indices[0]] + axis] - area[axis]) * scale);
  const dot = new Path2D(`M${start}h0.01`);
  context.globalCompositeOperation = "source-over";
  for (const [lineWidth, strokeStyle] of [[10, "#1b1b1b"], [7, "#fff"]]) {
    Object.assign(context, { lineWidth, strokeStyle }).stroke(dot);
  }
});

// The card lies in a corner of the map or, on a phone, over the panel.
const card = element("section", { class: "card", hidden: "", "aria-live": "polite" });

/** Show `content` on the card, and outline some of `shapes`, which are Lines or Polygons. */
function openDetails(content, shapes = lines, indices = []) {
  const close = element("button", { class: "close", "aria-label": "Close" }, "×");
  close.onclick = closeDetails;
  card.replaceChildren(close, content);
  card.hidden = false;
  selection = indices.length ? { shapes, indices } : null;
  selectionLayer.redraw();
}

function closeDetails() {
  card.hidden = true;
  card.replaceChildren();
  selection = null;
  selectionLayer.redraw();
}

/** Leaflet's options that keep a place clear of the card. */
function clearOfCard() {
  const [view, box] = [map.getContainer(), card].map((node) => node.getBoundingClientRect());
  const covered = card.hidden || box.top >= view.bottom - 1 ? 0 : view.right - box.left;
  return { paddingTopLeft: [50, 30], paddingBottomRight: [covered + 30, 30], animate: false };
}

/** Bring the selection into view, at no more than four screen pixels for one of the imagery. */
function zoomToSelection() {
  const bounds = selection.indices.map((i) => [...selection.shapes.boundsOf(i)]).reduce(united);
  map.fitBounds(latLngBoundsOf(bounds), { ...clearOfCard(), maxZoom: Math.floor(Math.log2(4 / unit)) });
}

function addWholeViewButton() {
  const button = element("a", { href: "#", role: "button", id: "whole-view", title: "Whole view (Home)", "aria-label": "Whole view" },
    element("svg", { viewBox: "0 0 30 30" }, element("path", { d: "M8,13V8H13M17,8H22V13M22,17V22H17M13,22H8V17" })));
  L.DomEvent.disableClickPropagation(button).on(button, "click", (event) => (event.preventDefault(), fitAll()));
  map.zoomControl.getContainer().append(button);
}

/** Tie a checkbox, if the page has it, to some layers. */
function addSwitch(name, ...layers) {
  const box = byId(`show-${name}`);
  const apply = () => layers.forEach((layer) => (box?.checked === false ? layer.remove() : layer.addTo(map)));
  box?.addEventListener("change", apply);
  apply();
}

/** Show the map. `details` gives a line's card, and `onGround` takes a click on no line. */
function start(details, onGround = closeDetails) {
  document.body.append(card);
  map.on("click", async ({ latlng, originalEvent: { clientX, clientY } }) => {
    const i = map.hasLayer(cracksLayer) ? crackAt(latlng) : undefined;
    if (i === undefined) onGround(latlng);
    else openDetails(await details(i), lines, [i]);
    if (card.contains(document.elementFromPoint(clientX, clientY))) map.panInside(latlng, clearOfCard());
  });
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") closeDetails();
    if (event.key === "Home" && !event.target.matches("input, select, textarea")) fitAll();
  });
  map.on("zoomend", () => document.body.classList.toggle("between-levels", map.getZoom() % 1 !== 0));
  map.invalidateSize({ animate: false });
  fitAll();
  addWholeViewButton();
  addScaleBar(data.scaled);
  if (data.plane.mercator) offerBasemaps(byId("basemap"));
  else byId("basemap").parentNode.remove();

  byId("show-coverage").checked = !data.sources.length;
  addSwitch("imagery", imageryLayer);
  addSwitch("coverage", coverageLayer);
  addSwitch("poor-coverage", poorCoverageLayer);
  addSwitch("cracks", cracksLayer, selectionLayer);
  if (!data.sources.length) byId("show-imagery").parentNode.remove();
  document.body.classList.add("ready");
}
