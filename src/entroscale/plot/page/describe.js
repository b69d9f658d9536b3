// Says what some rows have in common.

const MOST_LISTED = 5;
const LEAST_EFFECT = 0.5;
const stopWords = new Set(data.stopWords);
const patches = data.patches && Object.fromEntries(
  Object.entries(data.patches).map(([key, value]) => [key, value.bytes ? unpack(value) : value]),
);
let usualShares;

// The share of the rows' names in which each word stands.
function wordShares(rows) {
  const shares = new Map();
  for (const row of rows) {
    for (const word of new Set(nameOf(row).toLowerCase().match(/\p{L}[\p{L}\p{M}\p{N}]+/gu))) {
      if (!stopWords.has(word)) shares.set(word, (shares.get(word) ?? 0) + 1 / rows.length);
    }
  }
  return shares;
}

// The words that add most to the divergence of these rows' names from all the names.
function keywords(rows) {
  if (!data.stopWords) return [];
  usualShares ??= wordShares(thinned(SHUFFLED, 20000));
  const some = thinned(rows, 1000);
  return [...wordShares(some)]
    .map(([word, share]) => ({ word, share, lift: share / (usualShares.get(word) ?? 1 / 20000) }))
    .filter(({ share, lift }) => share * some.length > 1.5 && lift > 1.3)
    .sort((a, b) => b.share * Math.log(b.lift) - a.share * Math.log(a.lift))
    .slice(0, 8)
    .map(({ word }) => word);
}

function tally(rows, codes, length) {
  const counts = new Uint32Array(length);
  for (let i = 0; i < rows.length; i++) counts[codes[rows[i]]]++;
  return counts;
}

// Cohen's d for each column, as if every row were like its patch of the map. It is null where the
// rows fill too little of their patches for that. The columns have mean 0 and variance 1.
function estimatedMarkers(rows) {
  const { columns, codes, sizes, means, squares } = patches;
  const counts = tally(rows, codes, sizes.length);
  const filled = counts.reduce((sum, count, patch) => sum + count ** 2 / sizes[patch], 0);
  if (filled < rows.length / 2) return null;
  if (rows.length === N) return [];
  const markers = columns.map((name, column) => {
    const moment = (table, weight) =>
      counts.reduce((sum, _, patch) => sum + weight(patch) * table[patch * columns.length + column], 0);
    const [own, others] = [
      (patch) => counts[patch] / rows.length,
      (patch) => (sizes[patch] - counts[patch]) / (N - rows.length),
    ].map((weight) => [moment(means, weight), moment(squares, weight)]);
    const variance = (own[1] - own[0] ** 2 + others[1] - others[0] ** 2) / 2;
    return [name, (own[0] - others[0]) / Math.sqrt(Math.max(variance, 1e-4))];
  });
  return markers
    .filter(([, effect]) => Math.abs(effect) >= LEAST_EFFECT)
    .sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]))
    .slice(0, MOST_LISTED);
}

const markerText = ([name, effect]) => `${effect > 0 ? "high" : "low"} ${name}`;

// What sets each listed category apart, in a few words, by its code.
function captionsOf(coloring) {
  if (coloring.captions) return coloring.captions;
  const members = new Map(coloring.legend.map(([code]) => [code, []]));
  if (data.stopWords) for (const row of SHUFFLED) members.get(coloring.codes[row])?.push(row);
  const captions = [...members].map(([code, rows]) => {
    const words = keywords(rows);
    return [code, words.length ? words.slice(0, 5) : (coloring.markers[code] ?? []).slice(0, 3).map(markerText)];
  });
  return (coloring.captions = new Map(captions));
}

function bar(text, figure, share, color) {
  const style = `background: linear-gradient(to right, ${color}40 ${100 * share}%, #f3f5f8 0)`;
  const parts = [element("span", { className: "clipped", title: text }, text), element("span", { className: "count" }, figure)];
  return element("div", { className: "bar spread", style }, ...parts);
}

function markerBars(markers) {
  if (!markers?.length) {
    const why = markers ? "No column stands out." : "These rows are too few or too scattered to tell.";
    return [element("p", { className: "note" }, why)];
  }
  return markers.map((marker) => {
    const size = Math.abs(marker[1]);
    const figure = size < 10 ? `${size.toFixed(1)} sd` : "over 10 sd";
    return bar(markerText(marker), figure, Math.min(1, size / 5), marker[1] > 0 ? "#e8853a" : "#1f5fa8");
  });
}

function shareBars(rows, { codes, names, palette }) {
  const counts = tally(rows, codes, names.length);
  const present = [...counts.keys()].filter((code) => counts[code]).sort((a, b) => counts[b] - counts[a]);
  return present.slice(0, MOST_LISTED).map((code) => {
    const share = counts[code] / rows.length;
    const percent = share < 0.01 ? "<1" : share > 0.99 && share < 1 ? ">99" : Math.round(100 * share);
    return bar(names[code], `${counted(counts[code])} · ${percent}%`, share, palette[code]);
  });
}

// `markers` are the exact ones, where the rows are a whole category.
function description(rows, markers) {
  const part = (id, heading, children) => element("div", { className: id }, element("h3", {}, heading), ...children);
  const parts = [];
  const words = keywords(rows);
  if (words.length) parts.push(part("keywords", "Keywords", [element("p", {}, words.join(", "))]));
  if (patches && !words.length) {
    const heading = markers ? "Set apart by" : "Set apart by (estimated)";
    parts.push(part("markers", heading, markerBars(markers ?? estimatedMarkers(rows))));
  }
  for (const coloring of colorings) {
    if (coloring.names) parts.push(part("shares", coloring.name, shareBars(rows, coloring)));
  }
  return parts;
}
