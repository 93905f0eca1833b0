// An answer as a table whose cells lead to their sources.

const ROWS_AT_FIRST = 50;
const isWrong = (cell) => cell.right === false;

function passage(title, source, value, span) {
  const text = html("pre", { tabindex: 0 }, marked(source.passage, value ?? "", span));
  return html("div", { class: "message" }, faint(`${title} ${joined(source.place, source.heading)}`), text);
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
  const showAll = (event) => (event.currentTarget.remove(), refill(body, rows.map(rowOf)).closest(".scrolls").focus());
  const header = columns.some(Boolean) && html("thead", {}, html("tr", {}, columns.map((name) => html(name ? "th" : "td", {}, name))));
  return [
    said.map((line) => html("p", { class: "said" }, line)),
    html("div", { class: "scrolls", tabindex: 0 }, html("table", { class: "answer" }, header, body)),
    rows.length > first.size && button(`Show all ${counted(rows.length, "row")}`, showAll),
  ];
}
