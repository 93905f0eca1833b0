// Each policy's score and time, for each kind of task.

const SHAPES = [
  "M-5,0a5,5 0 1,0 10,0a5,5 0 1,0 -10,0",
  "M-5,-5h10v10h-10z",
  "M0,-6l6,11h-12z",
  "M0,-6l6,6l-6,6l-6,-6z",
  "M0,6l6,-11h-12z",
  "M-6,0l11,6v-12z",
];

// Only the first policy is filled, so that marks which coincide all show.
function mark(row, x, y) {
  const style = { stroke: row.colour, "stroke-width": 1.6, fill: row.place ? "none" : row.colour };
  return svg("path", { d: SHAPES[row.place % SHAPES.length], transform: `translate(${x},${y})`, ...style });
}

function scatter(kind, rows) {
  const unit = rows.every((row) => row.seconds !== null) ? "seconds" : "steps";
  const name = unit === "seconds" ? "modelled seconds" : "critical steps";
  const placed = rows.filter((row) => row[unit] !== null);
  const xTicks = ticks(0, Math.max(1, ...placed.map((row) => row[unit])), unit === "steps" ? 1 : 0);
  const ends = placed.flatMap((row) => row.interval);
  const yTicks = ends.every((end) => end >= 0 && end <= 1) ? [0, 0.5, 1] : ticks(Math.min(0, ...ends), Math.max(0, ...ends));
  const { node, x, y } = plot(`Score against ${name}, ${kind}`, xTicks, yTicks);
  for (const row of placed) {
    const [at, [low, high]] = [x(row[unit]), row.interval];
    fill(node, {}, [
      svg("line", { x1: at, x2: at, y1: y(low), y2: y(high), stroke: row.colour }),
      mark(row, at, y(row.score)),
      row.letter && svg("text", { x: at + letterOffset(row.letter), y: y(row.score) + 4 }, row.letter),
    ]);
  }
  return [node, html("p", { class: "faint unit" }, `score against ${name}`)];
}

function kindPanel(kind, rows) {
  const line = (row) => {
    const key = svg("svg", { class: "key", viewBox: "-11 -7 22 14" }, mark(row, 0, 0));
    const interval = html("span", { class: "faint" }, ` ${row.interval.map((it) => fixed(it, 2)).join(row.interval[0] < 0 ? " to " : "–")}`);
    const tasks = [row.tasks.toLocaleString("en"), row.split && html("span", { class: "faint" }, ` ${row.split}`)];
    const cells = [tasks, [fixed(row.score, 2), interval], fixed(row.seconds, 1), fixed(row.steps, 1), fixed(row.subagents, 1)];
    const label = [row.letter, row.policy].filter(Boolean).join(", ");
    return html("tr", {}, html("th", { scope: "row" }, key, label), cells.map((cell) => html("td", {}, cell)));
  };
  const header = html("tr", {}, ["policy", "tasks", "score, 95%", "modelled s", "steps", "sub-agents"].map((name) => html("th", {}, name)));
  return html(
    "div",
    { class: "kind" },
    html("h3", {}, kind === "all" ? "All tasks" : kind),
    html("div", {}, scatter(kind, rows)),
    html("div", { class: "scrolls", tabindex: 0 }, html("table", { class: "numbers" }, header, rows.map(line))),
  );
}

function resultsSection(runs) {
  const policies = distinct(runs.flatMap((run) => run.rows.map((row) => row.policy)));
  const rows = runs.flatMap((run, number) =>
    run.rows.map((row) => {
      const place = policies.indexOf(row.policy);
      return { ...row, place, letter: run.letter, colour: colour(run.letter ? number : place) };
    }),
  );
  if (!rows.length) return null;
  const panel = (kind) => kindPanel(kind, rows.filter((row) => row.kind === kind));
  return html(
    "section",
    { id: "results" },
    html("h2", {}, "Score and time"),
    faint("Means over the tasks of each kind. Higher is better, and further left is sooner. A line is the score's 95% interval."),
    distinct(rows.map((row) => row.kind)).map(panel),
  );
}
