// A comparison's totals, its legend and each row's change.
const { alignment, totals } = summary;
const metres = (length) => `${fixed(length, Math.abs(length) < 1000 ? 2 : 0)} m`;
const signed = (value, text) => (value > 0 ? `+${text}` : text);
const percent = (share) => share !== null && `${fixed(100 * share, 0)}%`;

function changeDetails(line) {
  const i = line < data.rows ? line : data.parents[line - data.rows];
  const value = (name) => columns[name][i];
  const texts = {
    old_crack_id: String,
    new_crack_id: String,
    length_m: (length) => fixed(length, 2),
    length_change_m: (change) => signed(change, fixed(change, 2)),
    widened_m: (length) => length && fixed(length, 2),
    width_mm: (width) => fixed(width, 1),
    width_change_mm: (change) => signed(change, fixed(change, 1)),
    width_error_mm: (error) => fixed(error, 1),
    sealed: (isSealed) => isSealed && "yes",
  };
  const rows = Object.entries(texts)
    .filter(([name, text]) => !Number.isNaN(value(name)) && text(value(name)))
    .map(([name, text]) => fact(data.labels[name], text(value(name))));
  const kind = data.kinds.indexOf(data.texts.change[value("change")]);
  return element("div", { class: "crack" }, element("h2", {}, data.symbols[kind].label), element("dl", {}, ...rows));
}

data.kinds.forEach((kind, index) => {
  const length = totals[`${kind}_m`];
  const row = legendRow(data.symbols[index], length, metres(length));
  const box = element("input", { type: "checkbox", checked: "", "aria-label": data.symbols[index].label });
  box.onchange = () => {
    columns.symbol.forEach((symbol, i) => symbol === index && (shown[i] = box.checked));
    closeDetails();
    cracksLayer.redraw();
  };
  row.prepend(box);
  byId("legend").append(row);
});

showFacts([
  ["Old cracks matched", percent(alignment.matched_share_old)],
  ["New cracks matched", percent(alignment.matched_share_new)],
  ["Offset", metres(Math.hypot(...alignment.offset_m))],
  ["Residual", alignment.residual_mm !== null && `${fixed(alignment.residual_mm, 1)} mm`],
]);
start(changeDetails);
