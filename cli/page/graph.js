// The graph's pane. Every box and edge is always there, but text is made only for the boxes in sight.

const LEGIBLE_SCALE = 0.35;
const LARGEST_SCALE = 2.5;

const ruler = new OffscreenCanvas(1, 1).getContext("2d");

function widthOf(text, strong = false) {
  ruler.font = strong ? "600 12px system-ui, sans-serif" : "11px system-ui, sans-serif";
  return ruler.measureText(text).width;
}

/** Cuts the text to a width: at its start if the end says more, as that of a node's name does. */
function shortened(text, width, { strong = false, keepEnd = false } = {}) {
  if (widthOf(text, strong) <= width) return text;
  const letters = Array.from(text);
  const cut = (count) => (keepEnd ? `…${letters.slice(-count).join("")}` : `${letters.slice(0, count).join("")}…`);
  let count = Math.min(letters.length, 60);
  while (count > 1 && widthOf(cut(count), strong) > width) --count;
  return cut(count);
}

function labelOf(node) {
  const inner = BOX.width - 20;
  const line = (x, y, style, text) => svg("text", { x: node.x + x, y: node.y + y, class: style }, [text]);
  if (node.port) {
    return svg("g", { class: "port" }, [
      line(0, -3, "strong", shortened(node.name, inner - 20, { strong: true, keepEnd: true })),
      line(0, 14, "", shortened(node.shape, inner - 20)),
    ]);
  }
  const time = duration(node.ms);
  return svg("g", { class: inkOn(node) }, [
    line(-inner / 2, -12, "strong", shortened(node.method, inner - widthOf(time) - 8, { strong: true })),
    line(inner / 2, -12, "time", time),
    line(-inner / 2, 4, "", shortened(node.name, inner, { keepEnd: true })),
    line(-inner / 2, 20, "", shortened(node.shape, inner)),
  ]);
}

function boxOf(node) {
  const place = { x: node.x - BOX.width / 2, y: node.y - BOX.height / 2, ...BOX, "data-node": node.number };
  const look = node.port ? { rx: BOX.height / 2, class: "port" } : { rx: 7, fill: colour(node.heat) };
  return svg("rect", { ...place, ...look }, [svg("title", {}, [node.nodes.join("\n") || node.name])]);
}

const edgeOf = (from, to, path) => svg("path", { d: path, class: isCarried(from, to) ? "carried" : "" });

class Graph {
  #pane = byId("graph");
  #nodes;
  #boxes;
  #labels = [];
  #matches = () => true;
  /** The point of the graph at the middle of the pane, and the pixels to one of its units. */
  #view = { x: 0, y: 0, scale: 1 };
  #bounds;

