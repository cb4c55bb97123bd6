const COLOURS = ["#1f6fd0", "#e07b12", "#2a9d55", "#9b51c9", "#0fa3b1", "#b5651d", "#d64f9b", "#7d8c1a"];
const ALONE = "#8d97a3";
const CHOSEN = "#d81e3f";
const DRAWN_EDGES = 15000; // More would make dragging lag. Zooming in reveals the rest.
const LABELS = 30;

const groupColour = (group) => COLOURS[group % COLOURS.length];

/** Images as dots and pairs as lines, with pan and zoom. An image whose position is null is left out. */
class Plot {
  constructor(canvas, [x, y], data, { inMetres = false, onChoose }) {
    Object.assign(this, { canvas, x, y, data, inMetres, image: -1, edge: -1, zoom: 1 });
    this.placed = data.name.map((_, k) => k).filter((k) => x[k] !== null);
    const range = (values) => [Math.min, Math.max].map((f) => this.placed.reduce((a, k) => f(a, values[k]), values[this.placed[0]]));
    const [[left, right], [top, bottom]] = [range(x), range(y)];
    this.centre = [(left + right) / 2, (top + bottom) / 2];
    this.extent = [right - left || 1, bottom - top || 1];

    let dragged = 0;
    canvas.onpointerdown = (event) => { dragged = 0; canvas.setPointerCapture(event.pointerId); };
    canvas.onpointermove = (event) => {
      if (!event.buttons) return void (canvas.title = data.name[this.nearest(event)] ?? "");
      dragged += Math.hypot(event.movementX, event.movementY);
      this.move(-event.movementX / this.scale, -event.movementY / this.scale);
    };
    canvas.onclick = (event) => {
      const image = this.nearest(event);
      if (dragged < 4 && image >= 0) onChoose(image);
    };
    canvas.ondblclick = (event) => this.zoomAt(event, 2);
    canvas.onwheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoomAt(event, Math.exp(-Math.max(-50, Math.min(50, event.deltaY)) / 100));
    };
    new ResizeObserver(() => this.redraw()).observe(canvas);
  }

  get size() { return [this.canvas.clientWidth, this.canvas.clientHeight]; }

  get scale() { return this.zoom * Math.min(...this.size.map((side, axis) => (side - 90) / this.extent[axis])); }

  pointed(event) {
    return [event.offsetX, event.offsetY].map((at, axis) => this.centre[axis] + (at - this.size[axis] / 2) / this.scale);
  }

  nearest(event) {
    const [x, y] = this.pointed(event);
    let [best, least] = [-1, (20 / this.scale) ** 2];
    for (const k of this.placed) {
      const distance = (this.x[k] - x) ** 2 + (this.y[k] - y) ** 2;
      if (distance < least) [best, least] = [k, distance];
    }
    return best;
  }

  move(dx, dy) {
    this.centre = [this.centre[0] + dx, this.centre[1] + dy];
    this.redraw();
  }

  zoomAt(event, factor) {
    const before = this.pointed(event);
    this.zoom = Math.max(1, this.zoom * factor);
    const after = this.pointed(event);
    this.move(before[0] - after[0], before[1] - after[1]);
  }

  choose(image, edge) {
    Object.assign(this, { image, edge });
    this.redraw();
  }

  redraw() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => this.draw());
  }

  draw() {
    const { canvas, data, scale, size: [width, height] } = this;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const X = (k) => (this.x[k] - this.centre[0]) * scale + width / 2;
    const Y = (k) => (this.y[k] - this.centre[1]) * scale + height / 2;
    const visible = this.placed.filter((k) => X(k) > 0 && X(k) < width && Y(k) > 0 && Y(k) < height);
    const radius = Math.min(5, 70 / Math.sqrt(visible.length));
    const isVisible = new Uint8Array(data.name.length);
    for (const k of visible) isVisible[k] = 1;

    const [from, to] = data.ends;
    const line = (edge) => {
      if (this.x[from[edge]] === null || this.x[to[edge]] === null) return;
      pen.beginPath();
      pen.moveTo(X(from[edge]), Y(from[edge]));
      pen.lineTo(X(to[edge]), Y(to[edge]));
      pen.stroke();
    };
    pen.strokeStyle = "#52627533";
    for (let edge = 0, drawn = 0; edge < from.length && drawn < DRAWN_EDGES * Math.min(1, radius); edge++) {
      if (isVisible[from[edge]] || isVisible[to[edge]]) line(edge), drawn++;
    }
    pen.strokeStyle = CHOSEN;
    from.forEach((end, edge) => (end === this.image || to[edge] === this.image) && line(edge));
    pen.lineWidth = 3;
    if (this.edge >= 0) line(this.edge);

    const disc = (k, radius) => {
      pen.beginPath();
      pen.arc(X(k), Y(k), radius, 0, 2 * Math.PI);
      pen.fill();
    };
    const taken = new Uint8Array(width * height); // In a crowd, one dot to each 2 × 2 pixels is enough.
    let colour;
    for (const k of visible) {
      const [pixel, own] = [(Y(k) & ~1) * width + (X(k) & ~1), data.degree[k] ? groupColour(data.group[k]) : ALONE];
      if (radius < 1 && taken[pixel]) continue;
      taken[pixel] = 1;
      if (own !== colour) pen.fillStyle = colour = own;
      if (radius < 1) pen.fillRect(X(k) & ~1, Y(k) & ~1, 2, 2);
      else disc(k, radius);
    }
    pen.fillStyle = CHOSEN;
    if (isVisible[this.image]) disc(this.image, 7);
    Object.assign(pen, { fillStyle: "#1c2530", font: "12px system-ui, sans-serif", textAlign: "center" });
    if (visible.length <= LABELS) for (const k of visible) pen.fillText(data.name[k].slice(-24), X(k), Y(k) - 10);
    if (this.inMetres) this.drawScale(pen, height);
  }

  drawScale(pen, height) {
    const metres = 10 ** Math.floor(Math.log10(200 / this.scale));
    pen.textAlign = "left";
    pen.fillRect(12, height - 12, metres * this.scale, 2);
    pen.fillText(metres >= 1000 ? `${metres / 1000} km` : `${metres} m`, 12, height - 18);
  }
}
