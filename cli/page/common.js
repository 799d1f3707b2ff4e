// Names come from the model. They enter the page through these two functions alone, and so only as text.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children) element.append(child);
  return element;
}

const html = (tag, attributes = {}, children = []) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, children = []) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const byId = (id) => document.getElementById(id);

function replaceChildren(parent, children) {
  parent.replaceChildren();
  filled(parent, {}, children);
}

/** The number of the node that an event's target belongs to, or NaN. */
const nodeAt = (target) => Number(target.closest("[data-node]")?.dataset.node);

function duration(ms) {
  if (ms >= 999.995) return `${(ms / 1000).toFixed(2)} s`;
  if (ms >= 1) return `${ms.toFixed(2)} ms`;
  return ms >= 1e-3 ? `${(ms * 1e3).toFixed(1)} µs` : `${(ms * 1e6).toFixed(0)} ns`;
}

const percent = (share, digits = 1) => `${(100 * share).toFixed(digits)}%`;

const HEAT_STOPS = [[255, 250, 235], [254, 222, 150], [250, 160, 80], [214, 62, 42], [135, 15, 45]];

/** The colour for a heat from 0 to 1. */
function colour(heat) {
  const place = heat * (HEAT_STOPS.length - 1);
  const low = Math.min(Math.floor(place), HEAT_STOPS.length - 2);
  const mixed = HEAT_STOPS[low].map((start, i) => Math.round(start + (HEAT_STOPS[low + 1][i] - start) * (place - low)));
  return `rgb(${mixed.join(" ")})`;
}

/** The class of text that stands on a node's colour. */
const inkOn = (node) => (node.heat > 0.68 ? "hot" : "");
