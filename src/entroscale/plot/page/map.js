// The map: its view, its gestures, and the names and rings that lie over its points.

const FRAME_MILLISECONDS = 20;
const RESTING_MILLISECONDS = 80;
const FADED = 0xffe6e2df;
const FONT = "system-ui, sans-serif";

class MapView {
  // `on` has `hover(row)`, `tap(row)`, `enclose(rows, how, adds)` and `move()`.
  constructor(on) {
    Object.assign(this, { on, node: byId("map"), canvas: byId("points"), overlay: byId("overlay") });
    Object.assign(this, { x: axes[0], y: axes[1], transform: libraries.zoomIdentity });
    Object.assign(this, { layers: [], names: [], ring: null, outline: null, speed: 1000, frame: 0 });
    this.painter = painterFor(this.canvas);
    this.canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
    this.canvas.addEventListener("webglcontextrestored", () => {
      this.painter = painterFor(this.canvas);
      this.show(this.layers, this.coloring);
    });
    this.zoom = libraries
      .zoom()
      .scaleExtent([0.5, 20000])
      .clickDistance(4)
      .filter((event) => event.type === "wheel" || !(event.button || this.outlineFor(event)))
      .on("zoom", ({ transform }) => {
        this.transform = transform;
        this.redraw();
      });
    this.target = libraries.select(this.node).call(this.zoom);
    this.listen();
    this.resize();
    new ResizeObserver(() => this.resize()).observe(this.node);
  }

  resize() {
    [this.width, this.height] = [this.node.clientWidth || 1, this.node.clientHeight || 1];
    this.ratio = Math.min(devicePixelRatio, 2);
    for (const canvas of [this.canvas, this.overlay]) {
      canvas.width = Math.round(this.width * this.ratio);
      canvas.height = Math.round(this.height * this.ratio);
    }
    this.fit = 0.92 * Math.min(this.width / data.extent[0], this.height / data.extent[1]);
    this.redraw();
  }

  // The pixels in one unit of the map, and the place of its origin.
  get view() {
    const [left, top] = this.transform.apply([this.width / 2, this.height / 2]);
    return { unit: this.fit * this.transform.k, left, top };
  }

  placeOf(row) {
    const { unit, left, top } = this.view;
    return [left + unit * this.x[row], top - unit * this.y[row]];
  }

  holds([left, top]) {
    return left >= 0 && left <= this.width && top >= 0 && top <= this.height;
  }

  turn(degrees) {
    const [cos, sin] = [Math.cos, Math.sin].map((part) => part((degrees * Math.PI) / 180));
    this.x = axes[0].map((first, row) => cos * first + sin * axes[2][row]);
    this.show(this.layers, this.coloring);
  }

  reset() {
    this.zoom.transform(this.target, libraries.zoomIdentity);
  }

  goTo(row) {
    this.zoom.scaleTo(this.target, Math.max(this.transform.k, Math.sqrt(N) / 100));
    const [left, top] = this.transform.invert(this.placeOf(row));
    this.zoom.translateTo(this.target, left, top);
  }

  // Layers come from the top down. Each has `rows`, and may be `faded` or `rimmed`.
  show(layers, coloring) {
    Object.assign(this, { layers, coloring });
    this.count = layers.reduce((sum, { rows }) => sum + rows.length, 0);
    const [places, colors] = [new Float32Array(2 * this.count), new Uint32Array(this.count)];
    const { x, y } = this;
    const { codes, palette } = coloring;
    const packed = Uint32Array.from(palette, (hex) => parseInt(`ff${hex.match(/\w\w/g).reverse().join("")}`, 16));
    let at = 0;
    for (const { rows, faded } of layers) {
      for (let i = 0; i < rows.length; i++, at++) {
        places[2 * at] = x[rows[i]];
        places[2 * at + 1] = y[rows[i]];
        colors[at] = faded ? FADED : packed[codes[rows[i]]];
      }
    }
    this.places = places;
    this.painter.load(places, new Uint8Array(colors.buffer));
    this.redraw();
  }

  redraw() {
    this.painted = 0;
    this.node.ariaBusy = "true";
    this.frame ||= requestAnimationFrame(() => this.step());
  }

