// A timeline with a lane for each agent. Both pages use it.

const AXES = {
  steps: { name: "critical steps", span: (turn) => [turn.step, turn.step + 1], leastStep: 1 },
  seconds: { name: "seconds", span: (turn) => [turn.from, turn.to], leastStep: 0 },
};
const LANES_AT_FIRST = 30; // of one agent's sub-agents
const LANES_AT_A_CLICK = 200;
const STOPS = {
  answered: "answered",
  running: "running",
  cancelled: "cancelled",
  step_budget: "out of steps",
  subagent_budget: "out of sub-agents",
  token_budget: "out of tokens",
  time_budget: "out of time",
  latency_budget: "out of modelled seconds",
  turn_too_long: "turn too long",
  context_full: "context full",
};
const stopName = (stop) => STOPS[stop] ?? spaced(stop);
const hasFailed = (lane) => !["answered", "running", "cancelled"].includes(lane.stop);

// Assignments tend to share their start and their end, so a lane without an item is named by
// the words between.
function laneNames(lanes) {
  const prompts = lanes.map((lane) => lane.prompt.slice(0, 1000).split(/\s+/));
  const isShared = (at) =>
    prompts.length > 1 && prompts.every((words) => words.length > 1 && words.at(at) === prompts[0].at(at));
  for (const at of [0, -1]) while (isShared(at)) for (const words of prompts) words.splice(at, 1);
  const hasKinds = lanes.some((lane) => lane.hasRole || lane.name !== lanes[0].name);
  return lanes.map((lane, index) => `${hasKinds ? `${lane.name}: ` : ""}${lane.item ?? prompts[index].join(" ")}` || lane.name);
}

class Timeline {
  // `onChoose` hears of each lane that the reader picks.
  constructor(axis, onChoose) {
    Object.assign(this, { axis, onChoose, chosen: 0, rows: new Map(), listed: "" });
    this.open = new Map([[0, true]]); // by lane
    this.room = new Map(); // by lane, how many of its sub-agents are listed
    this.ruler = html("div", { class: "axis" });
    this.list = html("div");
    const about = { class: "lanes", role: "group", "aria-label": "Agents", keydown: (event) => this.press(event) };
    this.node = html("div", about, this.ruler, this.list);
    const key = (kind, meaning) => html("span", { class: kind.includes("critical") ? "critical" : null }, html("span", { class: `key ${kind}` }), meaning);
    this.legend = html("p", { class: "legend" },
      key("turn critical", "on the critical path"), key("turn", "another turn"), key("turn faulty", "failed"), key("waiting", "waiting"));
  }

  // `now` is the time on the clock, while the episode runs.
  show(lanes, now = 0) {
    Object.assign(this, { lanes, now, children: lanes.map(() => []), names: [lanes[0].name] });
    lanes.forEach((lane, index) => this.children[lane.parent]?.push(index));
    for (const own of this.children)
      laneNames(own.map((index) => lanes[index])).forEach((name, at) => (this.names[own[at]] = name));
    this.draw();
  }

  setAxis(axis) {
    this.axis = axis;
    this.draw();
  }

  choose(index) {
    this.chosen = index;
    for (let at = this.lanes[index].parent; at !== null; at = this.lanes[at].parent) this.open.set(at, true);
    this.draw();
    const top = this.rows.get(index).offsetTop - this.ruler.offsetHeight;
    const least = top + this.rows.get(index).offsetHeight + this.ruler.offsetHeight - this.node.clientHeight;
    this.node.scrollTop = Math.min(Math.max(this.node.scrollTop, least), top);
  }

  pick(index) {
    this.choose(index);
    this.rows.get(index).focus({ preventScroll: true });
    this.onChoose(index);
  }

