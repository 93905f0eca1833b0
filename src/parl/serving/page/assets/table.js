// A table: what the workers read, what the user has checked, and the runs that fill it.

const DOCUMENTS = "documents"; // the id of the table with a row for each document
const SURE = 0.7; // below this confidence, a third of the values in prose are wrong
const UNREAD = { value: "", support: "empty", why_empty: "unfinished", reason: "not read yet" };
const NO_VALUE = { value: "not found", why_empty: "nothing_found" };
const INTERRUPTED = "This answer was interrupted, so it is not whole.";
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

  // Columns

  addColumn(name, type) {
    const column = { name, type, isAdded: true, place: Date.now() + this.columns.length };
    this.columns.push(column);
    this.readAgain([column]);
    return column;
  }

  removeColumn(column) {
    this.columns = this.columns.filter((other) => other !== column);
    this.cells.delete(column.name);
    this.unarrange(column);
    this.app.store.change([["column", this.id, column.name], ["cell", this.id, column.name]], []);
    this.arrange();
  }

  // A cell keeps its value until the new run gets to it.
  readAgain(columns) {
    for (const column of columns) Object.assign(column, { run: (column.run ?? 0) + 1, edition: this.app.documents.edition });
    this.readRest(columns);
  }

  readRest(columns) {
    for (const column of columns) column.isQueued = true;
    this.saveColumns(columns);
    this.readQueued();
  }

  readQueued() {
    if (this.run || !this.columns.some((column) => column.isQueued)) return;
    this.running(async (events) => {
      for (let column; (column = this.columns.find((own) => own.isQueued)); ) {
        const rows = this.waiting(column).slice(0, PAGE.rowsAtOnce);
        if (rows.length) await this.read(column, rows, events);
        else this.saveColumns([Object.assign(column, { isQueued: false })]);
      }
      // An answer that was stopped is whole now, unless it had more to do than to read.
      if (!this.record.plan && this.columns.every((column) => !this.waiting(column).length)) this.record.trouble = "";
      if (!this.isRemoved) this.save();
    });
  }

  async read(column, rows, events) {
    const { run, name } = column;
    let stop = "";
    for await (const event of events("column", { key: this.record.key, heading: headingOf(column), rows })) {
      if (!this.columns.includes(column) || column.run !== run) return;
      if (event.table?.ids.some((id, at) => id !== this.ids.get(event.table.names[at])))
        throw new Refused({ message: `the documents' rows have changed. ${this.id === DOCUMENTS ? "Reload the page" : "Ask again"}` });
      const finished = (event.cells ?? []).filter((cell) => cell.why_empty !== "unfinished");
      this.app.store.change([], this.put(finished, { column: name, run }));
      this.app.changed(this);
      stop = event.limit;
    }
    if (stop || rows.every((row) => this.isWaiting(this.cellAt(row, column), column)))
      throw new Refused({ message: `a budget stopped the reading of ${name} (${stop ? stopName(stop) : "too many cells"})` });
  }

  // Questions

  ask() {
    this.isAsking = true;
    return this.running(async (events) => {
      // So that a filter or a count rests on the checked values.
      const checks = this.app.checks.all(DOCUMENTS);
      const checked = checks.map(({ id, column, value, support, why_empty }) => ({ row: id, column, value, support, why_empty }));
      const changes = distinct(checks.map((cell) => lower(cell.column))).map((name) => [name, this.changesTo(name)]);
      Object.assign(this.record, { trouble: INTERRUPTED, changes }); // until the end is heard
      this.save();
      for await (const event of events("ask", { question: this.record.question, checked })) this.hear(event);
    });
  }

  hear({ table, cells = [], lanes, seconds, plan, stop, ...final }) {
    const { record, id } = this;
    Object.assign(record, { lanes, seconds }, plan !== undefined && { plan });
    if (table) {
      const { columns, ...outline } = table;
      const before = new Map(this.columns.map((column) => [column.name, column]));
      const edition = this.app.documents?.edition;
      this.columns = columns.map((name, place) => Object.assign(before.get(name) ?? {}, { name, type: "", place, run: 0, edition }));
      this.cells = new Map();
      Object.assign(record, outline);
      this.identify();
      for (const column of before.values()) if (!this.columns.includes(column)) this.unarrange(column);
    }
    if (stop) {
      const stopped = stop !== "answered" && `A budget stopped the swarm (${stopName(stop)}), so this is not a whole answer.`;
      const missing = final.missing.length > 0 && `Missing: ${final.missing.join("; ")}.`;
      Object.assign(record, { said: final.said, trouble: [stopped, missing].filter(Boolean).join(" ") });
    }
    // A column that is run again keeps the type that the plan gave it.
    for (const column of this.columns) column.type = cells.findLast((cell) => cell.column === column.name && cell.worker)?.type ?? column.type;
    if (this.isRemoved) return;
    const columns = this.columns.map((column) => [["column", id, column.name], column]);
    this.save(table ? [["column", id], ["cell", id]] : [], [...columns, ...this.put(cells, { run: 0 })]);
  }

  // One run at a time, which can always be cancelled.
  async running(work) {
    const { signal } = (this.run = new AbortController());
    const tell = (status) => ((this.status = status), this.app.changed(this));
    async function* heard(events) {
      for await (const event of events) yield (tell(""), event);
    }
    tell("");
    try {
      await work((route, body) => heard(eventsOf(route, { ...body, context: this.app.context() }, signal, () => tell(SILENT))));
    } catch (error) {
      this.status = signal.aborted ? "Cancelled." : error.message;
      for (const column of this.columns) column.isQueued = false;
      // A reload cuts the connection too, and the reading is to go on after one.
      if (!(this.isRemoved || error instanceof Unreachable)) {
        this.saveColumns(this.columns);
        const remark = this.record.names.length ? " This is not a whole answer." : "";
        if (this.isAsking) [this.record.trouble, this.status] = [this.status + remark, ""];
        this.save();
      }
    }
    Object.assign(this, { run: null, isAsking: false });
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
