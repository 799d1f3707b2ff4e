// The panel under the table: all that is known of the selected node, or else the time by method.

/** The terms of a description list, from pairs of a title and its items. Those with no items are left out. */
function terms(facts) {
  const spaced = (items) => items.map((item) => (item instanceof Node ? item : html("bdi", {}, [item])));
  return facts
    .filter(([, items]) => items.length > 0)
    .flatMap(([title, items]) => [html("dt", {}, [title]), html("dd", {}, spaced(items))]);
}

function link(text, action) {
  return Object.assign(html("button", {}, [text]), { onclick: action });
}

const note = (text) => html("bdi", { class: "note" }, [text]);

function showOverview(kernels, search) {
  const total = (group, key) => group.reduce((sum, kernel) => sum + kernel[key], 0);
  const groups = [...Map.groupBy(kernels, (kernel) => kernel.method.split(" ")[0])];
  groups.sort(([, a], [, b]) => total(b, "ms") - total(a, "ms"));
  const facts = groups.map(([method, group]) => [
    percent(total(group, "share")),
    [link(method, () => search(method)), `${duration(total(group, "ms"))} in ${group.length}`, note(group[0].kind)],
  ]);
  const content = kernels.length > 0 ? html("dl", {}, terms(facts)) : html("p", {}, ["The model runs no kernel."]);
  replaceChildren(byId("details"), [html("h2", {}, ["Time by method"]), content]);
}

function measuresOf(kernel) {
  const rates = [
    `${kernel.gflop_per_s.toFixed(1)} GFLOP/s`,
    `${percent(kernel.share_of_peak, 0)} of peak`,
    `${kernel.gb_per_s.toFixed(1)} GB/s`,
  ];
  const counts = ["calls", "tasks", "threads"].map((key) => `${key}: ${kernel[key]}`);
  return [
    ["Method", [kernel.meaning]],
    ["Time", [duration(kernel.ms), `${percent(kernel.share)} of the latency`, ...counts]],
    ["Rate", rates],
    ["May pass 100%", kernel.peak_note ? [kernel.peak_note] : []],
  ];
}

const titleOf = (node) => (node.port ? `${node.port} ${node.name}` : `#${node.order} ${node.method}`);

function showDetails(node, select) {
  const links = (others) => others.map((other) => link(titleOf(other), () => select(other)));
  const facts = [
    ["Nodes", node.nodes],
    ["Reads", node.reads],
    ["Constants", node.weights],
    ["Writes", node.writes],
    ...(node.port ? [] : measuresOf(node)),
    ["From", links(node.sources)],
    ["To", links(node.readers)],
  ];
  replaceChildren(byId("details"), [html("h2", {}, [titleOf(node)]), html("dl", {}, terms(facts))]);
  byId("details").scrollTop = 0;
}
