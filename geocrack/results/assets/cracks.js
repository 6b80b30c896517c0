// The cracks: held in typed arrays and drawn tile by tile, so that 100,000 pan smoothly.
async function unpack(packed) {
  const types = { i4: Int32Array, f4: Float32Array, f8: Float64Array };
  return Object.fromEntries(await Promise.all(Object.entries(packed).map(async ([name, [type, text]]) => {
    const binary = atob(text), bytes = new Uint8Array(binary.length);
    for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
    const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
    return [name, new types[type](await new Response(stream).arrayBuffer())];
  })));
}

class Lines {
  constructor({ counts, firsts, moves }) {
    const starts = new Int32Array(counts.length + 1); // where each line begins in xy
    const xy = new Float64Array(moves.length);
    const bounds = new Float64Array(4 * counts.length);
    for (let i = 0; i < counts.length; i++) {
      starts[i + 1] = starts[i] + 2 * counts[i];
      for (let axis = 0; axis < 2; axis++) {
        let at = firsts[2 * i + axis] / data.steps, low = at, high = at;
        for (let k = starts[i] + axis; k < starts[i + 1]; k += 2) {
          xy[k] = at += moves[k] / data.steps;
          low = Math.min(low, at);
          high = Math.max(high, at);
        }
        bounds[4 * i + axis] = low;
        bounds[4 * i + axis + 2] = high;
      }
    }
    Object.assign(this, { starts, xy, bounds, length: counts.length });
  }

  boundsOf(i) {
    return this.bounds.subarray(4 * i, 4 * i + 4);
  }

  /** The indices of the lines that may come within `margin` of the area. */
  near([left, top, right, bottom], margin) {
    const found = [], b = this.bounds;
    for (let k = 0; k < b.length; k += 4) {
      if (b[k] <= right + margin && b[k + 2] >= left - margin &&
          b[k + 1] <= bottom + margin && b[k + 3] >= top - margin) found.push(k / 4);
    }
    return found;
  }

  reaches(area, margin) {
    return this.near(area, margin).length > 0;
  }

  /** Add a line to a path, without vertices closer than a screen pixel. */
  trace(path, i, [left, top], scale) {
    const { xy, starts } = this, last = starts[i + 1] - 2;
    let x = (xy[starts[i]] - left) * scale, y = (xy[starts[i] + 1] - top) * scale;
    path.moveTo(x, y);
    for (let k = starts[i] + 2; k <= last; k += 2) {
      const nextX = (xy[k] - left) * scale, nextY = (xy[k + 1] - top) * scale;
      if (k === last || Math.abs(nextX - x) + Math.abs(nextY - y) > 2) {
        path.lineTo((x = nextX), (y = nextY));
      }
    }
  }

  distance(i, x, y) {
    const point = (k) => L.point(this.xy[k], this.xy[k + 1]);
    let least = Infinity;
    for (let k = this.starts[i]; k < this.starts[i + 1] - 2; k += 2) {
      least = Math.min(least, L.LineUtil.pointToSegmentDistance(L.point(x, y), point(k), point(k + 2)));
    }
    return least;
  }
}

/** The rings of a layer's polygons, with the row that each belongs to. */
class Polygons extends Lines {
  static async of({ rings, owners }) {
    return Object.assign(new Polygons(await unpack(rings)), { owners });
  }

  /** A path for each row that reaches into the area, by row. Fill it by the even-odd rule. */
  paths(area, scale) {
    const paths = new Map();
    for (const i of this.near(area, 12 / scale)) {
      if (!paths.has(this.owners[i])) paths.set(this.owners[i], new Path2D());
      this.trace(paths.get(this.owners[i]), i, area, scale);
    }
    return paths;
  }

  ringsOf(row) {
    return [...this.owners.keys()].filter((i) => this.owners[i] === row);
  }

  rowsAt(latLng) {
    const [x, y] = toPlane(latLng), context = element("canvas").getContext("2d");
    return [...this.paths([x, y, x, y], scaleAt(map.getZoom()))]
      .filter(([, path]) => context.isPointInPath(path, 0, 0, "evenodd"))
      .map(([row]) => row);
  }
}

const lines = new Lines(await unpack(data.lines));
const columns = await unpack(data.columns);
let shown = new Uint8Array(lines.length).fill(1);
const isEstimate = (i) => columns.symbol[i] < data.widthClasses && !columns.width_resolved[i];

function dashOf(i) {
  return isEstimate(i) ? data.unresolvedDash : data.symbols[columns.symbol[i]].dash;
}

const cracksLayer = canvasLayer({ zIndex: 5, reaches: (...tile) => lines.reaches(...tile) }, (context, area, scale) => {
  const found = lines.near(area, 4 / scale).filter((i) => shown[i]);
  const isCrowded = found.length > 1500; // casings and dashes would only blur into each other
  const bySymbol = data.symbols.map(() => []);
  for (const i of found) bySymbol[columns.symbol[i]].push(i);
  // Wide cracks go on top, and the special kinds at the bottom.
  const order = [...bySymbol.keys()];
  order.unshift(...order.splice(data.widthClasses).reverse());

  context.lineJoin = isCrowded ? "bevel" : "round";
  for (const isCasing of isCrowded ? [false] : [true, false]) {
    for (const index of order) {
      const symbol = data.symbols[index];
      context.strokeStyle = context.fillStyle = isCasing ? symbol.casing : symbol.colour;
      context.lineWidth = isCrowded ? 1 : symbol.weight + (isCasing ? 1.5 : 0);
      const dot = Math.max(context.lineWidth, 2);
      for (const i of bySymbol[index]) {
        const b = lines.bounds, k = 4 * i;
        const size = Math.max(b[k + 2] - b[k], b[k + 3] - b[k + 1]) * scale;
        if (size < 3) {
          const x = ((b[k] + b[k + 2]) / 2 - area[0]) * scale;
          const y = ((b[k + 1] + b[k + 3]) / 2 - area[1]) * scale;
          context.fillRect(x - dot / 2, y - dot / 2, dot, dot);
          continue;
        }
        if (!isCrowded) context.setLineDash(dashOf(i));
        context.beginPath();
        lines.trace(context, i, area, scale);
        context.stroke();
      }
    }
  }
});

/** The index of the shown crack nearest to a place, if one is within reach of a finger. */
function crackAt(latLng) {
  const [x, y] = toPlane(latLng);
  let nearest, reach = 10 / scaleAt(map.getZoom());
  for (const i of lines.near([x, y, x, y], reach)) {
    const distance = shown[i] ? lines.distance(i, x, y) : Infinity;
    if (distance <= reach) [nearest, reach] = [i, distance];
  }
  return nearest;
}
