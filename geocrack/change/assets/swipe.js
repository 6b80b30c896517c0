// The old imagery, laid on the new, left of a divider that the reader drags.
const dateText = (date) => date && new Date(date).toLocaleDateString("en-GB", { dateStyle: "long", timeZone: "UTC" });
const oldSources = data.old.sources.map((source) => placedSource(source, data.old));

/** How far the old imagery must move to fit the cracks near a place. */
function displacementAt(x, y) {
  let nearest = [x, y, 0, 0], least = Infinity;
  for (const anchor of data.anchors) {
    const distance = (anchor[0] - x) ** 2 + (anchor[1] - y) ** 2;
    if (distance < least) [nearest, least] = [anchor, distance];
  }
  return nearest.slice(2);
}

const oldLayer = canvasLayer({ zIndex: 1 }, (context, area, scale) => {
  const shift = displacementAt((area[0] + area[2]) / 2, (area[1] + area[3]) / 2);
  return paintImagery(context, area.map((edge, k) => edge - shift[k % 2]), scale, oldSources);
});

const divider = element("div", { class: "swipe", role: "slider", tabindex: 0, "aria-label": "Divider between the old imagery and the new" },
  ...data.dates.map((date, k) => element("span", {}, dateText(date) ?? ["Old", "New"][k])));
let dividerShare = 0.5;

function placeDivider(share = dividerShare) {
  dividerShare = Math.min(Math.max(share, 0), 1);
  divider.style.left = `${100 * dividerShare}%`;
  divider.setAttribute("aria-valuenow", Math.round(100 * dividerShare));
  const { x } = map.containerPointToLayerPoint([dividerShare * map.getSize().x, 0]);
  for (const [layer, edge] of [[oldLayer, -1e6], [imageryLayer, 1e6]]) {
    const half = `polygon(${edge}px -1e6px, ${x}px -1e6px, ${x}px 1e6px, ${edge}px 1e6px)`;
    if (map.hasLayer(layer)) layer.getContainer().style.clipPath = map.hasLayer(oldLayer) ? half : "";
  }
  divider.hidden = !map.hasLayer(oldLayer);
}

function startSwipe() {
  if (!oldSources.length) return byId("show-old").parentNode.remove();
  map.getContainer().append(divider);
  L.DomEvent.disableClickPropagation(divider);
  divider.onpointerdown = (event) => divider.setPointerCapture(event.pointerId);
  divider.onpointermove = (event) => {
    if (divider.hasPointerCapture(event.pointerId)) placeDivider(map.mouseEventToContainerPoint(event).x / map.getSize().x);
  };
  divider.onkeydown = (event) => {
    const step = { ArrowLeft: -0.05, ArrowRight: 0.05 }[event.key];
    if (!step) return;
    event.stopPropagation();
    placeDivider(dividerShare + step);
  };
  map.on("move zoomend viewreset resize layeradd layerremove", () => placeDivider());
  addSwitch("old", oldLayer);
  placeDivider();
}
