"use strict";

// Strings among the children become text nodes. Nothing in these scripts parses HTML.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat(2)) if (child) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const faint = (...children) => html("p", { class: "faint" }, children);

// Okabe and Ito's, which stay apart for colour-blind readers.
const COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#888888"];
const colour = (index) => COLOURS[index % COLOURS.length];

const fixed = (value, digits) => (value === null ? "–" : value.toFixed(digits));
const distinct = (values) => [...new Set(values)];

function short(value) {
  if (value !== 0 && Math.abs(value) < 1e-3) return value.toExponential(1);
  return value.toLocaleString("en", { maximumSignificantDigits: 3, notation: "compact" });
}
