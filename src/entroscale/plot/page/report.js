// The page's state, and its controls. A filter hides rows, and a selection lights some of the rest.

const PLAIN = { name: "", codes: new Uint8Array(N), palette: ["#1f5fa8"], hidden: new Set() };
const isShown = new Uint8Array(N).fill(1);
let coloring = colorings[data.opensOn] ?? PLAIN;
// It has `rows` and their `source`, and may have a `column` of its own and exact `markers`.
let selection = null;
let pinned = null;
let hovered = null;
let typing;

byId("map").dataset.mode = "move";
const map = new MapView({
  hover(row) {
    if (row !== hovered) showCard((hovered = row));
  },
  tap: pin,
  enclose: (rows, source, adds) => select({ rows: where(rows, (row) => isShown[row]), source }, adds),
  move: showCard,
});
const table = new RowTable((row) => {
  map.goTo(row);
  pin(row);
  byId("frame").scrollIntoView({ block: "nearest" });
});

function pin(row) {
  [pinned, hovered] = [row, null];
  showCard();
}

// The card and the ring follow their row, and go while it is hidden.
function showCard() {
  const visible = (row) => (row !== null && isShown[row] ? row : null);
  const [card, row] = [byId("card"), visible(hovered) ?? visible(pinned)];
  if (map.ring !== visible(pinned)) {
    map.ring = visible(pinned);
    map.drawOverlay();
  }
  card.hidden = row === null || !map.holds(map.placeOf(row));
  if (card.hidden) return;
  const number = `row ${rowNumbers[row]}`;
  const lines = [
    data.names ? `${shortened(nameOf(row), 300)} (${number})` : number,
    ...colorings.map(({ column }) => `${column.name}: ${shortened(column.text(row), 100)}`),
  ];
  byId("card-lines").replaceChildren(...lines.map((line) => element("div", {}, line)));
  byId("unpin").hidden = row !== pinned;
  const beside = (place, size, room) =>
    clamp(place + 14 + size < room ? place + 14 : place - 14 - size, 0, room - size);
  const [x, y] = map.placeOf(row);
  card.style.translate = `${beside(x, card.offsetWidth, map.width)}px ${beside(y, card.offsetHeight, map.height)}px`;
}

function flagsOf(rows) {
  const flags = new Uint8Array(N);
  for (let i = 0; i < rows.length; i++) flags[rows[i]] = 1;
  return flags;
}

function drawMap() {
  const isLit = selection ? flagsOf(selection.rows) : isShown;
  const shown = where(SHUFFLED, (row) => isShown[row]);
  const isGrey = (row) => coloring.codes[row] === coloring.unlabelled;
  const layerOf = (row) => (!isLit[row] ? 3 : marked?.[row] ? 0 : isGrey(row) ? 2 : 1);
  const layers = [{ rimmed: true }, {}, {}, { faded: true }].map((style, layer) => ({
    ...style,
    rows: where(shown, (row) => layerOf(row) === layer),
  }));
  map.names = (coloring.places ?? [])
    .filter(([code]) => !coloring.hidden.has(code))
    .map(([code, row]) => {
      // A cluster's number says nothing, so what sets the cluster apart goes under it.
      const name = coloring.names[code];
      const caption = /^\d+$/.test(name) ? captionsOf(coloring).get(code).slice(0, data.stopWords ? 2 : 1) : [];
      return { row, lines: [name, caption.join(", ")].filter(Boolean).map((line) => shortened(line, 26)) };
    });
  map.show(layers, coloring);
  const hidden = shown.length < N ? `${counted(shown.length)} of ` : "";
  const rings = marked ? ` Red rings: ${data.markedAs}.` : "";
  byId("shown").textContent = `${hidden}${rowsCounted(N)}${hidden && " shown"}.${rings}`;
}

function select(chosen, adds) {
  clearTimeout(typing); // A search that is still to come would undo this selection.
  if (adds && selection) {
    const [first, second] = [flagsOf(selection.rows), flagsOf(chosen.rows)];
    chosen = { rows: where(ALL, (row) => first[row] || second[row]), source: "Several selections" };
  }
  if (!chosen?.isSearch) byId("search").value = byId("matches").textContent = "";
  selection = chosen?.rows.length ? chosen : null;
  showSelection();
  drawMap();
}

