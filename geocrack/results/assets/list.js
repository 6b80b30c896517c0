// The list of the cracks and areas that are shown, which the keyboard can step through.
const LIST_STEP = 50;

async function goToCrack(i) {
  openDetails(await crackDetails(i), lines, [i]);
  zoomToSelection();
}

function goToArea(row) {
  openDetails(areaDetails(row), areas, areas.ringsOf(row));
  zoomToSelection();
}

// Sealant is no opening.
const opening = (i) => (columns.sealed[i] || Number.isNaN(widths[i]) ? -1 : widths[i]);
const ORDERS = {
  widest: (a, b) => opening(b) - opening(a),
  longest: (a, b) => lengths[b] - lengths[a],
  number: (a, b) => columns.crack_id[a] - columns.crack_id[b],
};

function listItem(texts, open) {
  const button = element("button", {}, ...texts.map((text) => element("span", {}, text)));
  button.onclick = open;
  return element("li", {}, button);
}

function crackItem(i) {
  const width = columns.sealed[i] ? "sealed" : Number.isNaN(widths[i]) ? "–" : `${isEstimate(i) ? "about " : ""}${widthText(widths[i])}`;
  return listItem([`Crack ${columns.crack_id[i]}`, width, lengthText(lengths[i])], () => goToCrack(i));
}

function areaItem(row) {
  const { area_id: id, type, area_m2: size } = data.areas.rows[row];
  return listItem([`Area ${id}`, type.replaceAll("_", " "), size === null ? "" : areaText(size)], () => goToArea(row));
}

/** Fill the list. A number that was typed is looked for among all cracks, whatever the filter. */
function showList() {
  const wanted = byId("search").value.replace(/\D/g, ""), order = byId("order").value;
  const isWanted = (id) => String(id).startsWith(wanted);
  const cracks = [...shown.keys()].filter((i) => (wanted ? isWanted(columns.crack_id[i]) : shown[i] && order !== "areas"));
  const rows = [...data.areas.rows.keys()].filter((row) => (wanted ? isWanted(data.areas.rows[row].area_id) : order === "areas"));
  cracks.sort(wanted ? ORDERS.number : ORDERS[order]);
  rows.sort((a, b) => data.areas.rows[b].area_m2 - data.areas.rows[a].area_m2);
  const item = (k) => (k < cracks.length ? crackItem(cracks[k]) : areaItem(rows[k - cracks.length]));
  const list = byId("list"), count = cracks.length + rows.length;
  list.showMore = () => {
    const end = Math.min(list.children.length + LIST_STEP, count);
    while (list.children.length < end) list.append(item(list.children.length));
  };
  list.replaceChildren();
  list.showMore();
  byId("not-found").hidden = !wanted || count > 0;
}

function startList() {
  const list = byId("list");
  const open = (item) => {
    item?.firstChild.focus();
    item?.firstChild.click();
  };
  if (!data.areas.rows.length) byId("order").lastElementChild.remove();
  byId("search").oninput = byId("order").onchange = showList;
  byId("search").onkeydown = (event) => {
    if (!["Enter", "ArrowDown"].includes(event.key)) return;
    event.preventDefault();
    open(list.firstChild);
  };
  list.onscroll = () => list.scrollTop + 2 * list.clientHeight > list.scrollHeight && list.showMore();
  list.onkeydown = (event) => {
    const way = { ArrowDown: "nextSibling", ArrowUp: "previousSibling" }[event.key];
    if (!way) return;
    event.preventDefault();
    open(event.target.parentNode[way]);
  };
}
