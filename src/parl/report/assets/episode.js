// One episode of the report: its answer against the gold, its lanes and their conversations.

const CAUSES = {
  "not retrieved": "Nothing that a tool showed about this row has the right value.",
  misread: "The agent read the right value for this row, and wrote another.",
  "wrong passage": "The passage that the table's worker chose does not have the right value.",
  "lost by the orchestrator": "The orchestrator dropped or changed a value that it had, or never assigned the row.",
  "over budget": "An agent ran out of steps, tokens, time, sub-agents or context.",
  malformed: "A call could not be run as it was written, or the answer lacks the table or a column.",
  error: "A tool, a model or the program ended in an error.",
  outage: "A model, a tool or the judge was down.",
  unknown: "The cause is unknown: what the agents read and wrote does not show it.",
};

function conversation(lane, name) {
  const turns = lane.messages.map(({ thinking, text, calls }, at) => {
    const { step, label, faulty } = lane.turns[at];
    const isFlawed = faulty && (label === "cut off" || !calls.length);
    return [
      message(`step ${step + 1}, thinking`, thinking, "own"),
      message(`step ${step + 1}${isFlawed ? `, ${label}` : ""}`, text || (isFlawed && "(nothing)"), isFlawed ? "own failed" : "own"),
      calls.map((call) => message(`${call.name} ${call.arguments}`, call.result || "(empty)", call.failed ? "result failed" : "result")),
    ];
  });
  return [
    html("h3", {}, `Conversation of ${name}`),
    lane.system && html("details", {}, html("summary", { class: "faint" }, "system prompt"), message("", lane.system)),
    message("task", lane.prompt),
    turns,
    faint(joined(`Stopped: ${stopName(lane.stop)}`, lane.error)),
  ];
}

function figuresOf(episode) {
  const parts = Object.entries(episode.parts).map(([name, value]) => `${spaced(name)} ${fixed(value, 2)}`);
  return [
    html("p", { class: "figures" }, joined(
      episode.score === null ? `no score${episode.unscored ? `: ${episode.unscored}` : ""}` : `score ${fixed(episode.score, 2)}`,
      episode.reward !== null && `reward ${fixed(episode.reward, 2)}`,
      episode.seconds && `${fixed(episode.seconds, 1)} modelled seconds`,
      counted(episode.steps, "critical step"),
      counted(episode.lanes.length - 1, "sub-agent"),
      stopName(episode.lanes[0].stop),
    )),
    parts.length > 0 && faint(`Parts of the score: ${joined(parts)}`),
  ];
}

// `place` holds the lane and the axis, and `moved` hears when the reader changes one.
function episodeView(episode, others, place, moved) {
  const talk = html("div", { class: "conversation", tabindex: 0 });
  const found = html("div", { class: "evidence", "aria-live": "polite" });
  const read = (index) => {
    refill(talk, conversation(episode.lanes[index], timeline.names[index])).scrollTop = 0;
    moved({ lane: index });
  };
  const timeline = new Timeline(place.axis in AXES ? place.axis : "steps", read);
  timeline.show(episode.lanes);

  const follow = (chosen) => {
    const { cell } = chosen;
    timeline.choose(cell.lane);
    read(cell.lane);
    const [title, ...passages] = evidence(chosen, episode.hasCorpus && !cell.right);
    const cause = cell.cause && html("p", {}, html("strong", {}, `${cell.cause}. `), CAUSES[cell.cause], cell.detail && html("span", { class: "detail" }, cell.detail));
    const visit = () => (timeline.pick(cell.lane), timeline.node.scrollIntoView());
    refill(found, title, cause, passages, button(`Go to the agent: ${timeline.names[cell.lane]}`, visit));
    found.scrollIntoView({ block: "nearest" });
    const text = (cell.goldSource ?? cell.source)?.passage;
    const shown = [...talk.querySelectorAll(".result")].find((it) => text && it.textContent.includes(text));
    shown?.classList.add("behind");
    if (shown) talk.scrollTop = shown.offsetTop;
  };
  const axes = Object.entries(AXES).map(([key, { name }]) => html("option", { value: key }, name));
  const change = (event) => (timeline.setAxis(event.target.value), moved({ axis: event.target.value }));
  const axis = html("select", { "aria-label": "Axis", change }, axes);
  axis.value = timeline.axis;
  const wrong = episode.answer?.rows.flatMap((row) => row.cells).filter(isWrong).length;
  const isTable = episode.answer?.columns.some(Boolean);
  refill(found, episode.answer && faint(`${wrong ? `${counted(wrong, "wrong value")}. ` : ""}Choose a value to see the agent and the passage behind it.`));

  const node = html(
    "article",
    { id: "episode", tabindex: -1 },
    html("h3", {}, episode.title),
    html("p", { class: "question", tabindex: 0 }, episode.lanes[0].prompt),
    figuresOf(episode),
    others.length > 0 && html("p", { class: "controls" }, html("span", { class: "faint" }, "The same task:"), others),
    html("div", { class: "pair checked" }, html("div", {}, episode.answer && answerTable(episode.answer, episode.hasCorpus, follow)), found),
    episode.text && (isTable
      ? html("details", {}, html("summary", { class: "faint" }, "the answer as written"), message("", episode.text))
      : episode.answer?.rows[0].cells[0].value !== episode.text && message("answer", episode.text)),
    message("The judge's reply", episode.judge),
    html("div", { class: "pair" },
      html("div", {}, html("p", { class: "controls" }, axis, html("span", { class: "faint" }, "Arrow keys move and fold.")), timeline.legend, timeline.node),
      talk),
  );
  // The lanes can be scrolled only once they are in the page.
  const opened = () => {
    const lane = episode.lanes[Number(place.lane)] ? Number(place.lane) : 0;
    timeline.choose(lane);
    refill(talk, conversation(episode.lanes[lane], timeline.names[lane]));
  };
  return { node, opened };
}
