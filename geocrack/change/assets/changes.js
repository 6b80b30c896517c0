// A comparison's legend, its areas, each row's change, and the list that steps through them.
const { alignment, totals } = summary;
const metres = (length) => `${fixed(length, Math.abs(length) < 1000 ? 2 : 0)} m`;
const signed = (value, decimals) => (value > 0 ? "+" : "") + fixed(value, decimals);
const percent = (share) => share !== null && `${fixed(100 * share, 0)}%`;
const symbolOf = (kind) => data.symbols[data.kinds.indexOf(kind)];
const cardOf = (title, rows) => element("div", { class: "crack" }, element("h2", {}, title), element("dl", {}, ...rows));

const FIELD_TEXTS = {
  old_crack_id: String,
  new_crack_id: String,
  length_m: (length) => fixed(length, 2),
  length_change_m: (change) => signed(change, 2),
  growth_m_per_year: (rate) => rate && signed(rate, 2),
  widened_m: (length) => length && fixed(length, 2),
  width_mm: (width) => fixed(width, 1),
  width_change_mm: (change) => signed(change, 1),
  width_error_mm: (error) => fixed(error, 1),
  widening_mm_per_year: (rate) => signed(rate, 1),
  sealed: (isSealed) => isSealed && "yes",
};

/** A stretch shares the card of the crack that it is part of. */
function changeDetails(line) {
  const i = line < data.rows ? line : data.parents[line - data.rows];
  const rows = Object.entries(FIELD_TEXTS)
    .filter(([name, text]) => !Number.isNaN(columns[name][i]) && text(columns[name][i]))
    .map(([name, text]) => fact(data.labels[name], text(columns[name][i])));
  return cardOf(symbolOf(data.texts.change[columns.change[i]]).label, rows);
}

const areas = await Polygons.of(data.areas);
const areaTitle = ({ change, type }) => `${symbolOf(change).label}: ${type.replaceAll("_", " ")}`;
const areasLayer = canvasLayer({ zIndex: 4 }, (context, area, scale) => {
  for (const [row, path] of areas.paths(area, scale)) {
    const { colour } = symbolOf(data.areas.rows[row].change);
    Object.assign(context, { fillStyle: `${colour}28`, strokeStyle: colour, lineWidth: 2, lineJoin: "round" });
    context.fill(path, "evenodd");
    context.stroke(path);
  }
});

function openArea(row) {
  const { change, type, ...others } = data.areas.rows[row];
  const rows = Object.entries(others).filter(([, value]) => value !== null)
    .map(([name, value]) => fact(data.areas.labels[name], name === "area_m2" ? fixed(value, 2) : String(value)));
  openDetails(cardOf(areaTitle({ change, type }), rows), areas, areas.ringsOf(row));
}

function openAreaAt(latLng) {
  const [row] = map.hasLayer(areasLayer) ? areas.rowsAt(latLng) : [];
  row === undefined ? closeDetails() : openArea(row);
}

// The changes in the report's order and by its numbers: areas, and then cracks, the largest first.
const steps = [
  ...data.rankedAreas.map((row) => ({
    texts: () => [areaTitle(data.areas.rows[row]), `${fixed(data.areas.rows[row].area_m2, 2)} m²`],
    open: () => openArea(row),
  })),
  ...data.rankedLines.map((i) => ({
    texts: () => [data.symbols[columns.symbol[i]].label, metres(columns.length_m[i])],
    open: () => openDetails(changeDetails(i), lines, [i]),
  })),
];
const list = byId("list");
let current = -1;

function listUpTo(count) {
  for (let k = list.children.length; k < Math.min(count, steps.length); k++) {
    const [title, size] = steps[k].texts();
    const button = element("button", {}, element("span", {}, `${k + 1}. ${title}`), element("span", {}, size));
    button.onclick = () => goTo(k);
    list.append(element("li", {}, button));
  }
}

/** Show a change, with the divider through its middle. */
function goTo(k) {
  if (!steps[k]) return;
  listUpTo(k + 50);
  list.children[current]?.firstChild.removeAttribute("aria-current");
  const button = list.children[(current = k)].firstChild;
  button.setAttribute("aria-current", "true");
  button.focus();
  steps[k].open();
  zoomToSelection();
  const middle = latLngBoundsOf(selection.shapes.boundsOf(selection.indices[0])).getCenter();
  placeDivider(map.latLngToContainerPoint(middle).x / map.getSize().x);
}

function startList() {
  byId("list-title").textContent = steps.length === 1 ? "1 change" : `${steps.length ? fixed(steps.length, 0) : "No"} changes`;
  byId("previous").hidden = byId("next").hidden = !steps.length;
  byId("previous").onclick = () => goTo(current - 1);
  byId("next").onclick = () => goTo(current + 1);
  list.onscroll = () => list.scrollTop + 2 * list.clientHeight > list.scrollHeight && listUpTo(list.children.length + 50);
  listUpTo(50);
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select")) return;
    const keys = { n: 1, p: -1, ...(list.contains(event.target) && { arrowdown: 1, arrowup: -1 }) };
    const step = keys[event.key.toLowerCase()];
    if (!step) return;
    event.preventDefault();
    goTo(current + step);
  });
  for (const [name, opacity] of [["keydown", 0], ["keyup", 1]]) {
    addEventListener(name, ({ key }) => key.toLowerCase() === "h" && [cracksLayer, areasLayer].forEach((layer) => layer.setOpacity(opacity)));
  }
}

data.kinds.forEach((kind, index) => {
  const length = totals[`${kind}_m`];
  const row = legendRow(data.symbols[index], length, metres(length));
  const box = element("input", { type: "checkbox", checked: "", "aria-label": data.symbols[index].label });
  box.onchange = () => {
    columns.symbol.forEach((symbol, i) => symbol === index && (shown[i] = box.checked));
    closeDetails();
    cracksLayer.redraw();
  };
  row.prepend(box);
  byId("legend").append(row);
});

showFacts([
  ["Old imagery", dateText(data.dates[0])],
  ["New imagery", dateText(data.dates[1])],
  ["Net growth", metres(totals.length_change_m)],
  ["Net growth a year", summary.per_year && metres(summary.per_year.length_change_m)],
  ["Areas new or extended", data.areas.rows.length && `${fixed(totals.new_area_m2, 2)} m²`],
  ["Old cracks matched", percent(alignment.matched_share_old)],
  ["New cracks matched", percent(alignment.matched_share_new)],
  ["Offset", metres(Math.hypot(...alignment.offset_m))],
  ["Residual", alignment.residual_mm !== null && `${fixed(alignment.residual_mm, 1)} mm`],
]);
if (!data.areas.rows.length) byId("show-areas").parentNode.remove();
startList();
start(changeDetails, openAreaAt);
addSwitch("areas", areasLayer);
startSwipe();
