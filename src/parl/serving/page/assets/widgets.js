// Small parts of the page, and ways to change it that lose no click and no focus.

const notice = (...children) => html("div", { class: "notice" }, children);
const labelled = (text, control) => html("label", {}, text, control);
const form = (submit, ...children) => html("form", { class: "controls", submit: (event) => (event.preventDefault(), submit()) }, children);

function select(values, chosen, attributes = {}) {
  const options = values.map((value) => html("option", { value }, value || "automatic"));
  return Object.assign(html("select", attributes, options), { value: chosen });
}

function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function setAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null) node.removeAttribute(name);
    else if (node.getAttribute(name) !== String(value)) node.setAttribute(name, value);
  }
}

const drawn = new Map();

// Only if `about`, which says what it shows, has changed.
function refillFor(node, about, children) {
  if (drawn.get(node) === (about = JSON.stringify(about))) return;
  const [isFocused, at] = [node.contains(document.activeElement), [...node.children].indexOf(document.activeElement)];
  drawn.set(refill(node, children()), about);
  if (isFocused) (node.children[at] ?? node.lastElementChild ?? node.parentNode.firstChild).focus();
}
