// The panel under the table: all that is known of the selected node, or else the time by method.

/** The terms of a description list, from pairs of a title and its items. Those with no items are left out. */
function terms(facts) {
  const spaced = (items) => items.map((item) => (item instanceof Node ? item : html("bdi", {}, [item])));
  return facts.flatMap(([title, items]) => (items.length > 0 ? [html("dt", {}, [title]), html("dd", {}, spaced(items))] : []));
}

function link(text, action) {
  return Object.assign(html("button", {}, [text]), { onclick: action });
}

function showOverview(kernels, search) {
  const total = (group, key) => group.reduce((sum, kernel) => sum + kernel[key], 0);
  const groups = [...Map.groupBy(kernels, (kernel) => kernel.method.split(" ")[0])];
  groups.sort(([, a], [, b]) => total(b, "ms") - total(a, "ms"));
  const facts = groups.map(([method, group]) => [
    percent(total(group, "share")),
    [link(method, () => search(method)), `${duration(total(group, "ms"))} in ${group.length}`],
  ]);
  const content = kernels.length > 0 ? html("dl", {}, terms(facts)) : html("p", {}, ["The model runs no kernel."]);
  replaceChildren(byId("details"), [html("h2", {}, ["Time by method"]), content]);
}

function showDetails(node, select) {
  const links = (others) => others.map((other) => link(other.port ? other.name : `#${other.order} ${other.method}`, () => select(other)));
  const measures = () => [
    ["Time", [duration(node.ms), `${percent(node.share)} of the latency`, `calls: ${node.calls}`, `tasks: ${node.tasks}`, `threads: ${node.threads}`]],
    ["Rate", [`${node.gflop_per_s.toFixed(1)} GFLOP/s`, `${percent(node.share_of_peak, 0)} of peak`, `${node.gb_per_s.toFixed(1)} GB/s`]],
    ["May pass 100%", node.peak_note ? [node.peak_note] : []],
  ];
  const facts = [
    ["ONNX nodes", node.nodes],
    ["Reads", node.reads],
    ["Constants", node.weights],
    ["Writes", node.writes],
    ...(node.port ? [] : measures()),
    ["From", links(node.sources)],
    ["To", links(node.readers)],
  ];
  const title = node.port ? `${node.port} ${node.name}` : `#${node.order} ${node.method}`;
  replaceChildren(byId("details"), [html("h2", {}, [title]), html("dl", {}, terms(facts))]);
  byId("details").scrollTop = 0;
}
