// The items of the review in their order, and accepting, rejecting and undoing.
let queue = [];
let position = -1;

function setOrder(order) {
  const items = [];
  const itemAt = (k) => (items[k] ??= { cracks: [], areas: [] });
  for (const layer of ["cracks", "areas"]) {
    const [fids, places] = order[layer];
    fids.forEach((fid, k) => itemAt(places[k])[layer].push(fid));
  }
  for (const pattern of order.patterns) itemAt(pattern.fid).pattern = pattern;
  queue = items.filter(Boolean);
  position = -1;
  ({ severities } = order);
}

const loadOrder = async () => setOrder(await ask("order"));

/** The part of an item that is still to be reviewed. */
function unreviewed({ cracks, areas: fids }) {
  return {
    cracks: cracks.filter((fid) => reviewOf(fid) === UNREVIEWED),
    areas: fids.filter((fid) => areas.rows.get(fid)?.review === UNREVIEWED),
  };
}

const isEmpty = (item) => !item.cracks.length && !item.areas.length;

function goTo(k) {
  position = k;
  choose(queue[k]);
  if (chosen) zoomToSelection();
}

function goToNext() {
  for (let step = 1; step <= queue.length; step++) {
    const k = (position + step) % queue.length;
    if (!isEmpty(unreviewed(queue[k]))) return goTo(k);
  }
  choose(null);
  return say(document.body.classList.contains("ordered")
    ? "Nothing is left to review. Look for missed cracks with W, or start a spot check with Q."
    : "Finding what matters most…", { lasts: true });
}

function goToPrevious() {
  const k = queue.findLastIndex((item, k) => k < position && !isEmpty(exists(item)));
  if (k >= 0) goTo(k);
}

const isCurrentItem = () => chosen && ["cracks", "areas"].every((layer) => chosen[layer][0] === queue[position]?.[layer][0]);

/** Accept or reject the selection. In a group, earlier decisions stand, unless all are decided. */
async function decide(review) {
  if (!chosen) return say("Press N for the next item, or click a line.");
  const left = unreviewed(chosen), leads = isCurrentItem() && !isChecking;
  const { cracks, areas: fids } = isEmpty(left) ? chosen : left;
  await act({ name: "set", cracks, areas: fids, values: { review } });
  return leads ? goToNext() : choose(null);
}

/** What lies wholly in view, and is not under the card. */
function inView() {
  const [left, top, right, bottom] = viewBounds();
  const isInside = (b) => b[0] >= left && b[1] >= top && b[2] <= right && b[3] <= bottom;
  return {
    cracks: lines.near([left, top, right, bottom], 0).filter((i) => shown[i] && isInside(lines.boundsOf(i))).map((i) => columns.fid[i]),
    areas: [...areas.rows.values()].filter((row) => row.paths.map(boundsOfPath).every(isInside)).map((row) => row.fid),
  };
}

async function decideAllInView(review) {
  const left = unreviewed(inView());
  if (isEmpty(left)) return say("Nothing that lies wholly in view is left to review.");
  const leads = isCurrentItem() && !isChecking;
  await act({ name: "set", ...left, values: { review } });
  if (leads && isEmpty(unreviewed(chosen))) goToNext();
  else choose(null);
  return say(`${worded(review)} ${fixed(left.cracks.length + left.areas.length, 0)}. Z undoes it.`);
}

async function undo() {
  const changes = await act({ name: "undo" });
  if (!changes.length) return say("There is nothing to undo.");
  if (changes.some(({ layer }) => layer === "spot_checks")) return openSquare() ? showSquare() : leaveSpotCheck();
  if (changes.some(({ layer }) => layer === "areas")) await loadOrder();
  const fidsOf = (name) => changes.filter(({ layer, rows }) => layer === name && rows).flatMap(({ fids }) => fids);
  const item = { cracks: fidsOf("cracks"), areas: fidsOf("areas") };
  const k = queue.findIndex((each) => ["cracks", "areas"].every((name) => item[name].every((fid) => each[name].includes(fid))));
  if (k >= 0 && !isEmpty(item) && !isChecking && (queue[k].pattern ? item.cracks.length > 1 : true)) goTo(k);
  else choose(item);
  if (chosen && !meets(lines.boundsOf(placeOf.get(chosen.cracks[0]) ?? 0), viewBounds()) && !isChecking) zoomToSelection();
  return say("Undone.");
}
