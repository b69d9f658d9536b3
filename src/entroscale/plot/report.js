// Fills the report's map. Users' text reaches the page through textContent alone.

const MOST_DRAWN = 50000;
const HOVER_PIXELS = 10;

const byId = (id) => document.getElementById(id);
const counted = (number) => number.toLocaleString("en");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function unpack({ type, bytes }) {
  const text = atob(bytes);
  const raw = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) raw[i] = text.charCodeAt(i);
  return new window[type](raw.buffer);
}

// A fixed shuffle. The first rows in view are then a fair sample, and zooming in only adds to it.
function shuffled(n) {
  const order = new Uint32Array(n);
  for (let i = 0, seed = 1; i < n; i++) {
    seed = (seed * 48271) % 2147483647;
    const j = seed % (i + 1);
    order[i] = order[j];
    order[j] = i;
  }
  return order;
}

const data = JSON.parse(byId("data").textContent);
const x = unpack(data.x);
const y = unpack(data.y);
const order = shuffled(x.length);
const colorings = data.colorings.map((coloring) => ({
  ...coloring,
  codes: unpack(coloring.codes),
  values: coloring.values && unpack(coloring.values),
}));

const figures = JSON.parse(byId("figures").textContent);
await Bokeh.embed.embed_item(figures.map, "map");
await Bokeh.embed.embed_item(figures.histogram, "histogram");
const [plot, points, ring, colors] = ["map", "points", "ring", "colors"].map((name) =>
  Bokeh.documents[0].get_model_by_name(name),
);

let coloring = colorings[0];
let onlyCode = null;
let drawn = new Uint32Array(0);
let timer;

function draw() {
  const [{ start: left, end: right }, { start: bottom, end: top }] = [plot.x_range, plot.y_range];
  const { codes, palette } = coloring;
  const rows = new Uint32Array(MOST_DRAWN);
  let inView = 0;
  for (let i = 0; i < order.length; i++) {
    const row = order[i];
    if (x[row] < left || x[row] > right || y[row] < bottom || y[row] > top) continue;
    if (onlyCode !== null && codes[row] !== onlyCode) continue;
    if (inView < MOST_DRAWN) rows[inView] = row;
    inView++;
  }
  drawn = rows.subarray(0, Math.min(inView, MOST_DRAWN));
  const column = (value) => new Float32Array(drawn.length).map((_, i) => value(drawn[i]));
  colors.setv({ palette, high: palette.length });
  points.glyph.size = Math.min(9, Math.max(2.5, 70 / drawn.length ** 0.32));
  points.data_source.data = {
    x: column((row) => x[row]),
    y: column((row) => y[row]),
    shade: column((row) => codes[row] + 0.5),
  };
  byId("shown").textContent =
    inView > MOST_DRAWN
      ? `A random ${counted(MOST_DRAWN)} of the ${counted(inView)} rows in view. Zoom in for the rest.`
      : `Rows in view: ${counted(inView)}.`;
}

function drawSoon() {
  clearTimeout(timer);
  timer = setTimeout(draw, 60);
}

function describe(row, left, top) {
  const lines = colorings.map(({ name, names, codes, values }) =>
    names ? `${name}: ${names[codes[row]]}` : `${name}: ${+values[row].toPrecision(4)}`,
  );
  lines.unshift(data.names ? `${data.names[row]} (row ${row})` : `row ${row}`);
  const tip = byId("tip");
  tip.replaceChildren(...lines.map((textContent) => element("div", { textContent })));
  Object.assign(tip.style, { left: `${left + 16}px`, top: `${top + 16}px` });
  tip.hidden = false;
}

function hover(pointer) {
  byId("tip").hidden = true;
  if (!pointer) return;
  let nearest = null;
  let least = ((HOVER_PIXELS * (plot.x_range.end - plot.x_range.start)) / plot.frame_width) ** 2;
  for (const row of drawn) {
    const gap = (x[row] - pointer.x) ** 2 + (y[row] - pointer.y) ** 2;
    if (gap < least) [nearest, least] = [row, gap];
  }
  if (nearest !== null) describe(nearest, pointer.sx, pointer.sy);
}

function goTo(row) {
  const reach = Math.min(0.25, 15 / Math.sqrt(x.length));
  plot.x_range.setv({ start: x[row] - reach, end: x[row] + reach });
  plot.y_range.setv({ start: y[row] - reach, end: y[row] + reach });
  ring.data_source.data = { x: [x[row]], y: [y[row]] };
  showOnly(null);
  describe(row, plot.frame_width / 2, plot.frame_height / 2);
  byId("explorer").scrollIntoView({ block: "nearest" });
}

function categoryLegend({ legend, names, palette }) {
  const entries = legend.map(([code, count]) =>
    element(
      "button",
      {
        title: "Show these rows alone",
        ariaPressed: String(code === onlyCode),
        onclick: () => showOnly(code === onlyCode ? null : code),
      },
      element("span", { className: "dot", style: `background: ${palette[code]}` }),
      element("span", { textContent: names[code] }),
      element("small", { textContent: counted(count) }),
    ),
  );
  const more = names.length - legend.length;
  return more ? [...entries, element("small", { textContent: `and ${counted(more)} more` })] : entries;
}

function scaleLegend({ palette, ticks }) {
  const style = `background: linear-gradient(to right, ${palette.slice(0, -1).join()})`;
  const marks = ticks.map((textContent) => element("small", { textContent }));
  return [element("div", { className: "ramp", style }), element("div", { className: "ticks" }, ...marks)];
}

function showOnly(code) {
  onlyCode = code;
  byId("legend").replaceChildren(...(coloring.names ? categoryLegend : scaleLegend)(coloring));
  draw();
}

function rowCalled(text) {
  const names = data.names ?? [];
  if (names.includes(text)) return names.indexOf(text);
  if (/^\d+$/.test(text) && +text < x.length) return +text;
  return names.findIndex((name) => name.toLowerCase().includes(text.toLowerCase()));
}

byId("coloring").append(...colorings.map(({ name }) => element("option", { textContent: name })));
byId("coloring").onchange = ({ target }) => {
  coloring = colorings[target.selectedIndex];
  showOnly(null);
};
byId("search").oninput = ({ target }) => target.setCustomValidity("");
byId("search").onkeydown = ({ key, target }) => {
  if (key !== "Enter" || !target.value.trim()) return;
  const row = rowCalled(target.value.trim());
  if (row >= 0) goTo(row);
  target.setCustomValidity(row < 0 ? "No row has that name or number." : "");
  target.reportValidity();
};
for (const button of document.querySelectorAll("[data-row]")) {
  button.onclick = () => goTo(+button.dataset.row);
}
window.report = { hover, drawSoon };
showOnly(null);
