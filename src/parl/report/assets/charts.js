const PLOT = { width: 300, height: 150, left: 44, right: 14, top: 8, bottom: 20 };
const DASHES = ["none", "6 3", "2 3", "8 3 2 3"];

// Axes, and the functions that place values on them.
function plot(title, xTicks, yTicks) {
  const { width, height, left, right, top, bottom } = PLOT;
  const scale = (marks, from, to) => (value) =>
    from + ((value - marks[0]) / (marks.at(-1) - marks[0])) * (to - from);
  const x = scale(xTicks, left, width - right);
  const y = scale(yTicks, height - bottom, top);
  const node = svg(
    "svg",
    { class: "plot", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title },
    yTicks.map((value) => [
      svg("line", { class: "rule", x1: left, x2: width - right, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, short(value)),
    ]),
    xTicks.map((value) => svg("text", { x: x(value), y: height - 4, "text-anchor": "middle" }, short(value))),
  );
  return { node, x, y };
}

function lineKey(style) {
  const line = svg("line", { x1: 0, x2: 22, y1: 6, y2: 6, "stroke-width": 2, ...style });
  return svg("svg", { class: "key" }, line);
}

// Dashes tell the series apart. So does colour, unless it is needed for the runs.
function seriesOf(title, runs) {
  const labels = distinct(runs.flatMap((run) => Object.keys(run.charts[title] ?? {})));
  const overlaid = runs.length > 1;
  return runs.flatMap((run, number) =>
    Object.entries(run.charts[title] ?? {}).map(([label, points]) => {
      const place = labels.indexOf(label);
      const dash = DASHES[place % DASHES.length];
      const style = { stroke: colour(overlaid ? number : place), "stroke-dasharray": dash };
      const own = labels.length > 1 || title === "Stop reasons" ? spaced(label) : "";
      return { label: [run.letter, own].filter(Boolean).join(", "), letter: run.letter, points, style };
    }),
  );
}

function lineChart(title, runs) {
  const series = seriesOf(title, runs);
  const points = series.flatMap((each) => each.points);
  const values = points.map((point) => point[1]);
  const xTicks = ticks(0, Math.max(...points.map((point) => point[0])), 1);
  const { node, x, y } = plot(title, xTicks, ticks(Math.min(0, ...values), Math.max(0, ...values)));
  for (const [number, { points: own, style, letter }] of series.entries()) {
    const path = own.map(([step, value]) => `${x(step).toFixed(1)},${y(value).toFixed(1)}`).join(" ");
    node.append(svg("polyline", { points: path, fill: "none", "stroke-width": 1.6, ...style }));
    for (const [step, value] of own.length < 12 ? own : [])
      node.append(svg("circle", { cx: x(step), cy: y(value), r: 2.4, fill: style.stroke }));
    if (letter && letter !== series[number - 1]?.letter) node.append(svg("text", { x: x(own.at(-1)[0]) + letterOffset(letter), y: y(own.at(-1)[1]) + 4 }, letter));
  }

  // The legend has the last values, or those under the pointer.
  const legend = html("div", { class: "legend" });
  const cursor = svg("line", { class: "cursor", y1: PLOT.top, y2: PLOT.height - PLOT.bottom });
  const showAt = (step) => {
    const nearer = (best, point) => (Math.abs(point[0] - step) < Math.abs(best[0] - step) ? point : best);
    const entries = series.map(({ label, points: own, style }) => {
      const [at, value] = own.reduce(nearer);
      return html("span", {}, lineKey(style), `${label && `${label}: `}${short(value)} ${at ? `at ${at.toLocaleString("en")}` : "before training"}`);
    });
    legend.replaceChildren(...entries);
  };
  const point = (event) => {
    const box = node.getBoundingClientRect();
    const across = Math.min(Math.max(((event.clientX - box.left) / box.width) * PLOT.width, x(0)), x(xTicks.at(-1)));
    node.append(fill(cursor, { x1: across, x2: across }, []));
    showAt(((across - x(0)) / (x(xTicks.at(-1)) - x(0))) * xTicks.at(-1));
  };
  // A finger leaves as soon as it lifts, and its values should stay.
  const leave = (event) => event.pointerType === "mouse" && (cursor.remove(), showAt(xTicks.at(-1)));
  fill(node, { pointerdown: point, pointermove: point, pointerleave: leave }, []);
  showAt(xTicks.at(-1));
  return html("div", { class: "chart" }, html("h3", {}, title), node, legend);
}

function curvesSection(runs) {
  const titles = distinct(runs.flatMap((run) => Object.keys(run.charts)));
  if (!titles.length) return null;
  return html(
    "section",
    { id: "curves" },
    html("h2", {}, "Curves"),
    faint(`By ${runs[0].unit}. Point at a curve, or tap it, for its values. In a long run, a point is the mean of its neighbours.`),
    html("div", { class: "grid" }, titles.map((title) => lineChart(title, runs))),
  );
}
