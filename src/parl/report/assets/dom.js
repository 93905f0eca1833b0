"use strict";

// Strings among the children become text nodes. Nothing in these scripts parses HTML.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== null) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const faint = (...children) => html("p", { class: "faint" }, children);
const button = (label, click, attributes = {}) => html("button", { type: "button", click, ...attributes }, label);
const classes = (names) => Object.keys(names).filter((name) => names[name]).join(" ");

function refill(node, ...children) {
  node.replaceChildren();
  return fill(node, {}, children);
}

const pageData = () => JSON.parse(document.getElementById("data").textContent);

// Okabe and Ito's, which stay apart for colour-blind readers.
const COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#888888"];
const colour = (index) => COLOURS[index % COLOURS.length];

// How far a run's letter stands from its mark, so that the letters of marks that coincide all show.
const letterOffset = (letter) => 6 + 8 * (letter.charCodeAt(0) - "A".charCodeAt(0));

const fixed = (value, digits) => (value === null ? "–" : value.toFixed(digits));
const distinct = (values) => [...new Set(values)];
const spaced = (name) => name.replaceAll("_", " ");
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const joined = (...parts) => parts.flat().filter(Boolean).join(" · ");

function short(value) {
  if (value !== 0 && Math.abs(value) < 1e-3) return value.toExponential(1);
  return value.toLocaleString("en", { maximumSignificantDigits: 3, notation: "compact" });
}

// Round values that cover the range.
function ticks(low, high, leastStep = 0) {
  const rough = Math.max((high - low || Math.abs(high) || 1) / 5, leastStep);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.floor(low / step + 1e-9);
  const count = Math.max(Math.ceil(high / step - 1e-9) - first, 1);
  return Array.from({ length: count + 1 }, (_, index) => (first + index) * step);
}

function message(role, text, kind = "") {
  return text && html("div", { class: `message ${kind}` }, faint(role), html("pre", {}, text));
}
