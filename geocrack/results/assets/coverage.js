// Where a crack could have been seen, and where it could not.
const coverage = await Polygons.of(data.coverage);

const coverageLayer = canvasLayer({ zIndex: 2 }, (context, area, scale) => {
  Object.assign(context, { fillStyle: "#009e7330", strokeStyle: "#009e73", lineWidth: 1.5 });
  for (const path of coverage.paths(area, scale).values()) {
    context.fill(path, "evenodd");
    context.stroke(path);
  }
});

/** Diagonal stripes over a tint, as a canvas of 8 px that repeats. */
function hatching(tint, stripe) {
  const canvas = element("canvas", { width: 8, height: 8 });
  const context = Object.assign(canvas.getContext("2d"), { fillStyle: tint, strokeStyle: stripe });
  context.fillRect(0, 0, 8, 8);
  context.stroke(new Path2D("M-1,9L9,-1M-1,1L1,-1M7,9L9,7"));
  return canvas;
}

const UNSURVEYED = hatching("#1b1b1b38", "#ffffff70");
const POORLY_SURVEYED = hatching(`${data.coverage.poorSymbol.colour}24`, `${data.coverage.poorSymbol.colour}90`);

const poorCoverageReaches = (area, margin) => imageryLayer.reaches(area) || coverage.reaches(area, margin);

/** Marks the imagery that was not surveyed, and that in which only a wide crack would show. */
const poorCoverageLayer = canvasLayer({ zIndex: 3, reaches: poorCoverageReaches }, async (context, area, scale) => {
  await paintImagery(context, area, scale, imageryLayer.sources, true);
  context.globalCompositeOperation = "source-in";
  context.fillStyle = context.createPattern(UNSURVEYED, "repeat");
  context.fillRect(0, 0, context.canvas.width, context.canvas.height);

  const paths = coverage.paths(area, scale);
  Object.assign(context, { globalCompositeOperation: "destination-out", fillStyle: "#000", lineWidth: 2 });
  for (const path of paths.values()) {
    context.fill(path, "evenodd");
    context.stroke(path); // or hairlines would be left between rows
  }
  context.globalCompositeOperation = "source-over";
  context.fillStyle = context.createPattern(POORLY_SURVEYED, "repeat");
  for (const [row, path] of paths) if (data.coverage.isPoor[row]) context.fill(path, "evenodd");
});
