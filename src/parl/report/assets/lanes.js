const UNITS = {
  "critical steps": { span: (turn) => [turn.step, turn.step + 1], leastStep: 1 },
  seconds: { span: (turn) => [turn.from, turn.to], leastStep: 0 },
};

function message(role, text, kind = "") {
  return text && html("div", { class: `message ${kind}` }, faint(role), html("pre", {}, text));
}

function conversation(lane) {
  const turns = lane.turns.map((turn) => [
    message(`step ${turn.step + 1}, thinking`, turn.reasoning, "own"),
    message(`step ${turn.step + 1}`, turn.text, "own"),
    ...turn.calls.map((call) =>
      message(`${call.name} ${call.arguments}`, call.result || "(empty)", call.failed ? "failed" : ""),
    ),
  ]);
  return [
    html("h3", {}, `Conversation of ${lane.name}`),
    message("system", lane.system_prompt),
    message("task", lane.prompt),
    ...turns.flat(),
    faint(`Stopped: ${lane.stop}. ${lane.error ?? ""}`),
  ].filter(Boolean);
}

function turnLabel(turn, isTop) {
  const name = turn.calls[0]?.name ?? (isTop ? "answer" : "reply");
  return ["assign_task", "assign_each", "create_subagent"].includes(name) ? "assign" : name;
}

// Assignments tend to share their start, so a lane is named by the words that follow it.
function laneNames([top, ...others]) {
  const prompts = others.map((lane) => lane.prompt.slice(0, 1000).split(" "));
  const isShared = (word, at) => prompts.every((words) => words[at] === word && words[at + 1]);
  const from = prompts.length > 1 ? prompts[0].findIndex((word, at) => !isShared(word, at)) : 0;
  const name = (words, index) => words.slice(from).join(" ") || others[index].name;
  return [top.name, ...prompts.map(name)];
}

function laneButton(lane, name, isTop, unit, end) {
  const bars = lane.turns.map((turn) => {
    const [from, to] = unit.span(turn);
    const style = `left:${(100 * from) / end}%;width:${(100 * (to - from)) / end}%`;
    const failed = turn.calls.some((call) => call.failed) ? " failed" : "";
    const label = turnLabel(turn, isTop);
    return html("span", { class: `turn${failed}`, style, title: label }, html("span", {}, label));
  });
  const about = { title: lane.prompt.slice(0, 300), "aria-pressed": "false" };
  return html(
    "button",
    { class: lane.critical ? "lane critical" : "lane", ...about },
    html("span", { class: "name" }, name),
    html("span", { class: "track" }, bars),
  );
}

function episodePanel(episode, unitName, marks) {
  const end = marks.at(-1);
  const shown = html("div", { class: "conversation" });
  const buttons = laneNames(episode.lanes).map((name, index) =>
    laneButton(episode.lanes[index], name, index === 0, UNITS[unitName], end),
  );
  const choose = (index) => {
    buttons.forEach((button, other) => button.setAttribute("aria-pressed", other === index));
    shown.replaceChildren(...conversation(episode.lanes[index]));
    shown.scrollTop = 0;
  };
  buttons.forEach((button, index) => button.addEventListener("click", () => choose(index)));
  choose(0);
  const labels = marks.map((value) => html("span", { style: `left:${(100 * value) / end}%` }, short(value)));
  const axis = html("div", { class: "axis" }, html("span", {}, unitName), html("span", { class: "track" }, labels));
  const score = episode.score === null ? episode.unscored_because ?? "no score" : `score ${fixed(episode.score, 2)}`;
  const counts = `${episode.steps} critical steps · ${episode.lanes.length - 1} sub-agents`;
  return html(
    "div",
    { class: "episode" },
    html("h3", {}, episode.title),
    faint(`${score} · ${counts} · ${episode.lanes[0].stop.replace("_", " ")}`),
    html("div", { class: "lanes" }, axis, buttons),
    shown,
  );
}

function episodesSection(runs) {
  const tasks = runs.flatMap((run) => run.tasks.map((task) => ({ ...task, run })));
  if (!tasks.length) return null;
  const option = ({ run, kind, episodes }) =>
    html("option", {}, `${runs.length > 1 ? `${run.name}, ` : ""}${kind}: ${episodes[0].lanes[0].prompt.slice(0, 120)}`);
  const taskChoice = html("select", { "aria-label": "Task" }, tasks.map(option));
  const unitChoice = html("select", { "aria-label": "Axis" }, Object.keys(UNITS).map((name) => html("option", {}, name)));
  const pair = html("div", { class: "pair" });
  const show = () => {
    const { episodes } = tasks[taskChoice.selectedIndex];
    const unit = UNITS[unitChoice.value];
    const turns = episodes.flatMap((episode) => episode.lanes.flatMap((lane) => lane.turns));
    const end = turns.reduce((latest, turn) => Math.max(latest, unit.span(turn)[1]), 0);
    const marks = ticks(0, end, unit.leastStep); // both sides share one scale
    pair.replaceChildren(...episodes.map((episode) => episodePanel(episode, unitChoice.value, marks)));
  };
  for (const choice of [taskChoice, unitChoice]) choice.addEventListener("change", show);
  show();
  return html(
    "section",
    { id: "episodes" },
    html("h2", {}, "Episodes"),
    faint("A lane for each agent, with the critical path in orange. Choose a lane to read its conversation."),
    html("div", { class: "controls" }, taskChoice, unitChoice),
    pair,
  );
}
