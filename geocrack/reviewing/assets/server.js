// Talking to `geocrack review`. Keys are dealt with one at a time, so that fast typing loses none.
let { revision } = data;
let hasEnded = false;
let messageTimer;

/** Show a message over the map. An error, or a prompt that `lasts`, stays until the next one. */
function say(text, { isError = false, lasts = isError } = {}) {
  clearTimeout(messageTimer);
  Object.assign(byId("message"), { textContent: text, hidden: !text, className: isError ? "error" : "" });
  if (!lasts) messageTimer = setTimeout(say, 2500, "", { lasts: true });
}

let turn = Promise.resolve();
let waiting = 0;

/** Run `job` once all earlier ones are done. If one fails, those that wait behind it are dropped. */
function inTurn(job) {
  const mine = (turn = turn.then(job));
  document.body.setAttribute("aria-busy", ++waiting > 0);
  return mine
    .catch((error) => {
      if (turn === mine) turn = Promise.resolve();
      if (!hasEnded) say(error.message, { isError: true });
    })
    .finally(() => document.body.setAttribute("aria-busy", --waiting > 0));
}

/** Load the page again, at the same place, and then show `text`. */
function reload(text) {
  sessionStorage.setItem(location.pathname, JSON.stringify({ centre: map.getCenter(), zoom: map.getZoom(), text }));
  location.reload();
  return new Promise(() => {});
}

async function ask(path, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, options).catch(() => null);
  if (!response || response.status === 403) {
    throw new Error("Nothing more is being saved, because geocrack review has stopped. Run it again to go on.");
  }
  const answer = await response.json().catch(() => ({ error: "That could not be saved. The terminal says why." }));
  if (response.status === 409) await reload(answer.error);
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** Save an action, show its changes, and return them. */
async function act(action) {
  const views = action.name === "undo" ? [] : [...newViews];
  const answer = await ask("action", { revision, action, viewed: views });
  newViews.splice(0, views.length);
  ({ revision } = answer);
  answer.changes.forEach(applyChange);
  if ("spotCheck" in answer) data.spotCheck = answer.spotCheck;
  byId("saved").textContent = `Saved at ${new Date().toLocaleTimeString()} as ${data.reviewer}.`;
  say("");
  showProgress();
  showSpotCheck();
  return answer.changes;
}

async function checkForChanges() {
  if (hasEnded || waiting || document.hidden || card.contains(document.activeElement)) return;
  await inTurn(async () => {
    if ((await ask("state")).revision !== revision) await reload("The map now shows a change that was made elsewhere.");
  });
}

async function finish() {
  if (newViews.length) await act({ name: "look" });
  await ask("finish", {});
  hasEnded = true;
  document.body.className = "ended";
  document.body.replaceChildren(
    element("h1", {}, "The review is saved"),
    element("p", {}, "geocrack is updating the map, the exports and any survey, and says in the terminal when it is done. You can close this tab."));
}
