// The page: a question, the tables, the grid of the chosen one, and the panel beside it.

const app = { tables: [], table: null, documents: null, files: new Map(), context: contextOf, changed: redrawSoon };
const main = document.querySelector("main");
const attempt = (promise) => promise.catch((error) => ((app.table.status = error.message), redraw()));

// Questions

const title = html("h1", {}, "parl");
const question = html("textarea", { rows: 1, required: "", "aria-label": "Question", placeholder: "Ask in words" });
const contextFields = html("span", { class: "controls" });
const asking = fill(form(() => ask(question.value), question, contextFields, html("button", { class: "primary" }, "Ask")), { id: "asking" }, []);
question.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  asking.requestSubmit();
});

function contextOf() {
  return Object.fromEntries([...contextFields.querySelectorAll("input")].map((input) => [input.name, input.value]));
}

function ask(words) {
  // One that gave nothing makes way for the next try.
  const isBare = ({ record, run, id }) => id !== DOCUMENTS && !run && !record.names.length && !record.said.length;
  app.tables.filter(isBare).forEach(forget);
  const id = `answer-${Date.now()}-${Math.random().toString(36).slice(2, 8)}`;
  const table = new LiveTable(app, { id, question: words.trim(), key: "", names: [], ids: [], said: [] });
  table.loading = Promise.resolve();
  app.tables.push(table);
  table.ask();
  open(table);
}

function forget(table) {
  table.remove();
  app.tables = app.tables.filter((other) => other !== table);
}

// The tables

const tabs = html("nav", { "aria-label": "Tables" });
const [warnings, introduction, said, suggestions] = ["", "", "said", "chips"].map((kind) => html("div", { class: kind }));
const statusLine = html("p", { role: "status" });
const cancel = button("Cancel", () => app.table.run?.abort());
const readRest = button("", () => app.table.readRest(app.table.columns));
const readAll = button("The documents have changed: read all again", () => app.table.readAgain(app.table.columns));
const askAgain = button("Ask again", () => ask(app.table.record.question));
const removal = button("Remove this answer", () => (forget(app.table), open(app.tables.at(-1)), question.focus()));

const columnName = html("input", { required: "", maxlength: 160, "aria-label": "New column", placeholder: "New column" });
const columnType = select(["", ...PAGE.types], "", { "aria-label": "Type" });
const adding = form(() => addColumn(columnName.value, columnType.value) && adding.reset(), columnName, columnType, html("button", {}, "Add"), suggestions);

const search = html("input", { type: "search", "aria-label": "Filter rows", placeholder: "Filter rows", input: () => ((app.table.search = search.value), redraw()) });
const nextDoubtful = button("", () => (grid.stepToDoubtful(1), grid.focus()), { "aria-keyshortcuts": "n" });
const saving = ["xlsx", "csv"].map((format) => button("", () => attempt(download(`table.${format}`, forDownload(app.table), format))));
const teaching = button("Teach the reader", () => showPanel({ isTeaching: true }, true));
const hint = faint("Keys: arrows · N next doubtful · C confirm · Enter correct");
hint.id = "keys";

const grid = new Grid({
  choose: (chosen) => showPanel(chosen),
  menu: (column) => showPanel({ column }, true),
  sort(column) {
    const before = app.table.sort?.column === column && app.table.sort.order;
    app.table.sort = before === "descending" ? null : { column, order: before ? "descending" : "ascending" };
    app.table.arrange();
  },
  key({ key, shiftKey }) {
    const { row, column } = grid.chosen ?? {};
    const act = {
      ...Object.fromEntries(Object.entries(column && !column.isKey ? checksOf(app.table, row, column) : {}).map(([own, [, act]]) => [own, act])),
      n: () => grid.stepToDoubtful(shiftKey ? -1 : 1),
      enter: () => column && (showPanel(grid.chosen, true), panel.querySelector("input")?.select()),
      escape: closePanel,
    }[lower(key)];
    return act?.(), Boolean(act);
  },
});
grid.grid.setAttribute("aria-describedby", hint.id);

