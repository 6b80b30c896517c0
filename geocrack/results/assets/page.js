// What all pages share. The page's scripts run in order, in one scope.
const map = leafletMap;
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

/** An element. Strings among the children become text, never markup. */
function element(tag, attributes = {}, ...children) {
  const node = ["svg", "path", "text"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const numberFormats = [0, 1, 2, 3].map((digits) =>
  new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }));

function fixed(value, decimals) {
  return value === null || Number.isNaN(value) ? "–" : numberFormats[decimals].format(value);
}

const rounded = (value) => String(Number(value.toPrecision(3)));

const BASEMAPS = {
  "OpenStreetMap (online)": [
    "https://tile.openstreetmap.org/{z}/{x}/{y}.png",
    '© <a href="https://www.openstreetmap.org/copyright">OpenStreetMap</a> contributors',
  ],
  "Esri World Imagery (online)": [
    "https://server.arcgisonline.com/ArcGIS/rest/services/World_Imagery/MapServer/tile/{z}/{y}/{x}",
    "Esri, Maxar, Earthstar Geographics and the GIS User Community",
  ],
};

/** No server is asked for anything until the reader picks one of these. */
function offerBasemaps(select) {
  let shown;
  select.append(...["None", ...Object.keys(BASEMAPS)].map((name) => element("option", {}, name)));
  select.addEventListener("change", () => {
    shown?.remove();
    const [url, attribution] = BASEMAPS[select.value] ?? [];
    const options = { attribution, maxNativeZoom: 19, maxZoom: 25, zIndex: 0 };
    if (url && map.getZoom() > options.maxZoom) map.setZoom(options.maxZoom, { animate: false });
    shown = url && L.tileLayer(url, options).addTo(map);
  });
}

/** Leaflet's own bar stops at a metre, and takes any flat unit for one. */
function addScaleBar(scaled) {
  const bar = element("div", { class: "scale-bar" });
  const update = () => {
    const middle = map.getSize().divideBy(2);
    const ends = [middle, middle.add([140, 0])].map((end) => map.containerPointToLatLng(end));
    const longest = map.distance(...ends);
    const power = 10 ** Math.floor(Math.log10(longest));
    const length = power * ([5, 2].find((factor) => factor * power <= longest) ?? 1);
    const units = scaled ? [[1000, "km"], [1, "m"], [0.001, "mm"]] : [[1, "px"]];
    const [size, unit] = units.find(([size]) => length >= size) ?? units.at(-1);
    bar.style.width = `${(140 * length) / longest}px`;
    bar.textContent = `${rounded(length / size)} ${unit}`;
  };
  Object.assign(L.control({ position: "bottomleft" }), { onAdd: () => bar }).addTo(map);
  map.on("moveend", update);
  update();
}

// Tiles cannot be loaded while printing, so the map keeps its size and is scaled to fit the paper.
const PRINTED_PX = [680, 560];
addEventListener("beforeprint", () => {
  const { x, y } = map.getSize(), zoom = Math.min(PRINTED_PX[0] / x, PRINTED_PX[1] / y);
  for (const [name, value] of Object.entries({ width: `${x}px`, height: `${y}px`, zoom })) {
    document.body.style.setProperty(`--printed-${name}`, value);
  }
});

map.attributionControl.setPrefix("Leaflet");
