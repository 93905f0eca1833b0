const POLICY_NAMES = new Map([
  ["trained", "after training"],
  ["start", "before training"],
  ["single", "the strongest single agent"],
  ["serial", "one agent, no budget"],
  ["scripted_multi_call", "script, many calls a turn"],
  ["single_search", "one search"],
]);
const SHAPES = [
  "M-5,0a5,5 0 1,0 10,0a5,5 0 1,0 -10,0",
  "M-5,-5h10v10h-10z",
  "M0,-6l6,11h-12z",
  "M0,-6l6,6l-6,6l-6,-6z",
  "M0,6l6,-11h-12z",
  "M-6,0l11,6v-12z",
];

// Only a run's first policy, the trained one, is filled, so that marks which coincide all show.
function mark(row, x, y) {
  const style = { stroke: row.colour, "stroke-width": 1.6, fill: row.place ? "none" : row.colour };
  return svg("path", { d: SHAPES[row.place % SHAPES.length], transform: `translate(${x},${y})`, ...style });
}

function kindPanel(kind, rows) {
  const placed = rows.filter((row) => row.steps !== null);
  const xTicks = ticks(0, Math.max(1, ...placed.map((row) => row.steps)), 1);
  const { node, x, y } = plot(`Score against critical steps, ${kind}`, xTicks, [0, 0.5, 1]);
  for (const row of placed) node.append(mark(row, x(row.steps), y(row.score)));
  const cells = (tag, texts) => html("tr", {}, texts.map((text) => html(tag, {}, text)));
  const lines = rows.map((row) => {
    const key = svg("svg", { class: "key", viewBox: "-11 -7 22 14" }, mark(row, 0, 0));
    return cells("td", [[key, row.label], fixed(row.score, 2), fixed(row.steps, 1), fixed(row.seconds, 1), fixed(row.subagents, 1)]);
  });
  const title = kind === "all" ? "All tasks" : kind;
  return html(
    "div",
    {},
    html("h3", {}, `${title} `, html("span", { class: "faint" }, `${rows[0].tasks} tasks`)),
    node,
    html("table", {}, cells("th", ["", "score", "steps", "modelled s", "sub-agents"]), lines),
  );
}

function verdictSection(runs) {
  const overlaid = runs.length > 1;
  const rows = runs.flatMap((run, number) => {
    const policies = distinct((run.verdict?.rows ?? []).map((row) => row.policy));
    return (run.verdict?.rows ?? []).map((row) => {
      const place = policies.indexOf(row.policy);
      const label = POLICY_NAMES.get(row.policy) ?? row.policy;
      return { ...row, place, label, colour: colour(overlaid ? number : place) };
    });
  });
  if (!rows.length) return null;
  const sources = distinct(runs.filter((run) => run.verdict).map((run) => run.verdict.source));
  const panels = distinct(rows.map((row) => row.kind)).map((kind) =>
    kindPanel(kind, rows.filter((row) => row.kind === kind)),
  );
  return html(
    "section",
    { id: "verdict" },
    html("h2", {}, "Score against critical steps"),
    faint(`On ${sources.join(" or ")}. Further left is fewer steps; the modelled seconds say which is sooner.`),
    html("div", { class: "grid wide" }, panels),
  );
}
