// Lays the graph out in layers, from top to bottom. An edge that skips layers runs in a lane, which has a slot in each
// of them. All the edges that leave one node share one lane.

const BOX = { width: 224, height: 60 };
const LAYER_PITCH = 92;
const LANE_WIDTH = 12;
const BOX_GAP = 24;
const MOST_LANE_SLOTS = 60000;
const SWEEPS = 7;

/** Nodes are numbered in the order of running, so only a loop makes an edge that does not lead forward. */
const isCarried = (from, to) => to.number <= from.number;

/** Puts each node below its sources, and then as low as its readers allow if that shortens more edges. */
function assignLayers(nodes) {
  const sourcesOf = (node) => node.sources.filter((source) => !isCarried(source, node));
  for (const node of nodes) {
    node.layer = sourcesOf(node).reduce((layer, source) => Math.max(layer, source.layer + 1), 0);
  }
  for (const node of nodes.toReversed()) {
    const readers = node.readers.filter((reader) => !isCarried(node, reader));
    if (readers.length === 0 || sourcesOf(node).length > 1) continue;
    node.layer = readers.reduce((layer, reader) => Math.min(layer, reader.layer - 1), Infinity);
  }
}

/** Gives each node its `slots`: that of its box, then those of its lane. Returns the slots of each layer. */
function makeSlots(nodes) {
  const layers = [];
  const addSlot = (node, width) => {
    const slot = { width, x: 0, above: [], below: [] };
    (layers[node.layer + node.slots.length] ??= []).push(slot);
    node.slots.push(slot);
  };
  const join = (upper, lower) => {
    upper.below.push(lower);
    lower.above.push(upper);
  };
  for (const node of nodes) {
    node.slots = [];
    node.span = node.readers.reduce((span, reader) => Math.max(span, reader.layer - node.layer), 0);
    addSlot(node, BOX.width + BOX_GAP);
  }
  // Lanes could grow with the square of the graph. The longest go without, and their edges are drawn straight.
  let slotsLeft = MOST_LANE_SLOTS;
  for (const node of nodes.toSorted((a, b) => a.span - b.span)) {
    slotsLeft -= Math.max(node.span - 1, 0);
    while (slotsLeft >= 0 && node.slots.length < node.span) {
      addSlot(node, LANE_WIDTH);
      join(node.slots.at(-2), node.slots.at(-1));
    }
    for (const reader of node.readers) {
      const last = node.slots[reader.layer - node.layer - 1];
      if (last && !isCarried(node, reader)) join(last, reader.slots[0]);
    }
  }
  return layers.filter(Boolean);
}

/** Moves the slots of a layer as near to their neighbours on one side as they can be without overlapping. */
function settle(layer, side) {
  for (const slot of layer) {
    // Slots of one kind attract each other most, which keeps both lanes and chains of boxes straight.
    const pull = (other) => (other.width === slot.width ? 20 : 1);
    const total = slot[side].reduce((sum, other) => sum + pull(other), 0);
    slot.wanted = total > 0 ? slot[side].reduce((sum, other) => sum + pull(other) * other.x, 0) / total : slot.x;
    slot.weight = total + 0.01;
  }
  layer.sort((a, b) => a.wanted - b.wanted);
  // Slots that collide join into a block, which lies at the weighted mean of their wishes.
  const blocks = [];
  let packed = 0;
  for (const slot of layer) {
    slot.x = packed + slot.width / 2;
    packed += slot.width;
    const block = { count: 1, weight: slot.weight, shift: slot.wanted - slot.x };
    while (blocks.length > 0 && blocks.at(-1).shift >= block.shift) {
      const left = blocks.pop();
      block.shift = (block.shift * block.weight + left.shift * left.weight) / (block.weight + left.weight);
      block.weight += left.weight;
      block.count += left.count;
    }
    blocks.push(block);
  }
  let next = 0;
  for (const { count, shift } of blocks) {
    for (let i = 0; i < count; ++i) layer[next++].x += shift;
  }
}

/** Sets each node's centre, `x` and `y`. */
function layOut(nodes) {
  assignLayers(nodes);
  const layers = makeSlots(nodes);
  for (let sweep = 0; sweep < SWEEPS; ++sweep) {
    const downward = sweep % 2 === 0;
    for (const layer of downward ? layers : layers.toReversed()) settle(layer, downward ? "above" : "below");
  }
  for (const node of nodes) {
    for (const slot of node.slots) slot.x = Math.round(slot.x);
    node.x = node.slots[0].x;
    node.y = node.layer * LAYER_PITCH;
  }
}

function curve(fromX, fromY, toX, toY) {
  const middle = (fromY + toY) / 2;
  return fromX === toX ? `V${toY}` : `C${fromX} ${middle} ${toX} ${middle} ${toX} ${toY}`;
}

/** The SVG path of an edge, from its source's slot numbered `first` on. */
function edgePath(from, to, first = 0) {
  if (isCarried(from, to)) {
    const [start, end] = [from.x + BOX.width / 2, to.x + BOX.width / 2];
    const far = Math.max(start, end) + 60;
    return `M${start} ${from.y + 12}C${far} ${from.y + 30} ${far} ${to.y - 30} ${end} ${to.y - 12}`;
  }
  let x = from.slots[first].x;
  let y = from.y + first * LAYER_PITCH + BOX.height / 2;
  let path = `M${x} ${y}`;
  for (const slot of from.slots.slice(first + 1, to.layer - from.layer)) {
    path += `${curve(x, y, slot.x, y + LAYER_PITCH - BOX.height)}v${BOX.height}`;
    x = slot.x;
    y += LAYER_PITCH;
  }
  const reach = BOX.width / 2 - 24;
  const entry = to.x + Math.max(-reach, Math.min(reach, Math.round((x - to.x) / 2)));
  return `${path}${curve(x, y, entry, to.y - BOX.height / 2 - 6)}v6`;
}

/** The paths of all the edges that leave a node. Each starts where the one before left the lane. */
function pathsFrom(node) {
  let drawn = 0;
  return node.readers.toSorted((a, b) => a.layer - b.layer).map((reader) => {
    const path = edgePath(node, reader, drawn);
    drawn = Math.max(drawn, Math.min(reader.layer - node.layer, node.slots.length) - 1);
    return { reader, path };
  });
}
