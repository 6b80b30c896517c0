// The mouse: selecting, drawing lines and areas, cutting, and the lasso.
let tool = null;
let points = [];
let areaType = "pothole";
const sketch = L.polyline([], { color: "#00e5ff", weight: 2, dashArray: "4 4", interactive: false });

const PROMPTS = {
  line: "Click the crack's two ends. Shift-click to pass through a bend on the way. Alt-click the last to keep the line straight.",
  area: "Click each corner, then press Enter.",
  split: "Click where a crack is to be cut in two.",
  trim: "Click where a crack should end. The shorter part is rejected.",
  lasso: "Drag around some cracks.",
};

/** Take up a tool, or put it down if it is in hand or null. */
function useTool(name) {
  tool = name === tool ? null : name;
  points = [];
  sketch.setLatLngs([]).remove();
  if (tool) sketch.addTo(map);
  map.dragging[tool === "lasso" ? "disable" : "enable"]();
  map.doubleClickZoom[tool ? "disable" : "enable"]();
  document.body.classList.toggle("drawing", Boolean(tool));
  for (const button of document.querySelectorAll("[data-tool]")) button.setAttribute("aria-pressed", button.dataset.tool === tool);
  say(tool ? `${PROMPTS[tool]} Esc cancels.` : "", { lasts: true });
}

/** Where the pointer is on the plane. Leaflet's own `latlng` is rounded to a screen pixel. */
const pointOf = (event) => toPlane(map.mouseEventToLatLng(event));

function showSketch(...more) {
  const path = [...points, ...more];
  sketch.setLatLngs((tool === "line" ? path : [...path, ...path.slice(0, 1)]).map((point) => toLatLng(...point)));
}

/** Save what was drawn, and select it. A new line or part joins the end of the order. */
async function saveDrawn(action) {
  const changes = await act(action);
  const { layer, fids } = changes.findLast((change) => change.layer in data.types);
  const item = { cracks: [], areas: [], [layer]: fids };
  queue.splice(position + 1, 0, item);
  choose(action.trim ? { cracks: [action.crack] } : item);
}

function closeArea() {
  if (tool !== "area" || points.length < 3) return;
  const rings = [points];
  useTool(null);
  inTurn(async () => {
    await saveDrawn({ name: "area", rings, values: { type: areaType } });
    say("Choose its type, and press Enter.", { lasts: true });
    byId("field-type").focus();
    byId("field-type").addEventListener("blur", ({ target }) => ((areaType = target.value), say("")));
  });
}

function select(latlng, adds) {
  const i = map.hasLayer(cracksLayer) ? crackAt(latlng) : undefined;
  if (i !== undefined) {
    const fid = columns.fid[i], others = adds && chosen && !chosen.pattern ? chosen.cracks : [];
    return choose({ cracks: others.includes(fid) ? others.filter((other) => other !== fid) : [...others, fid] });
  }
  const [area] = areas.shapes.rowsAt(latlng).sort((a, b) => a.area - b.area);
  const [pattern] = polygonsOf(queue.map((item) => item.pattern).filter(Boolean)).rowsAt(latlng);
  const item = queue.find((each) => pattern && each.pattern === pattern);
  return choose(area && !item?.areas.includes(area.fid) ? { areas: [area.fid] } : item ?? null);
}

function onClick({ latlng, originalEvent: event }) {
  const point = pointOf(event), used = tool;
  if (!tool) return inTurn(() => select(latlng, event.shiftKey));
  if (tool === "lasso") return null;
  if (tool === "split" || tool === "trim") {
    const i = crackAt(latlng);
    if (i === undefined) return null;
    useTool(null);
    return inTurn(() => saveDrawn({ name: "split", crack: columns.fid[i], point, trim: used === "trim" }));
  }
  if (event.detail > 1 && points.length) return closeArea();
  points.push(point);
  showSketch();
  if (tool === "area" || points.length < 2 || event.shiftKey) return null;
  const action = { name: "line", points, follow: !event.altKey };
  useTool(null);
  return inTurn(() => saveDrawn(action));
}

/** The cracks that have most of their length inside a ring, and the areas that lie wholly in it. */
function insideRing(ring) {
  const context = element("canvas").getContext("2d"), [x0, y0] = ring[0];
  const path = new Path2D(`M${ring.map(([x, y]) => [x - x0, y - y0]).join("L")}Z`);
  const holds = (x, y) => context.isPointInPath(path, x - x0, y - y0);
  const isMostlyInside = (i) => {
    let balance = 0;
    for (let k = lines.starts[i]; k < lines.starts[i + 1] - 2; k += 2) {
      const [x, y, nextX, nextY] = lines.xy.subarray(k, k + 4);
      balance += Math.hypot(nextX - x, nextY - y) * (holds((x + nextX) / 2, (y + nextY) / 2) ? 1 : -1);
    }
    return balance > 0;
  };
  return {
    cracks: lines.near(boundsOfPath(ring.flat()), 0).filter((i) => shown[i] && isMostlyInside(i)).map((i) => columns.fid[i]),
    areas: [...areas.rows.values()].filter((row) => ringsOf(row).flat().every((point) => holds(...point))).map((row) => row.fid),
  };
}

function startTools() {
  const container = map.getContainer();
  map.boxZoom.disable();
  map.off("click").on("click", onClick);
  container.addEventListener("pointerdown", (event) => {
    if (tool === "lasso") points = [pointOf(event)];
  });
  container.addEventListener("pointermove", (event) => {
    if (!points.length) return;
    if (tool === "lasso") points.push(pointOf(event));
    showSketch(pointOf(event));
  });
  addEventListener("pointerup", () => {
    if (tool !== "lasso" || !points.length) return;
    const ring = points;
    points = [];
    setTimeout(() => { // after the click that ends the drag
      useTool(null);
      inTurn(() => choose(insideRing(ring)));
    });
  });
}