  press(event) {
    const order = this.entries(0, 0).filter((entry) => !entry.hidden).map((entry) => entry.index);
    const at = order.indexOf(this.chosen);
    const hasChildren = this.children[this.chosen].length > 0;
    const fold = (isOpen) => (this.open.set(this.chosen, isOpen), this.chosen);
    const moves = {
      ArrowDown: () => order[at + 1],
      ArrowUp: () => order[at - 1],
      Home: () => order[0],
      End: () => order.at(-1),
      ArrowRight: () => (this.open.get(this.chosen) ? this.children[this.chosen][0] : fold(hasChildren)),
      ArrowLeft: () => (hasChildren && this.open.get(this.chosen) ? fold(false) : this.lanes[this.chosen].parent),
    };
    if (!moves[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.pick(moves[event.key]() ?? this.chosen);
  }

  // The rows to draw. Of many sub-agents, those that matter are listed first.
  entries(index, depth) {
    const own = this.open.get(index) ? this.children[index] : [];
    const room = this.room.get(index) ?? LANES_AT_FIRST;
    const leadsToChosen = new Set();
    for (let at = this.chosen; at !== null; at = this.lanes[at]?.parent ?? null) leadsToChosen.add(at);
    const weight = (it) => this.lanes[it].critical[this.axis] * 2 + hasFailed(this.lanes[it]);
    const first = new Set([...own].sort((a, b) => weight(b) - weight(a)).slice(0, room));
    const listed = own.filter((it) => first.has(it) || leadsToChosen.has(it));
    const hidden = own.length - listed.length;
    const more = hidden ? [{ index, depth: depth + 1, hidden, room }] : [];
    return [{ index, depth }, ...listed.flatMap((it) => this.entries(it, depth + 1)), ...more];
  }

  draw() {
    const { name, span, leastStep } = AXES[this.axis];
    let latest = this.axis === "seconds" ? this.now : 0;
    for (const lane of this.lanes) for (const turn of lane.turns) latest = Math.max(latest, span(turn)[1]);
    const marks = ticks(0, latest, leastStep);
    const at = (value) => `${(100 * value) / marks.at(-1)}%`;
    const labels = marks.map((value) => html("span", { style: `left:${at(value)}` }, short(value)));
    refill(this.ruler, html("span", {}, name), html("span", { class: "track" }, labels));

    const entries = this.entries(0, 0);
    const rows = entries.map((entry) => (entry.hidden ? this.moreRow(entry) : this.laneRow(entry, at)));
    // Rows that stay are not moved, or a click that falls between two updates would be lost.
    const listed = JSON.stringify(entries);
    if (listed !== this.listed) {
      const focused = this.list.contains(document.activeElement);
      refill(this.list, rows);
      if (focused) this.rows.get(this.chosen)?.focus({ preventScroll: true });
    }
    this.listed = listed;
  }

  moreRow({ index, depth, hidden, room }) {
    const widen = () => (this.room.set(index, room + LANES_AT_A_CLICK), this.draw());
    return button(`${counted(hidden, "more sub-agent")}…`, widen, { class: "more", style: `--depth:${depth}` });
  }

  laneRow({ index, depth }, at) {
    const lane = this.lanes[index];
    const count = this.children[index].length;
    if (!this.rows.has(index)) {
      const click = () => {
        if (this.children[index].length) this.open.set(index, !this.open.get(index) || this.chosen !== index || !index);
        this.pick(index);
      };
      this.rows.set(index, button("", click));
    }
    const row = fill(this.rows.get(index), {
      class: classes({ lane: true, critical: lane.critical[this.axis], failed: hasFailed(lane) }),
      style: `--depth:${depth}`,
      title: lane.prompt.slice(0, 300),
      tabindex: index === this.chosen ? 0 : -1,
      "aria-pressed": index === this.chosen,
      "aria-expanded": count ? Boolean(this.open.get(index)) : null,
    }, []);
    const fold = count && index && html("span", { class: "fold" }, this.open.get(index) ? "▾ " : `▸ ${count} `);
    const isOver = !["answered", "running"].includes(lane.stop);
    const stop = isOver && html("span", { class: "stop" }, `${stopName(lane.stop)}: `);
    const name = html("span", { class: "name" }, fold, stop, this.names[index]);
    return refill(row, name, html("span", { class: "track" }, this.bars(index, at)));
  }

  bars(index, at) {
    const lane = this.lanes[index];
    const spans = lane.turns.map(AXES[this.axis].span);
    const bar = ([from, to], kind, label) =>
      html("span", { class: kind, style: `left:${at(from)};width:${at(to - from)}` }, html("span", {}, label));
    const bars = lane.turns.map((turn, n) => bar(spans[n], classes({ turn: true, faulty: turn.faulty }), turn.label));
    if (spans.length > 1) bars.unshift(bar([spans[0][0], spans.at(-1)[1]], "waiting"));
    if (lane.stop === "running" && this.axis === "seconds" && this.now) {
      const isWaiting = this.children[index].some((it) => this.lanes[it].stop === "running");
      const from = spans.at(-1)?.[1] ?? lane.began;
      bars.push(bar([from, Math.max(from, this.now)], isWaiting ? "waiting" : "turn running"));
    }
    return bars;
  }
}
