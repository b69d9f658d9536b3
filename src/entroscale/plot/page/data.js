// The page's rows and columns. Users' text reaches the page as text nodes alone.

const byId = (id) => document.getElementById(id);
const counted = (number) => number.toLocaleString("en");
const rowsCounted = (number) => `${counted(number)} ${number === 1 ? "row" : "rows"}`;
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const shortened = (text, limit) => (text.length > limit ? `${text.slice(0, limit - 1)}…` : text);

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

function where(rows, test) {
  const kept = new Uint32Array(rows.length);
  let count = 0;
  for (let i = 0; i < rows.length; i++) if (test(rows[i])) kept[count++] = rows[i];
  return kept.subarray(0, count);
}

// At most `limit` rows, evenly spaced.
function thinned(rows, limit) {
  const step = rows.length / limit;
  return step <= 1 ? rows : Uint32Array.from({ length: limit }, (_, i) => rows[Math.floor(i * step)]);
}

// The shortest decimal that stands for the same single-precision number.
function fromSingle(value) {
  for (let digits = 6; digits < 9; digits++) {
    const shorter = +value.toPrecision(digits);
    if (Math.fround(shorter) === value) return shorter;
  }
  return +value.toPrecision(9);
}

function rounded(value) {
  return String(Math.abs(value) >= 1000 ? Math.round(value) : +value.toPrecision(4));
}

// A column gives a row's `value`, for sorting and files, and its `text`, for the eye.
function numberColumn(name, values, texts) {
  const order = (row) => values[row];
  if (texts) return { name, value: (row) => texts[row], text: (row) => texts[row], order, isNumber: true };
  const isSingle = values instanceof Float32Array;
  const value = (row) => (isSingle ? fromSingle(values[row]) : values[row]);
  // Numbers that someone typed are short, and keep every digit. Computed ones are rounded.
  const isShort = (number) => !(number % 1) || +number.toPrecision(isSingle ? 6 : 12) === number;
  const isTyped = where(thinned(ALL, 1000), (row) => !isShort(value(row))).length === 0;
  const text = (row) => (Number.isNaN(values[row]) ? "" : (isTyped ? String : rounded)(value(row)));
  return { name, value, text, order, isNumber: true };
}

function categoryColumn({ name, names, unlabelled }, codes) {
  const value = (row) => (codes[row] === unlabelled ? "" : names[codes[row]]);
  return { name, value, text: (row) => names[codes[row]], order: (row) => codes[row] };
}

const data = JSON.parse(byId("data").textContent);
byId("data").remove();
const axes = data.axes.map(unpack);
const N = axes[0].length;
const ALL = new Uint32Array(N).map((_, row) => row);
const rowNumbers = data.rowNumbers ? unpack(data.rowNumbers) : ALL;
const marked = data.marked && unpack(data.marked);
const colorings = data.colorings.map((coloring) => {
  const codes = unpack(coloring.codes);
  const column = coloring.values
    ? numberColumn(coloring.name, unpack(coloring.values), coloring.texts)
    : categoryColumn(coloring, codes);
  return { ...coloring, codes, column, hidden: new Set() };
});
const nameOf = (row) => data.names[row];
const keyColumns = [
  numberColumn("row", rowNumbers),
  ...(data.names ? [{ name: "name", value: nameOf, text: nameOf, order: nameOf }] : []),
];

// In a fixed shuffle, no group lies on top of the others, and any first part is a fair sample.
const SHUFFLED = new Uint32Array(N);
for (let i = 0, seed = 1; i < N; i++) {
  seed = (seed * 48271) % 2147483647;
  const j = seed % (i + 1);
  SHUFFLED[i] = SHUFFLED[j];
  SHUFFLED[j] = i;
}
