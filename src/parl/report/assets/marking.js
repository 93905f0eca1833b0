// A value in its passage. Both pages use it.

const SUPPORT = {
  unsupported: "No agent read this value.",
  other_subject: "This passage does not name the row, so it may be about something else.",
};

// The first place where a value stands whole: "5 days" is neither in "15 days" nor in "2.5 days".
function placeOf(value, text) {
  const words = value.trim().split(/\s+/).map((word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")).join("\\s+");
  const inside = String.raw`[\p{sc=Latin}\p{sc=Cyrillic}\p{sc=Greek}\d]`;
  const found = words && new RegExp(String.raw`(?<!${inside}|\d[.,])${words}(?!${inside}|[.,]\d)`, "iu").exec(text);
  return found ? [found.index, found.index + found[0].length] : [-1, -1];
}

// A span counts code points.
function marked(text, value, span) {
  const [start, end] = span ?? placeOf(value, text);
  const part = (from, to) => (span ? [...text].slice(from, to).join("") : text.slice(from, to));
  return start < 0 ? text : [part(0, start), html("mark", {}, part(start, end)), part(end)];
}