  // A frame draws as many points as this machine has time for, and later frames add the rest.
  step() {
    if (!this.painted) {
      this.drawOverlay();
      this.on.move();
      this.movedAt = performance.now();
    }
    const [start, before] = [performance.now(), this.painted];
    const time = start - this.movedAt > 150 ? RESTING_MILLISECONDS : FRAME_MILLISECONDS;
    const budget = Math.max(5000, Math.round(this.speed * time));
    this.paintUpTo(before + budget);
    const speed = (this.painted - before) / Math.max(1, performance.now() - start);
    if (this.painted - before === budget) this.speed = (this.speed + speed) / 2;
    this.frame = this.painted < this.count ? requestAnimationFrame(() => this.step()) : 0;
    this.node.ariaBusy = String(this.painted < this.count);
  }

  paintUpTo(limit) {
    if (!this.painted) this.painter.clear();
    const { ratio, view } = this;
    const room = Math.min(this.width, this.height) / 650;
    const sizeFor = (count) => (85 * Math.sqrt(room * this.transform.k)) / count ** 0.31;
    const usual = clamp(sizeFor(N), 1, 9);
    let start = 0;
    for (const { rows, faded, rimmed } of this.layers) {
      const stop = Math.min(start + rows.length, limit);
      // A few rows must show among a million.
      const least = faded ? 0 : Math.min(7, 0.6 * sizeFor(rows.length));
      const rim = rimmed ? clamp(least / 4, 0.7, 1.8) : 0;
      const style = { ...view, size: Math.max(usual, least) + 2 * rim, rim };
      for (const name in style) style[name] *= ratio;
      if (this.painted < stop) this.painter.paint(this.painted, stop, style);
      this.painted = Math.max(this.painted, stop);
      start += rows.length;
    }
  }

  drawOverlay() {
    const pen = this.overlay.getContext("2d");
    pen.setTransform(this.ratio, 0, 0, this.ratio, 0, 0);
    pen.clearRect(0, 0, this.width, this.height);
    Object.assign(pen, { textAlign: "center", textBaseline: "middle", lineJoin: "round" });
    this.drawNames(pen);
    Object.assign(pen, { strokeStyle: "#1c2430", fillStyle: "#1f5fa81a", lineWidth: 2 });
    if (this.ring !== null) {
      pen.beginPath();
      pen.arc(...this.placeOf(this.ring), 9, 0, 7);
      pen.stroke();
    }
    if (this.outline) {
      const path = new Path2D(`M${this.outline.corners.join("L")}Z`);
      pen.lineWidth = 1;
      pen.fill(path);
      pen.stroke(path);
    }
  }

  // Names go on first, and then their captions. Any that would cover another waits for a closer view.
  drawNames(pen) {
    const size = this.width < 500 ? 11 : 13;
    const taken = [];
    const write = ({ row, lines }, line) => {
      const [across, down] = this.placeOf(row);
      if (!lines[line] || !this.holds([across, down])) return false;
      pen.font = line ? `${size - 2}px ${FONT}` : `600 ${size}px ${FONT}`;
      const [wide, tall] = [pen.measureText(lines[line]).width / 2 + 4, size / 2 + 2];
      // A name on the very spot would hide a small cluster.
      const [x, y] = [clamp(across, wide, this.width - wide), down + (line + 0.7) * (2 * tall + 1)];
      if (taken.some((box) => Math.abs(box.x - x) < box.wide + wide && Math.abs(box.y - y) < box.tall + tall)) return false;
      pen.beginPath();
      pen.roundRect(x - wide, y - tall, 2 * wide, 2 * tall, 4);
      Object.assign(pen, { fillStyle: "#ffffffc0" }).fill();
      // With no edge, the plate would pass for a gap in the cluster.
      Object.assign(pen, { strokeStyle: "#1c243040", lineWidth: 1 }).stroke();
      Object.assign(pen, { fillStyle: "#1c2430" }).fillText(lines[line], x, y + 1);
      taken.push({ x, y, wide, tall });
      return true;
    };
    for (const name of this.names.filter((each) => write(each, 0))) write(name, 1);
  }

