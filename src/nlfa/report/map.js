// The map of the rows, on the two factors that the reader chooses. A user's text goes in only as text nodes.

const REACH = 16; // pixels from a dot within which the pointer picks it
const MARGIN = { left: 58, right: 12, top: 10, bottom: 46 };

function drawn(parent, tag, attributes, text) {
  const svg = parent.closest("svg");
  const child = svg ? document.createElementNS(svg.namespaceURI, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  if (text !== undefined) child.textContent = text;
  return parent.appendChild(child);
}

function written(value, digits) {
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }).replace("-", "\u2212");
}

// A linear scale that holds all the values, with round ticks.
function scaleOf(values, from, to) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const pad = 0.04 * (most - least) || 1;
  const [low, high] = [least - pad, most + pad];
  const rough = (high - low) / 8;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((times) => times * power >= rough);
  const ticks = [];
  for (let k = Math.ceil(low / step) || 0; k * step <= high; k++) ticks.push(k * step);
  const digits = Math.max(0, -Math.floor(Math.log10(step)));
  return { at: (value) => from + ((value - low) / (high - low)) * (to - from), ticks, digits };
}

class RowMap {
  constructor(section, data) {
    this.data = data;
    this.svg = section.querySelector("svg");
    this.tip = section.querySelector("#map-tip");
    this.hiddenGroups = new Set();
    this.unusual = new Set(data.unusual);
    this.choices = ["#map-across", "#map-up"].map((id) => section.querySelector(id));
    this.pair = [0, 1];
    for (const part of section.querySelectorAll(".still, .live")) part.hidden = part.classList.contains("still");
    section.querySelector("#map-axes").hidden = data.factors.length < 2;
    this.choices.forEach((choice, side) => {
      data.factors.forEach((name, k) => choice.add(new Option(name, k, false, k === side)));
      choice.addEventListener("change", () => this.choose(side));
    });
    if (data.title !== null) this.addLegend(section.querySelector("#map-legend"));
    for (const type of ["pointermove", "pointerdown"]) this.svg.addEventListener(type, (event) => this.point(event));
    this.svg.addEventListener("pointerleave", (event) => event.pointerType === "touch" || this.show(null));
    this.svg.addEventListener("blur", () => this.show(null));
    this.svg.addEventListener("keydown", (event) => this.step(event));
    window.addEventListener("resize", () => this.width === this.svg.parentNode.clientWidth || this.draw());
    this.draw();
  }

  // Choosing the other axis's factor swaps the two.
  choose(side) {
    const chosen = Number(this.choices[side].value);
    if (chosen === this.pair[1 - side]) this.choices[1 - side].value = this.pair[1 - side] = this.pair[side];
    this.pair[side] = chosen;
    this.draw();
  }

  addLegend(box) {
    drawn(box, "strong", {}, this.data.title);
    this.data.groups.forEach((name, group) => {
      const button = drawn(box, "button", { "aria-pressed": true });
      drawn(button, "span", { class: "swatch" }).style.background = this.data.colours[group];
      drawn(button, "bdi", {}, name);
      button.addEventListener("click", () => {
        const shown = this.hiddenGroups.delete(group);
        if (!shown) this.hiddenGroups.add(group);
        button.setAttribute("aria-pressed", shown);
        this.draw();
      });
    });
  }

  // A model with one factor has the rows' order as its other axis.
  axis(k, from, to) {
    const { factors, means, stds, positions } = this.data;
    const isFactor = k < factors.length;
    const values = isFactor ? means[k].map((value) => value / 100) : positions;
    const name = isFactor ? factors[k] : "position in the table";
    const doubt = (row) => (isFactor ? stds[k][row] / 100 : 0);
    return { name, values, doubt, isFactor, ...scaleOf(values, from, to) };
  }

