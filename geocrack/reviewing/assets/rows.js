// The page's copy of the layers, and how they are drawn. The server sends each saved change.
const [UNREVIEWED, ACCEPTED, REJECTED] = data.reviewStates;
const packedFields = Object.keys(columns).filter((name) => name !== "symbol");

function extended(array, values) {
  const longer = new array.constructor(array.length + values.length);
  longer.set(array);
  longer.set(values, array.length);
  return longer;
}

function boundsOfPath(xy) {
  let bounds = [Infinity, Infinity, -Infinity, -Infinity];
  for (let k = 0; k < xy.length; k += 2) bounds = united(bounds, [xy[k], xy[k + 1], xy[k], xy[k + 1]]);
  return bounds;
}

/** Lines that can grow. Spare room is kept, so that adding one does not copy them all. */
function addPath(shapes, xy) {
  const start = shapes.starts[shapes.length];
  if (start + xy.length > shapes.xy.length) shapes.xy = extended(shapes.xy, new Float64Array(xy.length + start / 8 + 1000));
  shapes.xy.set(xy, start);
  shapes.starts = extended(shapes.starts, [start + xy.length]);
  shapes.bounds = extended(shapes.bounds, boundsOfPath(xy));
  return shapes.length++;
}

/** The rings of some rows that have `paths`. Each ring's owner is its row. */
function polygonsOf(rows) {
  const paths = rows.flatMap((row) => row.paths);
  const starts = [0];
  for (const xy of paths) starts.push(starts.at(-1) + xy.length);
  return Object.assign(new Polygons({ counts: [], firsts: [], moves: [] }), {
    starts,
    xy: paths.flat(),
    bounds: Float64Array.from(paths.flatMap(boundsOfPath)),
    length: paths.length,
    owners: rows.flatMap((row) => row.paths.map(() => row)),
  });
}

// A crack is known by its fid. One that is reshaped gets a new place in `lines`, and the old is hidden.
const placeOf = new Map();
columns.fid.forEach((fid, i) => placeOf.set(fid, i));
const reviewOf = (fid) => data.reviewStates[columns.symbol[placeOf.get(fid)]];

function crackRow(fid) {
  const i = placeOf.get(fid);
  return Object.fromEntries(packedFields.map((name) => [name, data.texts[name]?.[columns[name][i]] ?? columns[name][i]]));
}

function setCrack(row) {
  if (row.paths) {
    removeCrack(row.fid);
    placeOf.set(row.fid, addPath(lines, row.paths[0]));
    shown = extended(shown, [1]);
    for (const name in columns) columns[name] = extended(columns[name], [0]);
  }
  const i = placeOf.get(row.fid);
  for (const name of packedFields.filter((name) => name in row)) {
    const texts = data.texts[name], text = row[name] ?? "";
    if (texts && texts.at(-1) !== text) texts.push(text);
    columns[name][i] = texts ? texts.length - 1 : row[name] ?? NaN;
  }
  if (row.review) columns.symbol[i] = data.reviewStates.indexOf(row.review);
}

function removeCrack(fid) {
  if (placeOf.has(fid)) shown[placeOf.get(fid)] = 0;
  placeOf.delete(fid);
}

/** A small layer of polygons: its rows by fid, their shapes, and the layer that draws them. */
function polygonLayer(name, zIndex, draw, isShown = () => true) {
  const table = { rows: new Map(data[name].map((row) => [row.fid, row])), shapes: polygonsOf(data[name]) };
  const reaches = (area, margin) => isShown() && table.shapes.reaches(area, margin);
  table.layer = canvasLayer({ zIndex, reaches }, (context, area, scale) => draw(context, table.shapes.paths(area, scale)));
  return table;
}

const areas = polygonLayer("areas", 4, (context, paths) => {
  for (const [row, path] of paths) {
    const { colour, dash } = data.symbols[data.reviewStates.indexOf(row.review)];
    Object.assign(context, { fillStyle: `${colour}18`, strokeStyle: colour, lineWidth: 2.5, lineJoin: "round" });
    context.setLineDash(dash);
    if (row.review !== REJECTED) context.fill(path, "evenodd");
    context.stroke(path);
  }
});

const squares = polygonLayer("spot_checks", 7, (context, paths) => {
  for (const [row, path] of paths) {
    Object.assign(context, { strokeStyle: "#ff2bc6", lineWidth: row.checked ? 1 : 3 }).stroke(path);
  }
});

/** A view is close up from this many screen pixels for each of the imagery. */
const CLOSE_SCALE = 0.7;

const viewed = polygonLayer("viewed", 2, (context, paths) => {
  for (const path of paths.values()) context.fill(path);
  Object.assign(context, { globalCompositeOperation: "source-in", fillStyle: "#3aa0ff50" });
  context.fillRect(0, 0, context.canvas.width, context.canvas.height);
}, () => scaleAt(map.getZoom()) < CLOSE_SCALE); // close up, the tint would hide faint cracks

const polygonLayers = { areas, spot_checks: squares, viewed };

/** Draw a layer's tiles again where they lie, which does not flicker. `bounds` limits which. */
function repaint(layer, bounds) {
  for (const { el, coords } of Object.values(map.hasLayer(layer) ? layer._tiles : {})) {
    if (bounds && !layer._tileCoordsToBounds(coords).pad(0.03).intersects(latLngBoundsOf(bounds))) continue;
    requestAnimationFrame(() => el.isConnected && layer.paint(el, coords)); // the view may move on first
  }
}

function applyChange({ layer, fids, rows }) {
  if (layer === "cracks") {
    const places = fids.map((fid) => placeOf.get(fid));
    if (rows) rows.forEach(setCrack);
    else fids.forEach(removeCrack);
    const changed = [...places, ...fids.map((fid) => placeOf.get(fid))].filter((i) => i !== undefined);
    return repaint(cracksLayer, changed.map((i) => [...lines.boundsOf(i)]).reduce(united));
  }
  const table = polygonLayers[layer];
  if (rows) for (const row of rows) table.rows.set(row.fid, Object.assign(table.rows.get(row.fid) ?? {}, row));
  else for (const fid of fids) table.rows.delete(fid);
  if (!rows || rows[0].paths) table.shapes = polygonsOf([...table.rows.values()]);
  return repaint(table.layer);
}

const lengthText = (metres) => (data.scaled ? `${fixed(metres, metres < 100 ? 2 : 0)} m` : `${fixed(1000 * metres, 0)} px`);
const areaText = (area) => (data.scaled ? `${fixed(area, area < 10 ? 2 : 1)} m²` : `${fixed(1e6 * area, 0)} px²`);
const percent = (share) => `${fixed(100 * share, share < 0.0995 ? 1 : 0)}%`;

function showProgress() {
  const metres = [0, 0, 0];
  for (let i = 0; i < lines.length; i++) if (shown[i]) metres[columns.symbol[i]] += columns.length[i];
  const share = metres[0] ? 1 - metres[0] / (metres[0] + metres[1] + metres[2]) : 1;
  byId("progress").value = share;
  byId("facts").replaceChildren(fact("Reviewed, by length", `${Math.floor(100 * share + 1e-6)}%`));
  byId("legend").replaceChildren(...data.symbols.map((symbol, k) => legendRow(symbol, true, lengthText(metres[k]))));
}
