// The server's page. The key stays in its field, and goes nowhere but to this server.

const field = (label, attributes) => html("label", {}, label, html("input", attributes));
const title = html("h1", {}, "Ask the swarm");
const question = html("textarea", { name: "question", rows: 2, required: "", "aria-label": "Question", placeholder: "Your question" });
const key = pageData().needsKey && field("Key", { type: "password", autocomplete: "off", required: "" });
const context = html("span", { class: "controls" });
const askButton = html("button", { class: "primary" }, "Ask");
const cancelButton = button("Cancel", () => underWay?.abort(), { hidden: "" });
const statusLine = html("p", { role: "status" });
const [table, found, extras, lanes, laneText] = ["", "evidence", "", "", ""].map((kind) => html("div", { class: kind }));
let underWay = null;

const REFUSALS = {
  401: () => "The key is missing or wrong.",
  429: () => "The server is busy with other questions. Try again in a moment.",
};

function say(text, kind = "") {
  statusLine.className = kind;
  statusLine.textContent = text;
}

class Refused extends Error {}

async function call(options = {}) {
  const authorization = key ? { authorization: `Bearer ${key.control.value.trim()}` } : {};
  const response = await fetch("ask", { ...options, headers: { "content-type": "application/json", ...authorization } });
  if (response.ok) return response;
  const reason = (await response.json().catch(() => null))?.error?.message ?? `status ${response.status}`;
  throw new Refused(REFUSALS[response.status]?.() ?? `The server did not take the question: ${reason}.`);
}

// Asks what the swarm is called, and what it needs beside a question.
async function introduce() {
  const about = await (await call()).json();
  title.textContent = `Ask ${about.name}`;
  if (!context.childElementCount) refill(context, about.context.map((name) => field(name, { name, required: "" })));
}

async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read; !(read = await reader.read()).done; ) {
    const events = (rest + read.value).split("\n\n");
    rest = events.pop();
    if (events.length) yield JSON.parse(events.at(-1).slice("data: ".length)); // each holds all so far
  }
}

function rowsSoFar(rows) {
  const row = ([name, ...cells]) => html("tr", {}, html("th", { scope: "row" }, name), cells.map((cell) => html("td", {}, cell || "…")));
  return rows.length > 0 && html("div", { class: "scrolls" }, html("table", { class: "answer growing" }, rows.map(row)));
}

function download(csv) {
  const href = URL.createObjectURL(new Blob([csv], { type: "text/csv" }));
  html("a", { href, download: "answer.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function showAnswer(state, timeline, read) {
  const follow = (chosen) => {
    refill(found, evidence(chosen, state.checksSupport)).scrollIntoView({ block: "nearest" });
    timeline.choose(chosen.cell.lane);
    read(chosen.cell.lane);
  };
  const isTable = state.answer?.columns.some(Boolean);
  const cells = state.answer && answerTable(state.answer, state.checksSupport, follow);
  const isStopped = state.stop !== "answered";
  refill(table, cells || (isStopped && rowsSoFar(state.rows)) || message("answer", state.text));
  refill(
    extras,
    isTable && html("details", {}, html("summary", { class: "faint" }, "the answer as written"), message("", state.text)),
    state.text && html("p", {}, button("Download as CSV", () => download(state.csv))),
  );
  const doubts = table.querySelector(".doubtful") ? " The documents do not support those with a ?." : "";
  refill(found, cells && faint(`Choose a value to see its source.${doubts}`));
  const missing = state.missing.length > 0 ? ` Missing: ${state.missing.join("; ")}.` : "";
  const figures = `${fixed(state.seconds, 1)} seconds, with ${counted(state.lanes.length - 1, "sub-agent")}`;
  if (isStopped) say(`A budget stopped the swarm (${stopName(state.stop)}), so this is not a whole answer.${missing}`, "notice");
  else say(`Answered in ${figures}.${missing}`, missing ? "notice" : "");
}

async function watch(response) {
  const read = (index) => {
    const lane = timeline.lanes[index];
    refill(laneText, html("h3", {}, timeline.names[index]), message("task", lane.prompt), message("reply", lane.reply, "own"), faint(stopName(lane.stop)));
  };
  const timeline = new Timeline("seconds", read);
  let heard = null; // when the last event came, and its clock
  const tick = setInterval(() => heard && timeline.show(timeline.lanes, heard.seconds + (Date.now() - heard.at) / 1000), 250);
  try {
    for await (const state of eventsOf(response)) {
      if (state.error) throw new Refused(`There is no answer: ${state.error.message}.`);
      heard = { seconds: state.seconds, at: Date.now() };
      timeline.show(state.lanes, state.stop ? 0 : state.seconds);
      if (!timeline.node.isConnected) refill(lanes, timeline.node);
      if (timeline.chosen) read(timeline.chosen);
      if (state.stop) return showAnswer(state, timeline, read);
      const subagents = state.lanes.slice(1);
      const done = subagents.filter((lane) => lane.stop !== "running").length;
      say(subagents.length ? `Working: ${done} of ${counted(subagents.length, "sub-agent")} done.` : "Working…");
      refill(table, rowsSoFar(state.rows));
    }
    throw new Refused("The server closed the connection before it had answered.");
  } finally {
    clearInterval(tick);
    if (heard) timeline.show(timeline.lanes.map((lane) => (lane.stop === "running" ? { ...lane, stop: "cancelled" } : lane)));
  }
}

function explain(error) {
  if (error.name === "AbortError") say("Cancelled.");
  else say(error instanceof Refused ? error.message : "The server cannot be reached.", "notice");
}

async function ask(event) {
  event.preventDefault();
  if (underWay) return;
  underWay = new AbortController();
  [askButton.disabled, cancelButton.hidden] = [true, false];
  try {
    await introduce();
    if (!form.reportValidity()) return say("This swarm needs more than a question.", "notice");
    const inputs = [...context.querySelectorAll("input")].map((input) => [input.name, input.value]);
    const body = JSON.stringify({ question: question.value, context: Object.fromEntries(inputs) });
    const response = await call({ method: "POST", body, signal: underWay.signal });
    say("Working…");
    for (const part of [table, found, extras, lanes, laneText]) refill(part);
    await watch(response);
  } catch (error) {
    explain(error);
  } finally {
    underWay = null;
    [askButton.disabled, cancelButton.hidden] = [false, true];
  }
}

const form = html("form", { submit: ask }, question, html("div", { class: "controls" }, key, context, askButton, cancelButton));
question.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
});
fill(document.querySelector("main"), {}, [
  title,
  form,
  statusLine,
  html("div", { class: "pair" }, html("div", {}, table, found, extras), html("div", {}, lanes, laneText)),
]);
question.focus();
if (!key) introduce().catch(explain);
