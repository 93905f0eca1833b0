// A table as a grid. Only the rows in view are in the page, and scrolling gives them other values.
// The focus stays on the grid itself, so that no redrawing can drop it.

const SPARE_ROWS = 8; // above and below those in view
const KEY_COLUMN = { name: "name", isKey: true };

class Grid {
  // `on` has `choose(row, column)`, `sort(column)`, `menu(column)` and `key(event)`.
  constructor(on) {
    Object.assign(this, { on, names: [], columns: [], chosen: null });
    this.head = html("tr", { "aria-rowindex": 1 });
    this.body = html("tbody", { click: (event) => this.click(event) });
    const about = { role: "grid", "aria-label": "Table", tabindex: 0, keydown: (event) => this.press(event) };
    this.grid = html("table", about, html("thead", {}, this.head), this.body);
    this.sheet = html("div", {}, this.grid);
    this.node = html("div", { class: "sheet", scroll: () => this.draw() }, this.sheet);
    new ResizeObserver(() => this.draw()).observe(this.node);
  }

  focus() {
    this.grid.focus({ preventScroll: true });
  }

  show(table, names) {
    const columns = [KEY_COLUMN, ...table.columns];
    if (table !== this.table) (this.chosen = null), this.node.scrollTo(0, 0);
    if (table !== this.table || columns.length !== this.columns.length || columns.some((column, at) => column !== this.columns[at])) {
      refill(this.head, columns.map((column) => this.heading(column)));
      refill(this.body);
    }
    Object.assign(this, { table, names, columns });
    columns.forEach((column, at) => {
      const heading = this.head.children[at];
      setAttributes(heading, { "aria-sort": table.sort?.column === column ? table.sort.order : null });
      setText(heading.querySelector(".title"), column.isKey ? table.record.key : column.name);
      setText(heading.querySelector("small"), joined(column.type, table.where.has(column) && "filtered"));
    });
    setAttributes(this.grid, { "aria-rowcount": names.length + 1, style: `--columns:${columns.length - 1}` });
    this.draw();
  }

  heading(column) {
    const sort = button([html("span", { class: "title" }), html("small")], () => this.on.sort(column), { class: "sort", title: `Sort by ${column.name}` });
    const menu = !column.isKey && button("⋯", () => this.on.menu(column), { class: "menu", "aria-label": `Options for ${column.name}` });
    return html("th", { scope: "col" }, html("div", {}, sort, menu));
  }

  get rowHeight() {
    return parseFloat(getComputedStyle(this.node).getPropertyValue("--row"));
  }

  draw() {
    if (!this.table || !this.node.offsetParent) return;
    const { names, body, node, rowHeight } = this;
    const count = Math.min(names.length, Math.ceil(innerHeight / rowHeight) + 2 * SPARE_ROWS);
    const first = Math.max(0, Math.min(Math.floor(node.scrollTop / rowHeight) - SPARE_ROWS, names.length - count));
    const newCell = (column) => (column.isKey ? html("th", { scope: "row" }, html("span"), html("small")) : html("td"));
    while (body.rows.length > count) body.lastChild.remove();
    while (body.rows.length < count) body.append(html("tr", {}, this.columns.map(newCell)));
    // Rows that stay in view keep their nodes, so that the browser draws only the new ones.
    const moved = first - this.first;
    if (moved > 0) body.append(...[...body.rows].slice(0, moved));
    if (moved < 0) body.prepend(...[...body.rows].slice(moved));
    this.first = first;
    this.sheet.style.padding = `${first * rowHeight}px 0 ${(names.length - first - count) * rowHeight}px`;
    for (let at = 0; at < count; at++) this.paint(body.rows[at], first + at);
    setAttributes(this.grid, { "aria-activedescendant": body.querySelector("#chosen") && "chosen" });
  }

  paint(line, index) {
    const { table, chosen } = this;
    const row = this.names[index];
    setAttributes(line, { "aria-rowindex": index + 2 });
    this.columns.forEach((column, at) => {
      const [node, isChosen] = [line.children[at], chosen?.row === row && chosen.column === column];
      setAttributes(node, { id: isChosen ? "chosen" : null, "aria-selected": isChosen });
      if (column.isKey) {
        const file = (table.record.isPlanned && table.app.files.get(table.ids.get(row))) || "";
        return setText(node.firstChild, row), setText(node.lastChild, file === row ? "" : file);
      }
      const cell = table.cellAt(row, column);
      const isComing = !cell.value && table.run && (column.isQueued || table.isAsking);
      const kinds = { empty: cell.why_empty, waiting: table.isWaiting(cell, column), doubtful: table.isDoubtful(cell) };
      setText(node, isComing ? "…" : cell.value);
      setAttributes(node, { class: classes(isChecked(cell) ? { [cell.support]: true } : kinds) });
    });
  }

  click({ target }) {
    const cell = target.closest("td, th");
    if (cell) this.choose(this.first + cell.parentNode.sectionRowIndex, cell.cellIndex);
  }

  get position() {
    const [row, column] = [this.names.indexOf(this.chosen?.row), this.columns.indexOf(this.chosen?.column)];
    return row < 0 || column < 0 ? null : [row, column];
  }

  choose(index, at) {
    const { names, columns, node, rowHeight } = this;
    if (!names.length) return;
    [index, at] = [Math.max(0, Math.min(index, names.length - 1)), Math.max(0, Math.min(at, columns.length - 1))];
    this.chosen = { row: names[index], column: columns[at] };
    this.on.choose(this.chosen);
    const least = (index + 1) * rowHeight + this.head.offsetHeight - node.clientHeight;
    node.scrollTop = Math.min(Math.max(node.scrollTop, least), index * rowHeight);
    this.draw();
    this.body.querySelector("#chosen")?.scrollIntoView({ block: "nearest", inline: at ? "nearest" : "start" });
  }

  // Row by row, and round to the start.
  stepToDoubtful(step) {
    const width = this.columns.length;
    const [size, [row, column]] = [this.names.length * width, this.position ?? [0, 0]];
    for (let steps = 1; steps <= size; steps++) {
      const place = (row * width + column + step * steps + size) % size;
      const [index, at] = [Math.floor(place / width), place % width];
      if (at && this.table.isDoubtful(this.table.cellAt(this.names[index], this.columns[at]))) return this.choose(index, at);
    }
  }

  press(event) {
    if (event.target !== this.grid || event.altKey || event.metaKey) return;
    const [row, column] = this.position ?? [];
    const page = Math.max(1, Math.floor(this.node.clientHeight / this.rowHeight) - 2);
    const to = {
      ArrowDown: [row + 1, column], ArrowUp: [row - 1, column], ArrowRight: [row, column + 1], ArrowLeft: [row, column - 1],
      PageDown: [row + page, column], PageUp: [row - page, column],
      Home: [event.ctrlKey ? 0 : row, 0], End: [event.ctrlKey ? Infinity : row, Infinity],
    }[event.key];
    if (to) this.choose(...(row === undefined ? [0, 1] : to));
    if (to || (!event.ctrlKey && this.on.key(event))) event.preventDefault();
  }
}
