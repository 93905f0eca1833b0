// What the panel beside the grid shows: a cell, a row's document, a column's options, or how to teach.

const heldBack = ({ why_empty, source, span }) => (why_empty === "doubtful" && span ? [...source.passage].slice(...span).join("") : "");

// What the user can do to the cell that they see, by its key. Each is absent where it makes no sense.
function checksOf(table, row, column, cell = table.cellAt(row, column)) {
  const check = (checked) => () => table.check(row, column, checked);
  if (isChecked(cell)) return { u: ["Undo", check(null)] };
  if (cell.why_empty === "unfinished") return {};
  const confirmed = { ...cell, support: "confirmed", note: "", reason: "" };
  const words = (column.type || cell.type) !== "yes/no" && heldBack(cell).replace(/\s+/g, " ");
  return {
    ...(words && { a: [`Accept “${words}”`, check({ ...confirmed, value: words, why_empty: null })] }),
    c: cell.why_empty ? ["Confirm as empty", check({ ...confirmed, ...NO_VALUE, span: null })] : ["Confirm", check(confirmed)],
  };
}

function verdictOf(table, cell) {
  if (isChecked(cell)) return `You ${cell.support} this. No run will change it.`;
  const isComputed = ["date", "number"].includes(cell.type) && cell.normalised !== null;
  return joined(
    cell.reason && `Empty: ${cell.reason}`,
    isComputed && `${cell.type} ${cell.normalised} ${cell.unit}`.trim(),
    (cell.confidence ?? null) !== null && `confidence ${fixed(cell.confidence, 2)}`,
    (table.record.checksSupport || !cell.source) && SUPPORT[cell.support],
    !cell.reason && cell.note,
  );
}

function cellPanel(table, row, column, signal, done) {
  const cell = table.cellAt(row, column);
  const input = html("input", { name: "value", placeholder: "Blank if it is not stated", autocomplete: "off" });
  input.value = cell.why_empty ? "" : cell.value;
  const correct = () => {
    const value = input.value.trim();
    const isSame = cell !== UNREAD && value === (cell.why_empty ? "" : cell.value);
    const corrected = { ...(value ? { value } : NO_VALUE), support: "corrected", type: cell.type };
    if (isSame) checksOf(table, row, column, cell).c?.[1]();
    else table.check(row, column, corrected);
    done();
  };
  const checks = Object.entries(checksOf(table, row, column, cell)).map(([key, [label, act]]) => button(label, () => (act(), done()), { "aria-keyshortcuts": key }));
  // A corrected cell has no source, but the passage that was read helps to look at it again.
  const read = cell.source ? cell : table.readAt(row, column);
  const title = read !== cell ? "The run had read" : cell.why_empty ? "The closest passage is in" : "Read in";
  return [
    html("p", { class: "verdict" }, verdictOf(table, cell)),
    form(correct, labelled("Value", input), html("button", {}, "Save"), checks),
    read.source
      ? [faint(`${title} ${joined(read.source.place, read.source.heading)}`), documentView(read, Boolean(read.worker), signal)]
      : rowPanel(table, row, signal),
  ];
}

function rowPanel(table, row, signal) {
  const document = table.record.isPlanned && table.app.files.get(table.ids.get(row));
  return document && [faint(document), documentView({ source: { document, page: null, heading: "", passage: "" } }, true, signal)];
}

function columnPanel(table, column, done) {
  const [[how, bound]] = Object.entries(table.where.get(column) ?? { is: "" });
  const comparison = select(PAGE.comparisons, how, { "aria-label": "Comparison" });
  const value = Object.assign(html("input", { "aria-label": "Compared with", placeholder: "Such as 3 weeks" }), { value: bound });
  const filter = (words) => {
    if (words) table.where.set(column, { [comparison.value]: words });
    else table.where.delete(column);
    table.arrange();
    done();
  };
  const type = select(["", ...PAGE.types], column.type);
  const again = () => (table.readAgain([Object.assign(column, { type: type.value })]), done());
  const canChange = table.record.isPlanned && table.app.documents && !table.isAsking;
  return [
    html("h3", {}, "Keep the rows whose value"),
    form(() => filter(value.value.trim()), comparison, value, html("button", {}, "Filter"), table.where.has(column) && button("Clear", () => filter(""))),
    faint("Units and dates are understood. “is any” keeps the rows that have a value."),
    canChange && [
      html("h3", {}, "Read it again"),
      form(again, labelled("Read as", type), html("button", {}, "Run again")),
      faint("The cells that you have checked stay as they are, also if you remove the column and add it again."),
      html("p", {}, button("Remove the column", () => (table.removeColumn(column), done()))),
    ],
  ];
}

function teachingPanel(table, corpus, attempt) {
  const has = (row, column) => isChecked(table.cellAt(row, column));
  const columns = table.columns.filter((column) => table.record.names.some((row) => has(row, column)));
  const names = table.record.names.filter((row) => columns.some((column) => has(row, column)));
  const useful = names.filter((row) => columns.some((column) => has(row, column) && !table.cellAt(row, column).why_empty));
  const sheet = () => ({ ...table.written(names, columns), columns: columns.map(headingOf) });
  const commands = `parl adapt --corpus ${corpus} --examples examples.xlsx --out runs/adapted\nparl serve runs/adapted --corpus ${corpus}`;
  return [
    html("p", {}, "The reader can learn how your documents word each column, from the cells that you confirmed or corrected."),
    html("p", { class: useful.length < PAGE.leastExamples ? "notice" : null },
      `You have checked a value in ${counted(useful.length, "row")}. It needs ${PAGE.leastExamples}, and does best with 12 to 24 whole rows.`),
    html("p", {}, button("Download examples.xlsx", () => attempt(download("examples.xlsx", sheet(), "examples")), { disabled: names.length ? null : "" })),
    html("p", {}, "Then stop this server, and run these commands beside that file:"),
    html("pre", { class: "command" }, commands),
    faint("Your tables stay in this page. Run a column again to read it with what was learned."),
  ];
}