  constructor(nodes, select) {
    layOut(nodes);
    this.#nodes = nodes;
    this.#boxes = nodes.map(boxOf);
    replaceChildren(byId("boxes"), this.#boxes);
    const edges = nodes.flatMap((node) => pathsFrom(node).map(({ reader, path }) => edgeOf(node, reader, path)));
    replaceChildren(byId("edges"), edges);
    this.#bounds = byId("scene").getBBox();
    this.#listen(select);
    this.#showStart();
    new ResizeObserver(() => this.#look({})).observe(this.#pane);
  }

  /** Marks the node and its edges, and brings it into sight. It may be undefined. */
  select(node) {
    this.#pane.querySelector(".selected")?.classList.remove("selected");
    const pairs = node ? [...node.sources.map((from) => [from, node]), ...node.readers.map((to) => [node, to])] : [];
    replaceChildren(byId("selected-edges"), pairs.map(([from, to]) => edgeOf(from, to, edgePath(from, to))));
    if (!node) return;
    this.#boxes[node.number].classList.add("selected");
    if (this.#view.scale < LEGIBLE_SCALE) this.#look({ x: node.x, y: node.y, scale: 1 });
    else if (!this.#isInSight(node, -1)) this.#look({ x: node.x, y: node.y });
  }

  filter(matches) {
    this.#matches = matches;
    for (const node of this.#nodes) this.#boxes[node.number].classList.toggle("unmatched", !matches(node));
    this.#look({});
  }

  /** With a `margin` of 1, any part of the box counts; with -1, only the whole. */
  #isInSight(node, margin, { width, height } = this.#pane.getBoundingClientRect()) {
    const { x, y, scale } = this.#view;
    return (
      Math.abs(node.x - x) < (width / scale + margin * BOX.width) / 2 &&
      Math.abs(node.y - y) < (height / scale + margin * BOX.height) / 2
    );
  }

  #wholeView() {
    const { x, y, width, height } = this.#bounds;
    const scale = Math.min(1, this.#pane.clientWidth / (width + 80), this.#pane.clientHeight / (height + 80));
    return { x: x + width / 2, y: y + height / 2, scale };
  }

  /** The whole graph if it can be read, and otherwise its top. */
  #showStart() {
    const whole = this.#wholeView();
    if (whole.scale >= 0.65) return this.#look(whole);
    const top = this.#nodes.find((node) => node.layer === 0);
    const scale = 0.9;
    this.#look({ x: top.x, y: (this.#pane.clientHeight / 2 - 60) / scale, scale });
  }

  #look(change) {
    const size = this.#pane.getBoundingClientRect();
    const { x, y, scale } = Object.assign(this.#view, change);
    const shift = `${size.width / 2 - x * scale} ${size.height / 2 - y * scale}`;
    byId("scene").setAttribute("transform", `translate(${shift}) scale(${scale})`);
    const labelled = scale < LEGIBLE_SCALE ? [] : this.#nodes.filter((node) => this.#isInSight(node, 1, size));
    const labels = labelled.map((node) => {
      const label = (this.#labels[node.number] ??= labelOf(node));
      label.classList.toggle("unmatched", !this.#matches(node));
      return label;
    });
    replaceChildren(byId("labels"), labels);
  }

  #pan(right, down) {
    const { x, y, scale } = this.#view;
    this.#look({ x: x + right / scale, y: y + down / scale });
  }

  /** The point that lies `right` and `down` of the pane's middle stays in place. */
  #zoom(factor, right = 0, down = 0) {
    const { x, y, scale: before } = this.#view;
    const scale = Math.max(this.#wholeView().scale / 2, Math.min(LARGEST_SCALE, before * factor));
    const closer = 1 / before - 1 / scale;
    this.#look({ x: x + right * closer, y: y + down * closer, scale });
  }

  #listen(select) {
    const pane = this.#pane;
    let press = null;
    pane.onpointerdown = (event) => {
      if (event.button !== 0) return;
      press = { node: this.#nodes[nodeAt(event.target)], last: event, travel: 0 };
      pane.setPointerCapture(event.pointerId);
    };
    pane.onpointermove = (event) => {
      if (press?.last.pointerId !== event.pointerId) return;
      const [right, down] = [press.last.clientX - event.clientX, press.last.clientY - event.clientY];
      Object.assign(press, { last: event, travel: press.travel + Math.hypot(right, down) });
      this.#pan(right, down);
    };
    pane.onpointerup = () => {
      if (press?.travel < 4) select(press.node);
    };
    pane.onlostpointercapture = () => (press = null);
    pane.onwheel = (event) => {
      event.preventDefault();
      if (!event.ctrlKey && !event.metaKey) return this.#pan(event.deltaX, event.deltaY);
      const { x, y, width, height } = pane.getBoundingClientRect();
      const step = Math.max(-30, Math.min(30, event.deltaY));
      this.#zoom(Math.exp(-step / 100), event.clientX - x - width / 2, event.clientY - y - height / 2);
    };
    byId("zoom-in").onclick = () => this.#zoom(1.5);
    byId("zoom-out").onclick = () => this.#zoom(1 / 1.5);
    byId("fit").onclick = () => this.#look(this.#wholeView());
  }
}
