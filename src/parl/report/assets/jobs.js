// For `parl adapt`: each column's job before and after, beside the cells that changed.

function jobPanel(name, column) {
  const part = (key) => {
    const [before, after] = [column.before[key], column[key]];
    const shown = (text) => text || html("span", { class: "faint" }, "from the heading");
    return html("tr", {}, html("th", { scope: "row" }, key), html("td", {}, shown(before)), html("td", {}, before === after ? "the same" : shown(after)));
  };
  const value = ({ value, right }) => html("td", { class: right ? "right" : "wrong" }, right ? "✓ " : "✗ ", value || "not found");
  const cell = (it) => html("tr", {}, html("th", { scope: "row" }, it.row), value(it.before), value(it.after), html("td", {}, it.wanted || "not found"));
  const table = (names, rows) =>
    html("div", { class: "scrolls", tabindex: 0 }, html("table", {}, html("thead", {}, html("tr", {}, names.map((it) => html("th", {}, it)))), html("tbody", {}, rows)));
  return html(
    "div",
    { class: "job" },
    html("h3", {}, `${name}: ${fixed(column.start, 2)} before, ${fixed(column.adapted, 2)} after`),
    html("div", { class: "pair" },
      table(["job", "before", "after"], ["type", "query", "question"].map(part)),
      column.changed.length ? table(["row", "before", "after", "you wrote"], column.changed.map(cell)) : faint("No held-out cell changed.")),
  );
}

function jobsSection(runs) {
  const panels = runs.flatMap((run) =>
    Object.entries(run.columns).map(([name, column]) => jobPanel([run.letter, name].filter(Boolean).join(", "), column)));
  if (!panels.length) return null;
  return html("section", { id: "jobs" }, html("h2", {}, "Each column's job"), faint("With the share of its held-out cells that are right, and those whose value changed."), panels);
}
