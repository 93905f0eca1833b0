// A table: what the workers read, what the user has checked, and which rows are shown.

const DOCUMENTS = "documents"; // the id of the table with a row for each document
const SURE = 0.7; // below this confidence, a third of the values in prose are wrong
const UNREAD = { value: "", support: "empty", why_empty: "unfinished", reason: "not read yet" };
const NO_VALUE = { value: "not found", why_empty: "nothing_found" };
const OUTDATED = "You have changed cells since this was answered. Ask again to filter, sort and count with them.";

const headingOf = (column) => (column.type ? `${column.name} (${column.type})` : column.name);

class Table {
  // `record` is what is kept of it. `app` has the store, the documents and the context, and hears of changes.
  constructor(app, record) {
    Object.assign(this, { app, record, id: record.id, columns: [], cells: new Map() });
    Object.assign(this, { run: null, status: "", search: "", sort: null, where: new Map(), arranged: null });
    this.identify();
  }

  identify() {
    this.ids = new Map(this.record.names.map((name, at) => [name, this.record.ids[at]]));
  }

  // A check holds in every table of the documents. Another answer's rows may mean anything.
  get scope() {
    return this.record.isPlanned ? DOCUMENTS : this.id;
  }

  async load() {
    const { store } = this.app;
    const [columns, cells] = await Promise.all([store.all("column", this.id), store.all("cell", this.id)]);
    this.columns = columns.sort((a, b) => a.place - b.place);
    for (const cell of cells) inner(this.cells, cell.column).set(cell.id, cell);
  }

  save(removed = [], put = []) {
    this.app.store.change(removed, [[["table", this.id], this.record], ...put]);
    this.app.changed(this);
  }

  saveColumns(columns) {
    this.app.store.change([], columns.map((column) => [["column", this.id, column.name], column]));
    this.app.changed(this);
  }

  remove() {
    this.isRemoved = true;
    this.run?.abort();
    this.app.store.change(["table", "column", "cell", "check"].map((kind) => [kind, this.id]), []);
  }

  readAt(row, column) {
    const read = this.cells.get(column.name)?.get(this.ids.get(row));
    return read && !isChecked(read) ? read : UNREAD;
  }

  // What the user has checked always stands before what was read.
  cellAt(row, column) {
    return this.app.checks.of(this.scope, column.name).get(this.ids.get(row)) ?? this.readAt(row, column);
  }

  isWaiting(cell, column) {
    return !isChecked(cell) && (cell.why_empty === "unfinished" || cell.run !== column.run);
  }

  isDoubtful(cell) {
    const isUnsure = !cell.why_empty && (cell.confidence ?? 1) < SURE;
    return !isChecked(cell) && (isUnsure || cell.why_empty === "doubtful" || Boolean(this.record.checksSupport && SUPPORT[cell.support]));
  }

  waiting(column) {
    return this.record.names.filter((row) => this.isWaiting(this.cellAt(row, column), column));
  }

  check(row, column, cell) {
    const isChange = cell?.value !== this.readAt(row, column).value;
    this.app.checks.set(this.scope, column.name, this.ids.get(row), cell && { ...cell, row, isChange });
    this.arrange();
  }

  // The values that the user has put in place of a column's own, as one text.
  changesTo(name) {
    const changes = [...this.app.checks.of(DOCUMENTS, name).values()].filter((cell) => cell.isChange);
    return changes.map((cell) => JSON.stringify([cell.id, cell.value])).sort().join();
  }

  get isOutdated() {
    const before = new Map(this.record.changes);
    return Boolean(this.record.plan) && this.columns.some(({ name, isAdded }) => !isAdded && this.changesTo(name) !== (before.get(lower(name)) ?? ""));
  }

  put(cells, more) {
    return cells.map((read) => {
      const cell = { ...read, ...more, id: this.ids.get(read.row) };
      inner(this.cells, cell.column).set(cell.id, cell);
      return [["cell", this.id, cell.column, cell.id], cell];
    });
  }

  removeColumn(column) {
    this.columns = this.columns.filter((other) => other !== column);
    this.cells.delete(column.name);
    this.unarrange(column);
    this.app.store.change([["column", this.id, column.name], ["cell", this.id, column.name]], []);
    this.arrange();
  }

  // The view

  unarrange(column) {
    this.where.delete(column);
    if (this.sort?.column === column) this.sort = null;
  }

  // The server compares, so that units and dates mean what they do in a question.
  async arrange() {
    const columns = distinct([this.sort?.column, ...this.where.keys()]).filter(Boolean);
    const turn = (this.turn = {});
    if (!columns.length) this.arranged = null;
    this.app.changed(this);
    if (!columns.length) return;
    const jobs = columns.map((column) => ({ name: column.name, where: this.where.get(column) ?? {}, sort: column === this.sort?.column ? this.sort.order : "" }));
    const bare = (row, column) => {
      const { value, support, type, why_empty, note } = column.isKey ? { value: row, support: "supported" } : this.cellAt(row, column);
      return { row, column: column.name, value, support, type: column.type || type, why_empty, note };
    };
    const arranged = await call("arrange", { jobs, table: this.written(this.record.names, columns, bare) }).catch((error) => error);
    if (turn !== this.turn) return;
    if (arranged instanceof Error) this.status = arranged.message;
    else this.arranged = arranged;
    this.app.changed(this);
  }

  // What an answer says beside its cells.
  get remarks() {
    const { plan, trouble, said = [] } = this.record;
    const title = trouble && !this.isAsking ? "The plan, which was not carried out" : "The plan";
    return [...(plan ? [`${title}: ${plan}.`] : []), ...said, ...(this.isOutdated ? [OUTDATED] : [])];
  }

  // The names of the rows that are shown, in their order.
  get shown() {
    const [names, words] = [this.arranged?.names ?? this.record.names, lower(this.search.trim())];
    const has = (text) => lower(text).includes(words);
    return words ? names.filter((row) => has(row) || this.columns.some((column) => has(this.cellAt(row, column).value))) : names;
  }

  // As the server takes a table.
  written(names, columns, cellAt = (row, column) => ({ ...this.cellAt(row, column), row, column: column.name })) {
    const rows = names.map((row) => columns.map((column) => cellAt(row, column)));
    return { key: this.record.key, columns: columns.map((column) => column.name), names, rows };
  }
}
