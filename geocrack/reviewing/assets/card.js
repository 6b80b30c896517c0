// The selection, and the card on which it is described. It holds fids of cracks and of areas.
let chosen = null;
let severities = {};

const worded = (name) => name.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());
const exists = ({ cracks, areas: fids, ...rest }) => ({
  ...rest, cracks: cracks.filter((fid) => placeOf.has(fid)), areas: fids.filter((fid) => areas.rows.has(fid)),
});

/** Select `{cracks, areas, pattern}`, or with null nothing. */
function choose(item) {
  chosen = item && exists({ cracks: [], areas: [], ...item });
  if (!chosen?.cracks.length && !chosen?.areas.length && !chosen?.pattern) {
    chosen = null;
    return closeDetails();
  }
  const outlined = chosen.pattern ? [chosen.pattern] : chosen.cracks.length ? null : chosen.areas.map((fid) => areas.rows.get(fid));
  const shapes = outlined ? polygonsOf(outlined) : lines;
  const indices = outlined ? [...shapes.owners.keys()] : chosen.cracks.map((fid) => placeOf.get(fid));
  openDetails(element("div", { class: "crack" }, ...cardOf(chosen)), shapes, indices);
  card.firstChild.onclick = () => choose(null);
}

const factsOf = (pairs) => element("dl", {}, ...pairs.filter(([, text]) => text).map((pair) => fact(...pair)));
const totalLength = (fids) => fids.reduce((sum, fid) => sum + columns.length[placeOf.get(fid)], 0);
const confidenceText = ({ confidence }) => Number.isFinite(confidence) && fixed(confidence, 2);

function reviewText({ review, reviewer, reviewed }) {
  if (review === UNREVIEWED) return "To review";
  return [worded(review), reviewer && `by ${reviewer}`, reviewed && `on ${reviewed.slice(0, 10)}`].filter(Boolean).join(" ");
}

function cardOf({ cracks, areas: fids, pattern }) {
  if (pattern) return patternCard(chosen);
  if (cracks.length + fids.length > 1) {
    const facts = [["Cracks", cracks.length && `${fixed(cracks.length, 0)}, ${lengthText(totalLength(cracks))}`], ["Areas", fids.length]];
    return [element("h2", {}, "Selection"), factsOf(facts), fids.length ? "" : formOf({}, "cracks", ["type", "severity", "note"])];
  }
  if (cracks.length) return crackCard(crackRow(cracks[0]));
  const area = areas.rows.get(fids[0]);
  const facts = [["Area", areaText(area.area)], ["Confidence", confidenceText(area)], ["Review", reviewText(area)]];
  return [element("h2", {}, `Area ${area.area_id ?? ""}`), factsOf(facts), formOf(area, "areas", ["type", "severity", "note"])];
}

function crackCard(crack) {
  const [width, unit] = data.scaled ? [crack.width_mean_mm, "mm"] : [crack.width_mean_px, "px"];
  // The parts of a crack that was cut have the width of the whole, until they are measured again.
  const measuredLength = data.scaled ? crack.length_m : crack.length_px / 1000;
  const widthText = Math.abs(crack.length / measuredLength - 1) > 0.02 ? "Measured again at Finish"
    : Number.isFinite(width) && `${crack.width_resolved ? "" : "about "}${fixed(width, width < 1 ? 2 : 1)} ${unit}`;
  return [
    element("h2", {}, `Crack ${crack.crack_id || ""}`),
    factsOf([
      ["Length", lengthText(crack.length)], ["Mean width", widthText], ["Unresolved", !crack.width_resolved && crack.width_reason],
      ["Confidence", confidenceText(crack)], ["Review", reviewText(crack)],
    ]),
    formOf({ ...crack, width_mean_mm: "" }, "cracks", ["type", "severity", ...(data.scaled ? ["width_mean_mm"] : []), "note", "sealed"]),
  ];
}

function patternCard({ cracks, areas: fids, pattern }) {
  const own = fids.map((fid) => areas.rows.get(fid)).findLast((row) => row.review === ACCEPTED) ?? { type: pattern.type };
  const left = cracks.filter((fid) => reviewOf(fid) === UNREVIEWED).length;
  const notOne = element("button", { class: "command" }, element("kbd", {}, "O"), "These cracks form no pattern");
  notOne.onclick = () => inTurn(overrulePattern);
  return [
    element("h2", {}, `${worded(own.type)} cracking`),
    factsOf([
      ["Area", areaText(pattern.area)], ["Cracks", `${fixed(cracks.length, 0)}, ${lengthText(totalLength(cracks))}`],
      ["Graded as", pattern.severity], ["To review", fixed(left, 0)],
    ]),
    formOf(own, "areas", ["type", "severity", "note"]),
    notOne,
  ];
}

