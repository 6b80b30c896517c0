// The map's flat coordinates, and the tiles of the imagery store drawn on them.
const { origin, unit } = data.plane;
const toLatLng = (x, y) => map.unproject([origin[0] + x * unit, origin[1] + y * unit], 0);
const scaleAt = (zoom) => unit * 2 ** zoom; // screen pixels for one unit of the plane

const STROKE_REACH_PX = 14; // half the widest stroke, which outlines a selection

function toPlane(latLng) {
  const point = map.project(latLng, 0);
  return [(point.x - origin[0]) / unit, (point.y - origin[1]) / unit];
}

/**
 * A layer of canvases. `draw` gets each one's [left, top, right, bottom] on the plane.
 * One with nothing to show, as `reaches` tells, has no pixels, since even blank ones take time.
 */
function canvasLayer({ reaches = () => true, ...options }, draw) {
  const side = 512;
  const layer = L.gridLayer({
    tileSize: side, minZoom: -40, maxZoom: 40, updateWhenZooming: false, keepBuffer: 1, ...options,
  });
  layer._wrapCoords = (coords) => coords; // a survey across 180° stays in one piece
  // Leaflet's own redraw keeps a zoom between levels as it is, and then finds no tiles.
  layer.redraw = () => map.hasLayer(layer) && layer.remove().addTo(map);
  layer.paint = (canvas, coords) => {
    const scale = scaleAt(coords.z);
    const [left, top] = [coords.x, coords.y].map(
      (index, axis) => ((index * side) / 2 ** coords.z - origin[axis]) / unit);
    const area = [left, top, left + side / scale, top + side / scale];
    const ratio = reaches(area, STROKE_REACH_PX / scale) ? Math.min(Math.ceil(devicePixelRatio), 2) : 0;
    canvas.width = canvas.height = side * ratio;
    if (!ratio) return null;
    const context = canvas.getContext("2d");
    context.scale(ratio, ratio);
    return draw(context, area, scale);
  };
  layer.createTile = (coords, done) => {
    const canvas = element("canvas");
    Promise.resolve(layer.paint(canvas, coords)).then(() => done(null, canvas));
    return canvas;
  };
  return layer;
}

const meets = (a, b) => a[0] <= b[2] && a[2] >= b[0] && a[1] <= b[3] && a[3] >= b[1];

function boundsOf(points) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
}

/** Where a box of an input's pixels lies: top left, top right, bottom left, bottom right. */
function cornersOf(source, [top, left, bottom, right]) {
  const [sourceTop, sourceLeft, sourceBottom, sourceRight] = source.box;
  return [[left, top], [right, top], [left, bottom], [right, bottom]].map(([x, y]) => {
    const u = (x - sourceLeft) / (sourceRight - sourceLeft);
    const v = (y - sourceTop) / (sourceBottom - sourceTop);
    const us = [1, u, u * u, u * u * u], vs = [1, v, v * v, v * v * v];
    return source.warp.map((terms) => terms.reduce((sum, c, i) => sum + c * us[i >> 2] * vs[i & 3], 0));
  });
}

/** An input of `imagery_data`, with the place of each of its tiles on the plane. */
function placedSource(source, imagery) {
  const [top, left] = source.box;
  const [a, b, c] = cornersOf(source, [top, left, top + 1, left + 1]);
  return {
    ...source,
    pixel: Math.sqrt(Math.abs((b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]))),
    bounds: boundsOf(cornersOf(source, source.box)),
    levels: source.levels.map((level) => level.map(([step, ...rest]) => {
      const box = rest.slice(0, 4), corners = cornersOf(source, box);
      const stem = `${source.index}/${step}_${box.join("_")}`;
      return { step, box, corners, stem, imagery, masked: rest[4], bounds: boundsOf(corners) };
    })),
  };
}

function loadImage(name, { embedded, storeUrl }) {
  const image = new Image();
  const type = name.endsWith("png") ? "png" : "jpeg";
  image.src = embedded[name] ? `data:image/${type};base64,${embedded[name]}` : storeUrl + name;
  return new Promise((resolve, reject) => Object.assign(image, { onload: () => resolve(image), onerror: reject }));
}

async function loadTile(tile) {
  const names = [`${tile.stem}.jpg`, ...(tile.masked ? [`${tile.stem}.png`] : [])];
  const [image, mask] = await Promise.all(names.map((name) => loadImage(name, tile.imagery)));
  if (!mask) return image;
  const canvas = element("canvas", { width: image.width, height: image.height });
  const context = canvas.getContext("2d");
  context.drawImage(image, 0, 0);
  context.globalCompositeOperation = "destination-in";
  context.drawImage(mask, 0, 0);
  return canvas;
}

const recentTiles = new Map();

function imageOf(tile) {
  const image = recentTiles.get(tile) ?? loadTile(tile).catch(() => null);
  recentTiles.delete(tile);
  recentTiles.set(tile, image);
  if (recentTiles.size > 200) recentTiles.delete(recentTiles.keys().next().value);
  return image;
}

/** The tiles to paint, with their images, bottom first. */
async function tilesFor(source, area, scale) {
  if (!meets(source.bounds, area) || !source.levels.length) return [];
  const load = (levels) => Promise.all(levels
    .flatMap((level) => level.filter((tile) => meets(tile.bounds, area)))
    .map(async (tile) => [tile, await imageOf(tile)]));
  const isSharp = (level) => level[0].step * source.pixel * scale <= 1.5;
  const wanted = Math.max(source.levels.findLastIndex(isSharp), 0);
  const isPartial = source.levels[wanted][0].step < source.baseStep;
  const tiles = await load(source.levels.slice(wanted, wanted + (isPartial ? 2 : 1)).reverse());
  if (tiles.every(([, image]) => image)) return tiles;
  byId("tiles-missing").hidden = false;
  return [...(await load(source.levels.slice(-1))), ...tiles].filter(([, image]) => image);
}

/** With `isOutline`, only where the imagery lies matters, which is quicker to paint. */
async function paintImagery(context, area, scale, sources, isOutline = false) {
  const tiles = await Promise.all(sources.map((source) => tilesFor(source, area, scale)));
  for (const [tile, image] of tiles.reverse().flat()) {
    const [a, b, c] = tile.corners.map(([x, y]) => [(x - area[0]) * scale, (y - area[1]) * scale]);
    const width = (tile.box[3] - tile.box[1]) / tile.step;
    const height = (tile.box[2] - tile.box[0]) / tile.step;
    const across = [(b[0] - a[0]) / width, (b[1] - a[1]) / width];
    const down = [(c[0] - a[0]) / height, (c[1] - a[1]) / height];
    const lap = 0.6 / Math.hypot(...across); // or smoothed edges would show as seams
    context.save();
    context.transform(...across, ...down, ...a);
    const place = [-lap, -lap, width + 2 * lap, height + 2 * lap];
    if (isOutline && !tile.masked) context.fillRect(...place);
    else context.drawImage(image, 0, 0, width, height, ...place);
    context.restore();
  }
}

/** The layer of one result's imagery. `options` are Leaflet's, such as `pane`. */
function imageryOf(imagery, options = {}) {
  const sources = imagery.sources.map((source) => placedSource(source, imagery));
  const reaches = (area) => sources.some((source) => meets(source.bounds, area));
  const layer = canvasLayer({ zIndex: 1, reaches, ...options }, (...tile) => paintImagery(...tile, sources));
  return Object.assign(layer, { sources, reaches });
}

const imageryLayer = imageryOf(data);