function addColumn(words, type) {
  const [table, name] = [app.table, words.trim()];
  const isTaken = [table.record.key, ...table.columns.map((column) => column.name)].some((own) => lower(own) === lower(name));
  const isFull = table.columns.length >= PAGE.mostColumns;
  if (name && !isTaken && !isFull) {
    table.addColumn(name, type);
    redraw();
    grid.node.scrollLeft = grid.node.scrollWidth;
    return true;
  }
  table.status = isFull ? `A table has at most ${PAGE.mostColumns} columns.` : name ? `There is a column named ${name} already.` : "Give the column a name.";
  redraw();
}

// What is shown, as it is shown.
function forDownload(table) {
  const { question, trouble, said = [], names } = table.record;
  const { shown } = table;
  const left = shown.length < names.length && `A filter in the page kept ${shown.length} of ${names.length} rows.`;
  const waiting = table.columns.filter((column) => table.waiting(column).length).map((column) => column.name);
  const unread = waiting.length > 0 && `The last run did not get to every cell of: ${waiting.join("; ")}.`;
  const notes = [question && `Question: ${question}`, ...table.remarks, trouble, unread, left].filter(Boolean);
  const answer = { row: question, column: "answer", value: said.join("\n"), support: "empty" };
  return { ...(names.length ? table.written(shown, table.columns) : { key: "question", columns: ["answer"], names: [question], rows: [[answer]] }), notes };
}

async function open(table) {
  app.table = table;
  history.replaceState(null, "", table && table.id !== DOCUMENTS ? `#${table.id}` : location.pathname);
  search.value = table?.search ?? "";
  showPanel(null);
  if (table) await (table.loading ??= table.load());
  table?.arrange();
  if (app.documents) table.readQueued();
  redraw();
}

// The panel

const panel = html("aside", { "aria-labelledby": "panel-title", keydown: ({ key }) => key === "Escape" && closePanel() });
let showing = null;

function closePanel() {
  showPanel(null);
  grid.focus();
}

function showPanel(what, takesFocus = false) {
  showing?.requests.abort();
  showing = what && { ...what, requests: new AbortController() };
  panel.hidden = !what;
  if (!what) return;
  const [table, { row, column, isTeaching, requests: { signal } }] = [app.table, showing];
  showing.cell = row !== undefined && !column.isKey && table.cellAt(row, column);
  const [name, body] = isTeaching ? ["Teach the reader", teachingPanel(table, app.corpus, attempt)]
    : row === undefined ? [column.name, columnPanel(table, column, closePanel)]
    : column.isKey ? [row, rowPanel(table, row, signal)]
    : [joined(row, column.name), cellPanel(table, row, column, signal, () => grid.focus())];
  const close = button("✕", closePanel, { "aria-label": "Close" });
  refill(panel, html("header", {}, html("h2", { id: "panel-title" }, name), close), body);
  if (takesFocus) (panel.querySelector(":is(form, p) :is(select, input, button):enabled") ?? close).focus();
  if (row !== undefined) agents.follow(row);
}

// Drawing

const workspace = html("div", { class: "workspace" },
  html("div", { class: "controls" }, search, nextDoubtful, hint), grid.node, html("div", { class: "controls" }, saving, teaching));
let isDue = false;

// Not with an animation frame, which never comes to a tab in the background.
function redrawSoon() {
  if (!isDue) setTimeout(redraw, 16);
  isDue = true;
}

function shownIf(node, isShown, text) {
  const hadFocus = node.contains(document.activeElement);
  node.hidden = !isShown;
  if (text) setText(node, text);
  if (hadFocus && !isShown) (workspace.hidden ? question : grid).focus();
}