  // The row that is drawn nearest to a place, or null.
  rowAt([across, down], pixels) {
    const { unit, left, top } = this.view;
    const [x, y, places] = [(across - left) / unit, (top - down) / unit, this.places];
    let [nearest, least, at] = [null, (pixels / unit) ** 2, 0];
    for (const { rows, faded, rimmed } of this.layers) {
      if (nearest !== null && faded) break;
      for (let i = 0; i < rows.length; i++, at += 2) {
        const gap = (places[at] - x) ** 2 + (places[at + 1] - y) ** 2;
        if (gap < least) [nearest, least] = [rows[i], gap];
      }
      if (nearest !== null && rimmed) break;
    }
    return nearest;
  }

  // A ray from a point inside an outline crosses it an odd number of times.
  rowsWithin(corners) {
    const { unit, left, top } = this.view;
    const edges = Array.from({ length: Math.ceil(this.height) + 1 }, () => []);
    const sides = corners.map((corner, i) => [...corner, ...corners.at(i - 1)]);
    for (const side of sides) {
      const last = Math.min(this.height, Math.max(side[1], side[3]));
      for (let line = Math.max(0, Math.floor(Math.min(side[1], side[3]))); line <= last; line++) edges[line].push(side);
    }
    return where(ALL, (row) => {
      const [x, y] = [left + unit * this.x[row], top - unit * this.y[row]];
      if (x < 0 || x > this.width || y < 0 || y > this.height) return false;
      let isInside = false;
      for (const [x0, y0, x1, y1] of edges[Math.floor(y)]) {
        if (y0 > y !== y1 > y && x < x0 + ((y - y0) * (x1 - x0)) / (y1 - y0)) isInside = !isInside;
      }
      return isInside;
    });
  }

  outlineFor({ shiftKey }) {
    const { mode } = this.node.dataset;
    return mode !== "move" ? mode : shiftKey && "lasso";
  }

  listen() {
    const { node, on } = this;
    const placeOf = ({ clientX, clientY }) => {
      const { left, top } = node.getBoundingClientRect();
      return [clientX - left, clientY - top];
    };
    const box = ([x0, y0], [x1, y1]) => [[x0, y0], [x1, y0], [x1, y1], [x0, y1]];
    let hasEnclosed = false;
    let reach = 10;
    node.onpointerdown = (event) => {
      [hasEnclosed, reach] = [false, event.pointerType === "mouse" ? 10 : 22];
      const how = event.isPrimary && !event.button && this.outlineFor(event);
      this.outline = how ? { how, corners: [placeOf(event)] } : null;
      if (how) node.setPointerCapture(event.pointerId);
    };
    node.onpointermove = (event) => {
      const { outline } = this;
      if (outline) {
        if (outline.how === "box") outline.corners = box(outline.corners[0], placeOf(event));
        else outline.corners.push(placeOf(event));
        this.drawOverlay();
      } else if (event.pointerType === "mouse") {
        on.hover(event.buttons ? null : this.rowAt(placeOf(event), 10));
      }
    };
    node.onpointerup = node.onpointercancel = (event) => {
      if (!this.outline) return;
      const { how, corners } = this.outline;
      const [x0, y0] = corners[0];
      this.outline = null;
      hasEnclosed = event.type === "pointerup" && corners.some(([x, y]) => Math.hypot(x - x0, y - y0) > 5);
      if (hasEnclosed) on.enclose(this.rowsWithin(corners), `In the ${how}`, event.ctrlKey || event.metaKey);
      this.drawOverlay();
    };
    // Otherwise Chrome takes a quick stroke for a fling, and spends the next tap on stopping it.
    node.addEventListener("touchmove", (event) => this.outline && event.preventDefault(), { passive: false });
    node.onpointerleave = () => on.hover(null);
    node.onclick = (event) => hasEnclosed || on.tap(this.rowAt(placeOf(event), reach));
    node.onkeydown = (event) => {
      const move = (x, y) => () => this.zoom.translateBy(this.target, x / this.transform.k, y / this.transform.k);
      const magnify = (factor) => () => this.zoom.scaleBy(this.target, factor);
      const action = {
        ArrowLeft: move(60, 0),
        ArrowRight: move(-60, 0),
        ArrowUp: move(0, 60),
        ArrowDown: move(0, -60),
        "+": magnify(1.5),
        "=": magnify(1.5),
        "-": magnify(1 / 1.5),
        0: () => this.reset(),
        Enter: () => on.enclose(this.rowsWithin(box([0, 0], [this.width, this.height])), "In view", false),
      }[event.key];
      if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action();
    };
  }
}
