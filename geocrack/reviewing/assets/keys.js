// The commands, each with its key and its button, and the start of the page.
const leading = (go) => () => {
  leaveSpotCheck();
  return go();
};

function pan(right, down) {
  map.panBy(map.getSize().scaleBy([right / 3, down / 3]), { animate: false });
}

function editField(name) {
  if (name === "sealed") byId("field-sealed")?.click();
  else byId(`field-${name}`)?.focus();
}

// Each command has its key, its label, and what it does in its turn or the tool that it takes up.
const COMMANDS = {
  Decide: [
    ["A", "Accept", () => decide(ACCEPTED)], ["R", "Reject", () => decide(REJECTED)],
    ["⇧A", "Accept view", () => decideAllInView(ACCEPTED)], ["⇧R", "Reject view", () => decideAllInView(REJECTED)],
    ["L", "Lasso", "lasso"], ["Z", "Undo", undo],
  ],
  Look: [
    ["N", "Next item", leading(goToNext)], ["P", "Previous", leading(goToPrevious)],
    ["W", "Unviewed", leading(goToUnviewed)], ["Space", "Bare"],
  ],
  Correct: [["D", "Draw a crack", "line"], ["E", "Draw an area", "area"], ["S", "Split", "split"], ["X", "Trim", "trim"]],
};
const SPOT_CHECK = ["Q", "Start", nextSquare];
const KEYS = {
  ...Object.fromEntries([...Object.values(COMMANDS).flat(), SPOT_CHECK].map(([key, , job]) => [key, job])),
  ...Object.fromEntries(Object.entries(FIELDS).map(([name, { key }]) => [key, () => editField(name)])),
  O: overrulePattern,
};
const VIEW_KEYS = {
  ArrowLeft: () => pan(-1, 0), ArrowRight: () => pan(1, 0), ArrowUp: () => pan(0, -1), ArrowDown: () => pan(0, 1),
  "+": () => map.zoomIn(), "=": () => map.zoomIn(), "-": () => map.zoomOut(),
};

const showBare = (isBare) => document.body.classList.toggle("bare", isBare);
const run = (job) => (typeof job === "string" ? useTool(job) : (useTool(null), inTurn(job)));

function commandButton([key, label, job]) {
  const attributes = { class: "command", ...(typeof job === "string" && { "data-tool": job }) };
  const button = element("button", attributes, element("kbd", {}, key), label);
  if (job) button.onclick = () => (button.blur(), run(job));
  else Object.assign(button, { onpointerdown: () => showBare(true), onpointerup: () => showBare(false), onpointerleave: () => showBare(false) });
  return button;
}

function onKey(event) {
  if (hasEnded || event.target.matches("select, input:not([type=checkbox])")) return;
  // On a keyboard with another alphabet, a key is known by its place.
  const letter = /^\P{ASCII}$/u.test(event.key) ? event.code.replace("Key", "") : event.key.toUpperCase();
  const isModified = event.ctrlKey || event.metaKey || event.altKey;
  const job = KEYS[(event.shiftKey ? "⇧" : "") + letter];
  if (event.key === " " && !event.target.matches("button, input")) showBare(true);
  else if (event.key === "Escape") tool ? useTool(null) : choose(null);
  else if (event.key === "Enter" && tool) closeArea();
  else if (isModified && letter !== "Z") return;
  else if (VIEW_KEYS[event.key]) VIEW_KEYS[event.key]();
  else if (!job) return;
  else if (!event.repeat || "NP".includes(letter)) run(job); // a key held down must not accept unseen cracks
  event.preventDefault();
  event.stopImmediatePropagation();
}

byId("name").textContent = summary.name;
byId("saved").textContent = `Every action is saved at once, as ${data.reviewer}.`;
byId("finish").onclick = () => inTurn(finish);
byId("commands").append(...Object.entries(COMMANDS).flatMap(([title, commands]) => [element("h2", {}, title), ...commands.map(commandButton)]));
byId("spot-commands").append(commandButton(SPOT_CHECK));
addEventListener("keydown", onKey);
addEventListener("keyup", (event) => event.key === " " && showBare(false));
addEventListener("blur", () => showBare(false));
addEventListener("focus", checkForChanges);
setInterval(checkForChanges, 2000);

for (const layer of [cracksLayer, selectionLayer, coverageLayer, poorCoverageLayer, areas.layer, squares.layer, viewed.layer]) {
  layer.options.className = "overlay";
}
map.keyboard.disable();
map._fadeAnimated = false;
start(() => "");
startTools();
addSwitch("cracks", areas.layer);
addSwitch("viewed", viewed.layer);
squares.layer.addTo(map);
showProgress();
showSpotCheck();

const resumed = JSON.parse(sessionStorage.getItem(location.pathname));
sessionStorage.removeItem(location.pathname);
if (resumed) map.setView(resumed.centre, resumed.zoom, { animate: false });
say(resumed?.text ?? "Finding what matters most…", { lasts: true });
ask("order").then((order) => inTurn(() => {
  setOrder(order);
  document.body.classList.add("ordered");
  if (!resumed && !tool && !isChecking) say("Press N to start with what matters most.", { lasts: true });
}), (error) => say(error.message, { isError: true }));