function statusOf(table, total, waiting) {
  const { record, run, status } = table;
  const subagents = record.lanes?.slice(1) ?? [];
  if (status) return status;
  if (run && record.isPlanned) return `Reading: ${(total - waiting).toLocaleString("en")} of ${counted(total, "cell")} done.`;
  if (run && subagents.length) return `Working: ${subagents.filter((lane) => lane.stop !== "running").length} of ${counted(subagents.length, "sub-agent")} done.`;
  if (run || record.trouble) return run ? "Working…" : record.trouble;
  const rows = counted(record.names.length, "row");
  return table.id === DOCUMENTS ? `${rows} from ${counted(app.documents.count, "document")}.` : `Answered in ${fixed(record.seconds, 1)} seconds.`;
}

function redraw() {
  isDue = false;
  const { table, tables, documents } = app;
  const tab = (own) => button(own.record.question ?? "Documents", () => open(own), { "aria-current": own === table ? "page" : null, title: own.record.question ?? null });
  refillFor(tabs, [tables.map((own) => own.id), table?.id], () => tables.map(tab));
  view.hidden = !table;
  if (!table) return;
  const { record, columns, run, shown } = table;
  let [waiting, doubtful] = [0, 0];
  for (const column of columns) {
    for (const row of record.names) waiting += table.isWaiting(table.cellAt(row, column), column);
    for (const row of shown) doubtful += table.isDoubtful(table.cellAt(row, column));
  }
  const canRead = Boolean(documents && record.isPlanned) && !table.isAsking;
  const hasRows = record.names.length > 0;

  setText(statusLine, statusOf(table, columns.length * record.names.length, waiting));
  statusLine.className = table.status || (!run && record.trouble) ? "notice" : "";
  const lines = [record.question, ...table.remarks, ...(table.arranged?.notes ?? [])].filter(Boolean);
  if (record.isPlanned && !hasRows && !run) lines.push("No row meets the question.");
  refillFor(said, lines, () => lines.map((line) => html("p", {}, line)));
  introduction.hidden = table.id !== DOCUMENTS;
  if (!introduction.hidden && introduction.classList.contains("begun") !== columns.length > 0) {
    if (introduction.classList.toggle("begun")) for (const list of introduction.querySelectorAll("details")) list.open = false;
  }
  const offered = (documents?.columns ?? []).filter(([name]) => !columns.some((column) => lower(column.name) === lower(name)));
  refillFor(suggestions, offered, () => offered.map(([name, type]) => button(`+ ${name}`, () => addColumn(name, type), { class: "chip" })));

  workspace.hidden = !(hasRows || record.said?.length);
  shownIf(cancel, run);
  shownIf(readRest, canRead && !run && waiting, `Read the remaining ${counted(waiting, "cell")}`);
  shownIf(readAll, canRead && !run && columns.some((column) => column.edition !== documents.edition));
  shownIf(askAgain, !run && (record.trouble || table.isOutdated));
  shownIf(removal, table.id !== DOCUMENTS);
  shownIf(adding, canRead && hasRows);
  shownIf(nextDoubtful, doubtful, `Next doubtful (${doubtful.toLocaleString("en")})`);
  shownIf(teaching, canRead && columns.length);
  for (const node of [search, grid.node]) node.hidden = !hasRows;
  hint.hidden = !(hasRows && columns.length);
  const part = shown.length < record.names.length ? ` of ${counted(shown.length, "row")}` : "";
  ["workbook", "CSV"].forEach((name, at) => shownIf(saving[at], columns.length || table.id !== DOCUMENTS, `Download ${name}${part}`));
  grid.show(table, shown);
  agents.show(table);

  // Not while they type a correction.
  const isTyping = document.activeElement.name === "value";
  if (showing?.column && !grid.columns.includes(showing.column)) closePanel();
  else if (showing?.cell && !isTyping && showing.cell !== table.cellAt(showing.row, showing.column)) {
    if (panel.contains(document.activeElement)) grid.focus();
    showPanel(showing);
  }
}

const view = html("div", { class: "view", hidden: "" },
  said, html("div", { class: "controls" }, statusLine, cancel, readRest, readAll, askAgain, removal),
  introduction, adding, workspace, agents.node);