const option = (value, text = worded(value)) => element("option", { value }, text);
const AUTOMATIC = "Automatic";

function typeOptions(layer, value) {
  const types = new Set([...data.types[layer], value].filter(Boolean));
  return [layer === "cracks" ? option("", AUTOMATIC) : "", ...[...types].map((type) => option(type))];
}

function severityOptions(layer, value) {
  const groups = Object.entries(severities).map(([label, words]) => element("optgroup", { label }, ...words.map((word) => option(word))));
  const isListed = !value || Object.values(severities).flat().includes(value);
  return [option("", AUTOMATIC), ...groups, isListed ? "" : option(value)];
}

const FIELDS = {
  type: { key: "T", label: "Type", options: typeOptions },
  severity: { key: "V", label: "Severity", options: severityOptions },
  width_mean_mm: { key: "G", label: "Gauged (mm)", attributes: { placeholder: "0.5 +- 0.1" } },
  note: { key: "C", label: "Note", attributes: { maxlength: 10000 } },
  sealed: { key: "K", label: "Sealed", attributes: { type: "checkbox" } },
};

/** A field is saved on Enter, on leaving it, or on a choice by mouse. Escape leaves it as it was. */
function formOf(row, layer, names) {
  const item = chosen;
  return element("div", { class: "fields" }, ...names.flatMap((name) => {
    const { key, label, options, attributes } = FIELDS[name];
    const input = element(options ? "select" : "input", { id: `field-${name}`, autocomplete: "off", ...attributes }, ...(options?.(layer, row[name]) ?? []));
    const property = name === "sealed" ? "checked" : "value";
    let saved = (input[property] = name === "sealed" ? Boolean(row[name]) : row[name] ?? "");
    let isTyping = false;
    const save = () => {
      if (input[property] === saved) return;
      const value = (saved = input[property]);
      inTurn(() => describe(item, name, value));
    };
    input.onblur = save;
    input.onpointerdown = () => (isTyping = false);
    input.onchange = () => isTyping || (save(), input.blur());
    input.onkeydown = (event) => {
      isTyping = true;
      if (event.key === "Escape") input[property] = saved;
      if (!["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      event.stopPropagation();
      input.blur();
    };
    return [element("label", { for: input.id }, element("kbd", {}, key), label), input];
  }));
}

function valuesOf(name, typed) {
  if (name === "sealed") return { sealed: typed };
  if (name !== "width_mean_mm" || !typed.trim()) return { [name]: typed.trim() || null };
  const [width, ...bounds] = typed.replaceAll(",", ".").replace(/mm/gi, "").split(/±|\+\/?-/).map(Number);
  if (!(width > 0) || bounds.length > 1 || bounds.some(Number.isNaN)) {
    throw new Error(`“${typed}” is not a width. Type millimetres, such as 0.5 or 0.5 +- 0.1.`);
  }
  return { width_mean_mm: width, width_error_mm: bounds[0] ?? null };
}

const ringsOf = ({ paths }) => paths.map((xy) => Array.from({ length: xy.length / 2 }, (_, k) => xy.slice(2 * k, 2 * k + 2)));

/** Set one field. Whoever grades or gauges a crack has accepted it, but a note may be a doubt. */
async function describe(item, name, typed) {
  const values = valuesOf(name, typed);
  const isRejected = item.cracks.some((fid) => reviewOf(fid) === REJECTED);
  if (name !== "note" && values[name] !== null && !isRejected) values.review = ACCEPTED;
  if (item.pattern) {
    const type = item.areas.map((fid) => areas.rows.get(fid)).findLast((row) => row.review === ACCEPTED)?.type ?? item.pattern.type;
    const changes = await act({ name: "area", rings: ringsOf(item.pattern), replaces: item.areas, values: { type, ...values, review: ACCEPTED } });
    item.areas.push(...changes[0].fids.filter((fid) => !item.areas.includes(fid)));
    queue.find((each) => each.pattern === item.pattern)?.areas.push(...changes[0].fids);
  } else await act({ name: "set", cracks: item.cracks, areas: item.areas, values });
  if (chosen === item && !card.contains(document.activeElement)) choose(item);
}

async function overrulePattern() {
  if (!chosen?.pattern) return;
  const { pattern, areas: replaces } = chosen;
  await act({ name: "area", rings: ringsOf(pattern), replaces, values: { type: pattern.type, review: REJECTED } });
  await loadOrder();
  choose({ cracks: chosen.cracks });
  say("Its cracks now count by their length.");
}
