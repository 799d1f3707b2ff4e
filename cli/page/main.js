// Makes nodes of the profile, and keeps the selection and the search the same in every view.

/** The name that stands for a kernel: that of the node that does most of its work. */
function nameOf({ nodes }) {
  const main = nodes.find((node) => /^\S*(Conv|MatMul|Gemm|Attention)/.test(node)) ?? nodes[0] ?? "";
  return nodes.length > 1 ? `${main} +${nodes.length - 1}` : main;
}

/** The inputs, kernels and outputs, as the edges number them. Heat is a square root, so that lesser times show too. */
function nodesOf(profile, slowest) {
  const ports = (list, port) => list.map((entry) => ({ ...entry, port, nodes: [], method: "" }));
  const kernels = profile.kernels.map((kernel, position) => ({
    ...kernel,
    order: position + 1,
    name: nameOf(kernel),
    kind: profile.methods[kernel.method].kind,
    meaning: Object.values(profile.methods[kernel.method]).join(" ").trim(),
    share: kernel.ms / profile.latency_ms,
    heat: Math.sqrt(kernel.ms / (slowest || 1)),
  }));
  const nodes = [...ports(profile.inputs, "Input"), ...kernels, ...ports(profile.outputs, "Output")];
  nodes.forEach((node, number) => {
    const shape = (node.port === "Output" ? node.reads : node.writes).join(", ");
    const searched = [node.name, node.method, shape, ...node.nodes].join("\n").toLowerCase();
    Object.assign(node, { number, shape, searched, sources: [], readers: [] });
  });
  for (const [from, to] of profile.edges) {
    nodes[from].readers.push(nodes[to]);
    nodes[to].sources.push(nodes[from]);
  }
  return nodes;
}

function showSummary(profile, slowest) {
  document.title = `${profile.model}: isomorph profile`;
  byId("model").append(profile.model);
  const random = profile.random_inputs.length;
  replaceChildren(byId("summary"), terms([
    ["Latency", [duration(profile.latency_ms)]],
    ["Kernels", [String(profile.kernels.length)]],
    ["Threads", [String(profile.threads)]],
    ["Peak in f32", [`${profile.peak.gflop_per_s.toFixed(0)} GFLOP/s`]],
    ["Memory", [`${profile.peak.gb_per_s.toFixed(1)} GB/s`]],
    ["Random inputs", random > 0 ? [`${random} of ${profile.inputs.length}`] : []],
  ]));
  const stops = Array.from({ length: 17 }, (_, step) => colour(Math.sqrt(step / 16)));
  byId("ramp").style.background = `linear-gradient(to right, ${stops})`;
  byId("slowest").append(duration(slowest));
}

const profile = JSON.parse(byId("profile").textContent);
const slowest = profile.kernels.reduce((most, kernel) => Math.max(most, kernel.ms), 0);
const nodes = nodesOf(profile, slowest);
const kernels = nodes.filter((node) => !node.port);
showSummary(profile, slowest);
const table = new Table(kernels, select);
const views = [new Graph(nodes, select), new Timeline(kernels, select), table];
let selected;
let matches = () => true;

function select(node) {
  if (node && !matches(node)) search("");
  selected = node;
  for (const view of views) view.select(node);
  if (node) showDetails(node, select);
  else showOverview(kernels, search);
}

function search(text) {
  byId("search").value = text;
  const wanted = text.trim().toLowerCase();
  matches = (node) => node.searched.includes(wanted);
  for (const view of views) view.filter(matches);
  const found = table.shown();
  const share = found.reduce((sum, kernel) => sum + kernel.share, 0);
  byId("found").value = wanted ? `${found.length} of ${kernels.length}, ${percent(share)} of the latency` : "";
}

/** Selects the next or the previous row, and after the last the inputs and outputs that the search finds. */
function step(by) {
  const order = [...table.shown(), ...nodes.filter((node) => node.port && matches(node))];
  const position = order.indexOf(selected);
  select(order.at(position < 0 ? Math.min(by, 0) : (position + by) % order.length));
}

byId("search").oninput = (event) => search(event.target.value);
document.onkeydown = (event) => {
  const inSearch = event.target === byId("search");
  if (event.key === "ArrowDown" || event.key === "ArrowUp") step(event.key === "ArrowUp" ? -1 : 1);
  else if (event.key === "Enter" && inSearch) step(event.shiftKey ? -1 : 1);
  else if (event.key === "/" && !inSearch) byId("search").select();
  else if (event.key === "Escape") {
    search("");
    select();
  } else return;
  event.preventDefault();
};
select();