function showSelection() {
  byId("selection").hidden = byId("jump").hidden = !selection;
  byId("overview").hidden = Boolean(selection);
  if (!selection) return;
  const rows = where(selection.rows, (row) => isShown[row]);
  const hidden = selection.rows.length - rows.length;
  byId("size").textContent = `${rowsCounted(rows.length)} selected`;
  byId("jump").textContent = `${rowsCounted(rows.length)} selected ↓`;
  byId("source").textContent = selection.source + (hidden ? ` (the filter hides ${counted(hidden)} more)` : "");
  byId("description").replaceChildren(...(rows.length > 1 ? description(rows, hidden ? null : selection.markers) : []));
  const own = selection.column ? [selection.column] : [];
  table.show(rows, [...keyColumns, ...own, ...colorings.map(({ column }) => column)]);
  byId("details").scrollTop = 0;
}

function selectCategory(code, { ctrlKey, metaKey, shiftKey }) {
  const { name, names, codes, markers } = coloring;
  const rows = where(ALL, (row) => codes[row] === code);
  select({ rows, source: `${name}: ${names[code]}`, markers: markers[code] }, ctrlKey || metaKey || shiftKey);
}

function filterText({ name, names, hidden }) {
  const isShort = hidden.size <= names.length / 2;
  const listed = names.filter((_, code) => hidden.has(code) === isShort);
  const more = listed.length > 3 ? ` and ${counted(listed.length - 3)} more` : "";
  const some = listed.slice(0, 3).map((each) => shortened(each, 30)).join(", ");
  return `${name}: ${listed.length ? `${isShort ? "not" : "only"} ${some}${more}` : "none"}`;
}

const filtered = () => colorings.filter(({ hidden }) => hidden.size);

function filter(changed, hidden) {
  changed.hidden = new Set(hidden);
  isShown.fill(1);
  for (const { codes, names, hidden } of filtered()) {
    const isKept = Uint8Array.from(names, (_, code) => !hidden.has(code));
    for (let row = 0; row < N; row++) isShown[row] &= isKept[codes[row]];
  }
  for (const box of byId("legend").querySelectorAll("input")) box.checked = !coloring.hidden.has(+box.value);
  const chip = (each) => element("button", { title: "Remove this filter", onclick: () => filter(each, []) }, `${filterText(each)} ×`);
  byId("filters").replaceChildren(...filtered().map(chip));
  showSelection();
  drawMap();
}

function categoryLegend({ legend, names, palette }) {
  const toggle = (code) => () => {
    if (!coloring.hidden.delete(code)) coloring.hidden.add(code);
    filter(coloring, coloring.hidden);
  };
  const lines = legend.map(([code, count]) => {
    const box = { type: "checkbox", value: code, checked: !coloring.hidden.has(code), onchange: toggle(code) };
    const choice = { className: "plain spread", title: `Select ${names[code]}`, onclick: (event) => selectCategory(code, event) };
    return element(
      "div",
      { className: "row" },
      element("input", { ...box, title: `Show or hide ${names[code]}`, style: `color: ${palette[code]}` }),
      element("button", choice, element("span", { className: "clipped" }, names[code]), element("span", { className: "count" }, counted(count))),
    );
  });
  const actions = element(
    "div",
    { className: "actions" },
    element("button", { id: "all", onclick: () => filter(coloring, []) }, "Show all"),
    element("button", { id: "none", onclick: () => filter(coloring, names.keys()) }, "Hide all"),
  );
  const more = names.length - legend.length;
  return [actions, ...lines, element("p", { className: "note" }, more ? `and ${counted(more)} more, which the search finds` : "")];
}

function scaleLegend({ palette, ticks }) {
  const style = `background: linear-gradient(to right, ${palette.slice(0, -1).join()})`;
  const marks = ticks.map((tick) => element("span", {}, tick));
  return [element("div", { className: "ramp", style }), element("div", { className: "spread note" }, ...marks)];
}