  draw() {
    const { svg, data } = this;
    this.width = svg.parentNode.clientWidth;
    this.height = Math.max(300, Math.round(0.72 * this.width));
    const [left, right, top, bottom] = [MARGIN.left, this.width - MARGIN.right, MARGIN.top, this.height - MARGIN.bottom];
    const [x, y] = (this.axes = [this.axis(this.pair[0], left, right), this.axis(this.pair[1], bottom, top)]);
    svg.setAttribute("viewBox", `0 0 ${this.width} ${this.height}`);
    svg.replaceChildren();
    for (const tick of x.ticks) {
      drawn(svg, "path", { class: tick ? "grid" : "grid zero", d: `M${x.at(tick)} ${top}V${bottom}` });
      drawn(svg, "text", { x: x.at(tick), y: bottom + 16, "text-anchor": "middle" }, written(tick, x.digits));
    }
    for (const tick of y.ticks) {
      drawn(svg, "path", { class: tick ? "grid" : "grid zero", d: `M${left} ${y.at(tick)}H${right}` });
      const text = y.isFactor ? written(tick, y.digits) : tick.toLocaleString("en", { notation: "compact" });
      drawn(svg, "text", { x: left - 6, y: y.at(tick) + 4, "text-anchor": "end" }, text);
    }
    drawn(svg, "text", { class: "axis", x: (left + right) / 2, y: this.height - 8 }, x.name);
    drawn(svg, "text", { class: "axis", transform: `translate(14 ${(top + bottom) / 2}) rotate(-90)` }, y.name);
    const radius = Math.min(4, Math.max(2, 110 / Math.sqrt(data.rows.length)));
    const dots = drawn(svg, "g", { class: "dots" });
    this.visible = [...data.rows.keys()].filter((row) => !this.hiddenGroups.has(data.codes[row]));
    for (const row of this.visible) {
      const [cx, cy] = this.place(row);
      drawn(dots, "circle", { cx, cy, r: radius, fill: data.colours[data.codes[row]] });
      if (this.unusual.has(row)) drawn(svg, "circle", { class: "ring", cx, cy, r: radius + 3 });
    }
    this.marker = drawn(svg, "g", { class: "marker" });
    this.show(null);
  }

  place(row) {
    return this.axes.map((axis) => axis.at(axis.values[row]));
  }

  point(event) {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.svg.getScreenCTM().inverse());
    let [nearest, least] = [null, REACH];
    for (const row of this.visible) {
      const [x, y] = this.place(row);
      const distance = Math.hypot(x - at.x, y - at.y);
      if (distance <= least) [nearest, least] = [row, distance];
    }
    this.show(nearest);
  }

  // The arrow keys go through the rows in their order along that axis.
  step(event) {
    const move = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowDown: [1, -1], ArrowUp: [1, 1] }[event.key];
    if (event.key === "Escape") this.show(null);
    if (!move || !this.visible.length) return;
    event.preventDefault();
    const { values } = this.axes[move[0]];
    const order = [...this.visible].sort((a, b) => move[1] * (values[a] - values[b]));
    this.show(order[(order.indexOf(this.current) + 1) % order.length]);
  }

  show(row) {
    const { tip, data } = this;
    this.current = row;
    this.marker.replaceChildren();
    tip.replaceChildren();
    tip.hidden = row === null;
    if (row === null) return;
    const [cx, cy] = this.place(row);
    const [dx, dy] = this.axes.map((axis) => Math.abs(axis.at(axis.doubt(row)) - axis.at(0)));
    drawn(this.marker, "path", { d: `M${cx - dx} ${cy}h${2 * dx}M${cx} ${cy - dy}v${2 * dy}` });
    drawn(this.marker, "circle", { cx, cy, r: 5, fill: data.colours[data.codes[row]] });
    const line = (name, value) => {
      const box = drawn(tip, "div", {});
      drawn(box, "bdi", {}, name);
      box.append(": ");
      drawn(box, "bdi", {}, value);
    };
    drawn(tip, "strong", {}, data.rows[row]);
    if (data.title !== null) line(data.title, data.values?.[row] ?? data.groups[data.codes[row]]);
    for (const axis of this.axes.filter((each) => each.isFactor)) {
      line(axis.name, `${written(axis.values[row], 2)} \u00b1 ${written(axis.doubt(row), 2)}`);
    }
    if (this.unusual.has(row)) drawn(tip, "div", {}, "This row stands out from the rest.");
    tip.style.left = "0";
    const beside = cx > this.width / 2 ? cx - 12 - tip.offsetWidth : cx + 12;
    tip.style.left = `${Math.max(0, Math.min(beside, this.width - tip.offsetWidth))}px`;
    tip.style.top = `${cy > this.height / 2 ? cy - 12 - tip.offsetHeight : cy + 12}px`;
  }
}

const mapData = document.getElementById("map-data");
if (mapData) new RowMap(document.getElementById("map"), JSON.parse(mapData.textContent));
