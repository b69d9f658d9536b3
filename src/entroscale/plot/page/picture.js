// Saves the view as a PNG, with its key.

const KEY_LINE = 20;
const KEY_WIDTH = 230;

function savePicture(map, coloring, notes) {
  map.paintUpTo(Infinity);
  const listed = (coloring.legend ?? []).filter(([code]) => !coloring.hidden.has(code));
  const perColumn = Math.max(10, Math.floor((map.height - 60) / KEY_LINE));
  const width = map.width + KEY_WIDTH * Math.max(1, Math.ceil(listed.length / perColumn));
  const height = Math.max(map.height, 60 + perColumn * KEY_LINE) + 30;
  const canvas = element("canvas", { width: width * map.ratio, height: height * map.ratio });
  const pen = canvas.getContext("2d");
  pen.scale(map.ratio, map.ratio);
  const fill = (style, ...box) => Object.assign(pen, { fillStyle: style }).fillRect(...box);
  const write = (text, x, y, room, weight = "") =>
    Object.assign(pen, { fillStyle: "#1c2430", font: `${weight} 13px ${FONT}` }).fillText(text, x, y, room);

  fill("#fff", 0, 0, width, height);
  for (const layer of [map.canvas, map.overlay]) pen.drawImage(layer, 0, 0, map.width, map.height);
  write([document.title, ...notes].join(" · "), 12, height - 12, width - 24);
  const left = map.width + 12;
  write(shortened(coloring.name, 30), left, 30, KEY_WIDTH - 24, "600");
  listed.forEach(([code], i) => {
    const [x, y] = [left + KEY_WIDTH * Math.floor(i / perColumn), 54 + KEY_LINE * (i % perColumn)];
    fill(coloring.palette[code], x, y - 11, 12, 12);
    write(shortened(coloring.names[code], 28), x + 18, y, KEY_WIDTH - 40);
  });
  if (coloring.ticks) {
    const shades = coloring.palette.slice(0, -1).reverse();
    shades.forEach((shade, i) => fill(shade, left, 46 + 3 * i, 16, 3));
    coloring.ticks.forEach((tick, i) => write(tick, left + 24, 50 + 1.5 * shades.length * (2 - i), KEY_WIDTH - 40));
  }
  canvas.toBlob((blob) => download(blob, "map.png"));
}