function showColoring() {
  const legend = coloring.names ? categoryLegend(coloring) : coloring.ticks ? scaleLegend(coloring) : [];
  byId("legend").replaceChildren(...legend);
  const captions = coloring.names ? [...captionsOf(coloring)].filter(([, caption]) => caption.length) : [];
  const entries = captions.slice(0, 30).map(([code, caption]) =>
    element(
      "button",
      { className: "entry", onclick: (event) => selectCategory(code, event) },
      element("span", { className: "dot", style: `background: ${coloring.palette[code]}` }),
      element("b", {}, shortened(coloring.names[code], 60)),
      element("span", { className: "note" }, caption.join(", ")),
    ),
  );
  byId("groups").lastChild.replaceChildren(...entries);
  byId("groups").hidden = !entries.length;
  drawMap();
}

let folded;

// Exact matches come first, then names that start with the text, then those that hold it.
function matches(text) {
  const lower = text.toLowerCase();
  folded ??= data.names?.map((name) => name.toLowerCase());
  const labelled = colorings
    .filter(({ names, texts }) => names ?? texts)
    .map(({ names, texts, codes }) => ({
      codes: names ? codes : ALL,
      isMatch: (names ?? texts).map((name) => name.toLowerCase() === lower),
    }));
  const number = /^\d+$/.test(text) ? +text : -1;
  const ranks = new Uint8Array(N).map((_, row) => {
    const at = folded ? folded[row].indexOf(lower) : -1;
    if (at === 0 && folded[row] === lower) return nameOf(row) === text ? 1 : 2;
    if (rowNumbers[row] === number) return 3;
    if (at >= 0) return at ? 5 : 4;
    return labelled.some(({ codes, isMatch }) => isMatch[codes[row]]) ? 6 : 0;
  });
  return where(ALL, (row) => ranks[row]).sort((a, b) => ranks[a] - ranks[b] || a - b);
}

function search(goesToFirst) {
  const text = byId("search").value.trim();
  const rows = text ? matches(text) : [];
  select({ rows, source: `Matches for “${text}”`, isSearch: true });
  byId("matches").textContent = text && `${rows.length ? rowsCounted(rows.length) : "No row"} found.`;
  const first = rows.find((row) => isShown[row]) ?? null;
  if (goesToFirst && first !== null) map.goTo(first);
  pin(goesToFirst ? first : null);
}

function clear() {
  select(null);
  pin(null);
}

byId("search").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(search, 300);
};
byId("search").onkeydown = ({ key }) => {
  if (key === "Enter") search(true);
};
byId("coloring").append(...colorings.map((each) => element("option", { selected: each === coloring }, each.name)));
byId("coloring").disabled = !colorings.length;
byId("coloring").onchange = ({ target }) => {
  coloring = colorings[target.selectedIndex];
  showColoring();
};
const modes = byId("tools").querySelectorAll("[data-mode]");
for (const button of modes) {
  button.onclick = () => {
    byId("map").dataset.mode = button.dataset.mode;
    for (const other of modes) other.ariaPressed = String(other === button);
  };
}
for (const button of document.querySelectorAll("[data-finding]")) {
  button.onclick = () => {
    const { heading, measure, ...packed } = data.findings[button.dataset.finding];
    const [rows, figures, values] = [unpack(packed.rows), unpack(packed.figures), new Float64Array(N)];
    rows.forEach((row, i) => (values[row] = +figures[i].toPrecision(3)));
    select({ rows, source: heading, column: measure && numberColumn(measure, values) });
    byId("clear").focus();
  };
}
byId("turning").hidden = axes.length < 3;
byId("turn").oninput = ({ target }) => map.turn(target.value);
byId("reset").onclick = () => map.reset();
byId("save").onclick = () => {
  const notes = [byId("shown").textContent.slice(0, -1), ...filtered().map(filterText)];
  savePicture(map, coloring, selection ? [...notes, `${selection.source} (in colour)`] : notes);
};
byId("clear").onclick = clear;
byId("unpin").onclick = () => pin(null);
byId("jump").onclick = (event) => {
  event.preventDefault(); // In a notebook's frame, the link would load the notebook.
  byId("selection").scrollIntoView();
};
document.onkeydown = (event) => {
  if (event.key === "Escape") clear();
  if (event.key === "/" && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").focus();
  }
};
showColoring();
