// Looking for what was missed: where the reviewer has been, the next place to look, and the spot check.
const newViews = []; // they are saved with the next action
const DWELL_MS = 400;
let isChecking = false;

/** The part of the plane that is in view, and not under the card. */
function viewBounds() {
  const { x, y } = map.getSize();
  const covered = clearOfCard().paddingBottomRight[0] - 30;
  return [[0, 0], [x - covered, y]].flatMap((corner) => toPlane(map.containerPointToLatLng(corner)));
}

function hasBeenViewed(x, y) {
  const holds = ([left, top, right, bottom]) => x >= left && x <= right && y >= top && y <= bottom;
  return newViews.some(holds) || viewed.shapes.near([x, y, x, y], 0).length > 0;
}

function pointsIn([left, top, right, bottom], shares) {
  return shares.flatMap((u) => shares.map((v) => [left + u * (right - left), top + v * (bottom - top)]));
}

function noteView() {
  if (scaleAt(map.getZoom()) < CLOSE_SCALE) return;
  const bounds = viewBounds();
  if (!pointsIn(bounds, [0.02, 0.25, 0.5, 0.75, 0.98]).every((point) => hasBeenViewed(...point))) newViews.push(bounds);
}

/** The zoom at which a pixel of the imagery takes about one of the screen. */
const closeZoom = () => Math.ceil(Math.log2(CLOSE_SCALE / unit));

/** Go to the nearest screenful of surveyed ground that has not been viewed closely. */
async function goToUnviewed() {
  noteView();
  choose(null);
  const scale = scaleAt(closeZoom()), { x, y } = map.getSize();
  const [width, height] = [x, y].map((side) => (0.95 * side) / scale);
  const [centreX, centreY] = toPlane(map.getCenter());
  const screens = new Map();
  for (const source of imageryLayer.sources) {
    for (const { bounds: [left, top, right, bottom] } of source.levels.find((level) => level[0].step === source.baseStep)) {
      for (let column = Math.floor(left / width); column * width < right; column++) {
        for (let row = Math.floor(top / height); row * height < bottom; row++) screens.set(`${column},${row}`, [column * width, row * height]);
      }
    }
  }
  const distance = ([left, top]) => Math.hypot((left + width / 2 - centreX) / width, (top + height / 2 - centreY) / height);
  const context = element("canvas").getContext("2d");
  const next = [...screens.values()].sort((a, b) => distance(a) - distance(b)).find(([left, top]) => {
    const area = [left, top, left + width, top + height];
    const unseen = pointsIn(area, [0.02, 0.18, 0.34, 0.5, 0.66, 0.82, 0.98]).filter((point) => !hasBeenViewed(...point));
    const paths = unseen.length ? [...coverage.paths(area, 1).values()] : [];
    return unseen.some(([x, y]) => paths.some((path) => context.isPointInPath(path, x - left, y - top, "evenodd")));
  });
  if (newViews.length) await act({ name: "look" });
  if (next) map.setView(toLatLng(next[0] + width / 2, next[1] + height / 2), closeZoom(), { animate: false });
  else say("All the surveyed ground has been viewed closely.");
}

const openSquare = () => [...squares.rows.values()].find((row) => !row.checked);

function showSquare() {
  isChecking = true;
  choose(null);
  map.fitBounds(latLngBoundsOf(boundsOfPath(openSquare().paths[0])), { padding: [20, 20], animate: false });
  say("Correct this square in full: reject what is false, and draw what was missed. Then press Q.", { lasts: true });
  showSpotCheck();
}

function leaveSpotCheck() {
  isChecking = false;
  showSpotCheck();
}

/** Go to the open square or, if it is in view already, count it as done and go to another. */
async function nextSquare() {
  const isInView = openSquare() && meets(boundsOfPath(openSquare().paths[0]), viewBounds());
  if (!openSquare() || (isChecking && isInView)) await act({ name: "square" });
  if (openSquare()) return showSquare();
  leaveSpotCheck();
  return say("Every square has been checked.");
}

function showSpotCheck() {
  const done = [...squares.rows.values()].filter((row) => row.checked).length, check = data.spotCheck;
  const range = ({ estimate, low, high }) => `${percent(estimate)} (${percent(low)} to ${percent(high)})`;
  byId("spot-status").textContent = !data.isSharp ? "It needs the imagery at full size. Put the input beside the result's folder, and start again."
    : check ? `From ${done} ${done === 1 ? "square" : "squares"}, by length, with 90% intervals:`
    : done ? `${done} done. The first estimate comes after ${data.fewestSquares}.`
    : "Correct about 30 random squares in full, to learn how far the whole result can be trusted.";
  byId("spot-figures").replaceChildren(...(check ? [fact("Missed", range(check.missed)), fact("False", range(check.false))] : []));
  byId("spot-commands").firstChild.lastChild.textContent = isChecking ? "Square done, deal the next" : done || openSquare() ? "Go on" : "Start";
}

let dwellTimer;
map.on("moveend", () => {
  clearTimeout(dwellTimer);
  dwellTimer = setTimeout(noteView, DWELL_MS);
});
