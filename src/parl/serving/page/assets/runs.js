// The runs that fill a table: of its columns, a few rows at a time, or of its question.

const INTERRUPTED = "This answer was interrupted, so it is not whole.";

class LiveTable extends Table {
  addColumn(name, type) {
    const column = { name, type, isAdded: true, place: Date.now() + this.columns.length };
    this.columns.push(column);
    this.readAgain([column]);
    return column;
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
}
