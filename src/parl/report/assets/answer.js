// An answer as a table whose cells lead to their sources. Both pages use it.

const ROWS_AT_FIRST = 50;
const SUPPORT = {
  unsupported: "No agent read this value.",
  other_subject: "This passage does not name the row, so it may be about something else.",
};
const isWrong = (cell) => cell.right === false;

// The first place where a value stands whole: "5 days" is neither in "15 days" nor in "2.5 days".
function placeOf(value, text) {
  const words = value.trim().split(/\s+/).map((word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")).join("\\s+");
  const inside = String.raw`[\p{sc=Latin}\p{sc=Cyrillic}\p{sc=Greek}\d]`;
  const found = words && new RegExp(String.raw`(?<!${inside}|\d[.,])${words}(?!${inside}|[.,]\d)`, "iu").exec(text);
  return found ? [found.index, found.index + found[0].length] : [-1, -1];
}

// A span counts code points.
function passage(title, source, value, span) {
  const [start, end] = span ?? placeOf(value ?? "", source.passage);
  const part = (from, to) => (span ? [...source.passage].slice(from, to).join("") : source.passage.slice(from, to));
  const shown = start < 0 ? source.passage : [part(0, start), html("mark", {}, part(start, end)), part(end)];
  return html("div", { class: "message" }, faint(`${title} ${joined(source.place, source.heading)}`), html("pre", {}, shown));
}

function reading({ type, normalised, unit, confidence, reason, worker }) {
  const isComputed = ["date", "number"].includes(type) && normalised !== null;
  const sure = confidence === null ? "" : `confidence ${fixed(confidence, 2)}`;
  return faint(joined(reason, isComputed && `${type} ${normalised} ${unit}`.trim(), sure, worker && `worker ${worker}`));
}

function evidence({ row, column, cell }, marksSupport) {
  const title = cell.reason ? "The closest passage is in" : isWrong(cell) ? "The written value is in" : "Read in";
  return [
    html("h3", {}, joined(row, column) || "The answer"),
    cell.goldSource && passage("The right value is in", cell.goldSource, cell.gold),
    cell.source && passage(title, cell.source, cell.reason ? "" : cell.value, cell.span),
    (marksSupport || !cell.source) && SUPPORT[cell.support] && faint(SUPPORT[cell.support]),
    cell.type ? reading(cell) : cell.support === "empty" && !isWrong(cell) && faint("It gives no value, so it has no source."),
  ];
}

function cellButton(cell, marksSupport, click) {
  const doubtful = marksSupport && cell.support in SUPPORT && cell.right === undefined;
  const about = { class: classes({ cell: true, wrong: isWrong(cell), doubtful }), "aria-pressed": false };
  if (!isWrong(cell)) return button([cell.value || "–", doubtful && html("span", { title: "unsupported" }, " ?")], click, about);
  const given = cell.value ? html("del", {}, cell.value) : html("em", {}, "left out");
  const gold = cell.gold === null ? html("em", {}, "not asked for") : html("ins", {}, cell.gold || "(blank)");
  return button(["✗ ", given, " → ", gold], click, about);
}

// A long table opens with its wrong rows.
function answerTable({ columns, rows, said = [] }, marksSupport, onCell) {
  const body = html("tbody");
  const rowOf = ({ key, cells }) => {
    const cellOf = (cell, at) => (event) => {
      body.querySelector('[aria-pressed="true"]')?.setAttribute("aria-pressed", false);
      event.currentTarget.setAttribute("aria-pressed", true);
      onCell({ row: key, column: columns[at + 1], cell });
    };
    const buttons = cells.map((cell, at) => html("td", {}, cellButton(cell, marksSupport, cellOf(cell, at))));
    return html("tr", {}, key && html("th", { scope: "row" }, key), buttons);
  };
  const wrong = rows.filter((row) => row.cells.some(isWrong));
  const first = new Set([...new Set([...wrong, ...rows])].slice(0, ROWS_AT_FIRST));
  refill(body, rows.filter((row) => first.has(row)).map(rowOf));
  const showAll = (event) => (event.currentTarget.remove(), refill(body, rows.map(rowOf)));
  const header = columns.some(Boolean) && html("thead", {}, html("tr", {}, columns.map((name) => html("th", {}, name))));
  return [
    said.map((line) => html("p", { class: "said" }, line)),
    html("div", { class: "scrolls" }, html("table", { class: "answer" }, header, body)),
    rows.length > first.size && button(`Show all ${counted(rows.length, "row")}`, showAll),
  ];
}
