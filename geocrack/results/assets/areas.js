// The areas of distress: the detector's patterns, and whatever a reviewer drew.
const areas = await Polygons.of(data.areas);
const areaSymbol = (row) => data.areas.symbols[data.areas.rows[row].type];

const areasLayer = canvasLayer({ zIndex: 4, reaches: (...tile) => areas.reaches(...tile) }, (context, area, scale) => {
  for (const [row, path] of areas.paths(area, scale)) {
    const { colour, weight } = areaSymbol(row);
    Object.assign(context, { fillStyle: `${colour}30`, strokeStyle: colour, lineWidth: weight, lineJoin: "round" });
    context.fill(path, "evenodd");
    context.stroke(path);
  }
});

/** The row of the smallest area that is shown at a place, if there is one. */
function areaAt(latLng) {
  const size = (row) => data.areas.rows[row].area_m2;
  return map.hasLayer(areasLayer) ? areas.rowsAt(latLng).sort((a, b) => size(a) - size(b))[0] : undefined;
}
