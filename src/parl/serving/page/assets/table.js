// A table: what the workers read, what the user has checked, and the runs that fill it.

const DOCUMENTS = "documents"; // the id of the table with a row for each document
const SURE = 0.7; // below this confidence, a third of the values in prose are wrong
const UNREAD = { value: "", support: "empty", why_empty: "unfinished", reason: "not read yet" };
const NO_VALUE = { value: "not found", why_empty: "nothing_found" };
const INTERRUPTED = "This answer was interrupted, so it is not whole.";

const isChecked = (cell) => cell.support === "confirmed" || cell.support === "corrected";
const headingOf = (column) => (column.type ? `${column.name} (${column.type})` : column.name);
const lower = (text) => text.toLowerCase();

function inner(maps, key) {
  if (!maps.has(key)) maps.set(key, new Map());
  return maps.get(key);
}

class Table {
  // `record` is what is kept of it. `app` has the store, the documents and the context, and hears of changes.
  constructor(app, record) {
    Object.assign(this, { app, record, id: record.id, columns: [], cells: new Map(), checks: new Map() });
    Object.assign(this, { run: null, status: "", search: "", sort: null, where: new Map(), arranged: null });
  }

  // A check holds in every table of the documents. Another answer's rows may mean anything.
  get scope() {
    return this.record.isPlanned ? DOCUMENTS : this.id;
  }

  async load() {
    const { store } = this.app;
    const [columns, cells] = await Promise.all([store.all("column", this.id), store.all("cell", this.id), this.loadChecks()]);
    this.columns = columns.sort((a, b) => a.place - b.place);
    for (const cell of cells) inner(this.cells, cell.column).set(cell.row, cell);
  }

  async loadChecks() {
    const checks = await this.app.store.all("check", this.scope);
    this.checks = new Map();
    for (const cell of checks) inner(this.checks, lower(cell.column)).set(lower(cell.row), cell);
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

  // What the user has checked always stands before what was read.
  cellAt(row, column) {
    const read = this.cells.get(column.name)?.get(row);
    return this.checks.get(lower(column.name))?.get(lower(row)) ?? (read && !isChecked(read) ? read : UNREAD);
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

  // With null, the check is taken back.
  check(row, column, cell) {
    const path = ["check", this.scope, lower(column.name), lower(row)];
    const own = inner(this.checks, path[2]);
    if (cell) own.set(path[3], { ...cell, row, column: column.name });
    else own.delete(path[3]);
    this.app.store.change([path], cell ? [[path, own.get(path[3])]] : []);
    this.arrange();
  }

  put(cells) {
    for (const cell of cells) inner(this.cells, cell.column).set(cell.row, cell);
    return cells.map((cell) => [["cell", this.id, cell.column, cell.row], cell]);
  }

  // Columns

  addColumn(name, type) {
    const column = { name, type, place: Date.now() + this.columns.length };
    this.columns.push(column);
    this.readAgain([column]);
    return column;
  }

  removeColumn(column) {
    this.columns = this.columns.filter((other) => other !== column);
    this.cells.delete(column.name);
    this.where.delete(column);
    if (this.sort?.column === column) this.sort = null;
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
      const finished = (event.cells ?? []).filter((cell) => cell.why_empty !== "unfinished");
      this.app.store.change([], this.put(finished.map((cell) => ({ ...cell, column: name, run }))));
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
      Object.assign(this.record, { trouble: INTERRUPTED, said: [] }); // until the end is heard
      this.save();
      // So that a filter or a count rests on the checked values.
      const checks = await this.app.store.all("check", DOCUMENTS);
      const checked = checks.map(({ row, column, value, support, why_empty }) => ({ row, column, value, support, why_empty }));
      for await (const event of events("ask", { question: this.record.question, checked })) await this.hear(event);
    });
  }

  async hear({ table, cells = [], lanes, seconds, plan, stop, ...final }) {
    const { record, id } = this;
    Object.assign(record, { lanes, seconds }, plan !== undefined && { plan });
    if (table) {
      const { columns, ...outline } = table;
      const [scope, before] = [this.scope, new Map(this.columns.map((column) => [column.name, column]))];
      const edition = this.app.documents?.edition;
      this.columns = columns.map((name, place) => Object.assign(before.get(name) ?? {}, { name, type: "", place, run: 0, edition }));
      this.cells = new Map();
      Object.assign(record, outline);
      if (scope !== this.scope) await this.loadChecks();
    }
    if (stop) {
      const stopped = stop !== "answered" && `A budget stopped the swarm (${stopName(stop)}), so this is not a whole answer.`;
      const missing = final.missing.length > 0 && `Missing: ${final.missing.join("; ")}.`;
      Object.assign(record, { said: final.said, trouble: [stopped, missing].filter(Boolean).join(" ") });
      // A column that is run again keeps the type that the plan gave it.
      for (const column of this.columns) column.type = cells.find((cell) => cell.column === column.name && cell.worker)?.type ?? "";
    }
    if (this.isRemoved) return;
    const columns = table ? this.columns.map((column) => [["column", id, column.name], column]) : [];
    this.save(table ? [["column", id], ["cell", id]] : [], [...columns, ...this.put(cells.map((cell) => ({ ...cell, run: 0 })))]);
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
    return [...(plan ? [`${title}: ${plan}.`] : []), ...said];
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
