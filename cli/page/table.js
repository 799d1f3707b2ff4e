// The table of kernels, and the timeline, which has the same ones in the order of running.

const COLUMNS = [
  { title: "#", hint: "The order of running", key: "order", text: String, rising: true },
  { title: "Time", hint: "The median time in one run", key: "ms", text: duration },
  { title: "Share", hint: "Its part of the latency", key: "share", text: percent, coloured: true },
  { title: "Nodes", hint: "The nodes that it computes", key: "name", rising: true },
  { title: "Kernel", hint: "Its method. Point at one to see what it means", key: "method", tip: "meaning", rising: true },
  { title: "Writes", hint: "The shape of its result", key: "shape", rising: true },
  { title: "GFLOP/s", hint: "The plain arithmetic over its time", key: "gflop_per_s", text: (rate) => rate.toFixed(1) },
  {
    title: "Peak",
    hint: "That rate over this machine's in f32. A kernel marked * may pass 100%: select it to see why",
    key: "share_of_peak",
    text: (share) => percent(share, 0),
    mark: (kernel) => (kernel.peak_note ? "*" : ""),
  },
  { title: "GB/s", hint: "Its operands and results over its time", key: "gb_per_s", text: (rate) => rate.toFixed(1) },
  { title: "Calls", hint: "More than 1 inside a loop", key: "calls", text: String },
];

const collator = new Intl.Collator("en", { numeric: true });

function cellOf(kernel, { key, tip, text, mark, coloured }) {
  if (!text) return html("td", { title: tip ? `${kernel[key]}: ${kernel[tip]}` : kernel[key] }, [kernel[key]]);
  const heat = { class: `number heat ${inkOn(kernel)}`, style: `background: ${colour(kernel.heat)}` };
  return html("td", coloured ? heat : { class: "number" }, [text(kernel[key]) + (mark?.(kernel) ?? "")]);
}

class Table {
  #body = byId("table").tBodies[0];
  #rows = new Map();
  #headers = new Map();

  constructor(kernels, select) {
    for (const kernel of kernels) {
      const row = html("tr", { "data-node": kernel.number }, COLUMNS.map((column) => cellOf(kernel, column)));
      row.onclick = () => select(kernel);
      this.#rows.set(kernel, row);
    }
    for (const column of COLUMNS) {
      const button = html("button", { title: column.hint }, [column.title]);
      const header = html("th", { class: column.text ? "number" : "" }, [button]);
      header.onclick = () => this.#sortBy(column);
      this.#headers.set(column, header);
    }
    replaceChildren(byId("table").tHead.rows[0], this.#headers.values());
    this.#sortBy(COLUMNS.find(({ key }) => key === "ms"));
  }

  /** The kernels that the search leaves, from top to bottom. */
  shown() {
    return [...this.#rows].filter(([, row]) => !row.hidden).map(([kernel]) => kernel);
  }

  select(node) {
    this.#body.querySelector(".selected")?.classList.remove("selected");
    this.#rows.get(node)?.classList.add("selected");
    this.#rows.get(node)?.scrollIntoView({ block: "nearest" });
  }

  filter(matches) {
    for (const [kernel, row] of this.#rows) row.hidden = !matches(kernel);
    this.#body.querySelector(".selected")?.scrollIntoView({ block: "nearest" });
  }

  /** Sorting by the same column again reverses the order. */
  #sortBy(column) {
    const header = this.#headers.get(column);
    const rising = header.ariaSort ? header.ariaSort === "descending" : column.rising;
    for (const other of this.#headers.values()) other.ariaSort = null;
    header.ariaSort = rising ? "ascending" : "descending";
    const compare = column.text ? (a, b) => a - b : collator.compare;
    const inOrder = ([a], [b]) => (rising ? 1 : -1) * compare(a[column.key], b[column.key]) || a.order - b.order;
    this.#rows = new Map([...this.#rows].sort(inOrder));
    replaceChildren(this.#body, this.#rows.values());
    byId("scroller").scrollTop = 0;
  }
}

class Timeline {
  #bars = new Map();

  constructor(kernels, select) {
    const scale = 1000 / (kernels.reduce((sum, kernel) => sum + kernel.ms, 0) || 1);
    let x = 0;
    for (const kernel of kernels) {
      const width = kernel.ms * scale;
      const hint = svg("title", {}, [`${duration(kernel.ms)}  ${kernel.method}\n${kernel.name}`]);
      const bar = svg("rect", { x, width, height: 1, fill: colour(kernel.heat), "data-node": kernel.number }, [hint]);
      bar.onclick = () => select(kernel);
      this.#bars.set(kernel, bar);
      x += width;
    }
    replaceChildren(byId("timeline"), this.#bars.values());
  }

  select(node) {
    byId("timeline").querySelector(".selected")?.classList.remove("selected");
    this.#bars.get(node)?.classList.add("selected");
  }

  filter(matches) {
    for (const [kernel, bar] of this.#bars) bar.classList.toggle("unmatched", !matches(kernel));
  }
}
