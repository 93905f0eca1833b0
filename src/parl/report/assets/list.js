// The report's failures by cause, and its list of episodes. The address holds what is chosen.

const COLUMNS = {
  score: { value: (it) => it.score ?? (it.cause ? -1 : 1) * Number.MAX_VALUE, shown: (it) => fixed(it.score, 2) },
  question: { value: (it) => it.lanes[0].prompt, wide: true },
  cause: { value: (it) => it.cause ?? "" },
  policy: { value: (it) => it.setName },
  kind: { value: (it) => it.kind, optional: true },
  "modelled s": { value: (it) => it.seconds ?? 0, shown: (it) => fixed(it.seconds, 1), optional: true },
  steps: { value: (it) => it.steps, optional: true },
  "sub-agents": { value: (it) => it.lanes.length - 1, optional: true },
};
const FILTERS = ["set", "kind", "cause", "text"];
const ANY_FAILURE = "any failure";

const placeNow = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
function address(changes) {
  const entries = Object.entries({ ...placeNow(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(entries)}`;
}

function setsOf(runs) {
  return runs.flatMap((run) =>
    run.sets.map((set) => {
      const name = [run.letter, set.policy, set.split].filter(Boolean).join(", ");
      const id = [run.letter, set.id].filter(Boolean).join("-");
      const own = run.episodes.filter((it) => it.set === set.id);
      const labelled = (it) => ({
        ...it,
        id: `${id}-${it.number}`,
        set: id,
        setName: name,
        task: `${run.letter} ${it.task}`,
        title: joined(`Episode ${it.number}`, name, it.kind !== "all" && it.kind),
      });
      return { ...set, id, name, episodes: own.map(labelled) };
    }),
  );
}

function failuresSection(runs) {
  const sets = setsOf(runs);
  if (!sets.length) return null;
  const causes = Object.keys(CAUSES).filter((cause) => sets.some((set) => set.causes[cause]));
  const link = (set, cause, count) => {
    const href = `#${new URLSearchParams({ set: set.id, cause })}`;
    const click = () => document.getElementById("episodes").scrollIntoView();
    return html("td", {}, count ? html("a", { href, click }, count.toLocaleString("en")) : "–");
  };
  const row = (set) => html(
    "tr",
    {},
    html("th", { scope: "row" }, set.name),
    html("td", {}, set.count.toLocaleString("en")),
    link(set, ANY_FAILURE, Object.values(set.causes).reduce((sum, count) => sum + count, 0)),
    causes.map((cause) => link(set, cause, set.causes[cause])),
  );
  const header = html("tr", {}, ["policy", "episodes", "fell short", ...causes].map((name) => html("th", {}, name)));
  return html(
    "section",
    { id: "failures" },
    html("h2", {}, "Failures by cause"),
    faint("Every episode is counted here, also those that the list leaves out. One falls short if its score is under 1, and counts under the commonest known cause of its wrong values."),
    html("div", { class: "scrolls", tabindex: 0 }, html("table", { class: "numbers" }, header, sets.map(row))),
    causes.map((cause) => faint(html("strong", {}, `${cause}: `), CAUSES[cause])),
  );
}

function matching(episodes, place) {
  const fits = (it) =>
    (!place.set || it.set === place.set) &&
    (!place.kind || it.kind === place.kind) &&
    (!place.cause || it.cause === place.cause || (place.cause === ANY_FAILURE && it.cause)) &&
    (!place.text || it.lanes[0].prompt.toLowerCase().includes(place.text.toLowerCase()));
  const { value } = COLUMNS[sortOf(place)];
  const before = (a, b) => (typeof a === "string" ? a.localeCompare(b) : a - b);
  return episodes.filter(fits).sort((a, b) => before(value(a), value(b)) * (place.down ? -1 : 1));
}

const sortOf = (place) => (Object.hasOwn(COLUMNS, place.sort ?? "") ? place.sort : "score");

function listTable(episodes, place, chosen, change) {
  const kindOf = ({ wide, optional }) => classes({ wide, optional });
  const heads = Object.entries(COLUMNS).map(([name, column]) => {
    const isSorted = sortOf(place) === name;
    const sort = () => change({ sort: name, down: isSorted && !place.down ? "1" : "" });
    const about = { class: kindOf(column), "aria-sort": isSorted ? (place.down ? "descending" : "ascending") : null };
    return html("th", about, button(name, sort, { "data-column": name }));
  });
  const row = (it) => {
    const cells = Object.values(COLUMNS).map((column) => {
      const text = String((column.shown ?? column.value)(it)).slice(0, 200);
      const link = { href: address({ episode: it.id, lane: "" }), click: () => it === chosen && visitEpisode() };
      return html("td", { class: kindOf(column) }, column.wide ? html("a", link, text || "(empty)") : text);
    });
    return html("tr", { "aria-current": it === chosen ? "true" : null }, cells);
  };
  return html("table", { class: "list" }, html("thead", {}, html("tr", {}, heads)), html("tbody", {}, episodes.map(row)));
}

function visitEpisode() {
  document.getElementById("episode")?.scrollIntoView();
  document.getElementById("episode")?.focus({ preventScroll: true });
}

function episodesSection(runs) {
  const sets = setsOf(runs);
  const all = sets.flatMap((set) => set.episodes);
  if (!all.length) return null;
  const [count, list, detail] = [faint(), html("div", { class: "scrolls listed" }), html("div")];
  const remember = (changes) => history.replaceState(null, "", address(changes));
  const change = (changes) => (remember(changes), show());
  const choice = (name, label, options) => html(
    "select",
    { name, "aria-label": label, change: (event) => change({ [name]: event.target.value, episode: "", lane: "" }) },
    [["", label], ...options].map(([value, text]) => html("option", { value }, text ?? value)),
  );
  const search = (event) => change({ text: event.target.value, episode: "", lane: "" });
  const controls = html(
    "div",
    { class: "controls" },
    choice("set", "Every policy", sets.map((set) => [set.id, set.name])),
    choice("kind", "Every kind", distinct(all.map((it) => it.kind)).map((kind) => [kind])),
    choice("cause", "Every outcome", [ANY_FAILURE, ...Object.keys(CAUSES)].map((cause) => [cause])),
    html("input", { name: "text", type: "search", placeholder: "Find in questions", "aria-label": "Find in questions", input: search }),
  );

  let shown = null;
  function show() {
    const place = placeNow();
    for (const name of FILTERS) controls.querySelector(`[name=${name}]`).value = place[name] ?? "";
    const listed = matching(all, place);
    // Unless one is asked for, the worst of the first policy in the list.
    const firstSet = sets.find((set) => listed.some((it) => it.set === set.id));
    const chosen = place.episode ? all.find((it) => it.id === place.episode) : listed.find((it) => it.set === firstSet.id);
    const missing = place.episode && !chosen;
    const leftOut = sets.reduce((sum, set) => sum + set.count, 0) - all.length;
    count.textContent =
      `${listed.length.toLocaleString("en")} of this report's ${counted(all.length, "episode")}. ` +
      (leftOut ? `${leftOut.toLocaleString("en")} more ${leftOut === 1 ? "is" : "are"} left out, and only in the traces. Each policy's worst are here.` : "None is left out.");
    const [scrolled, column] = [list.scrollTop, document.activeElement?.dataset.column];
    refill(list, listTable(listed, place, chosen, change)).scrollTop = scrolled;
    if (column) list.querySelector(`[data-column="${column}"]`).focus();
    if (missing) {
      shown = null;
      const words = `This report has no episode “${place.episode}”. It may be from another report, or only in the traces. Choose one above.`;
      return void refill(detail, html("p", { id: "episode", class: "notice", tabindex: -1 }, words));
    }
    if (chosen === shown && (place.lane ?? "") === (detail.dataset.lane ?? "")) return;
    shown = chosen;
    detail.dataset.lane = place.lane ?? "";
    if (!chosen) return void refill(detail);
    const others = all
      .filter((it) => it.task === chosen.task && it !== chosen)
      .map((it) => html("a", { href: address({ episode: it.id, lane: "" }) }, `${it.setName}: ${fixed(it.score, 2)}`));
    const moved = (changes) => {
      remember({ episode: chosen.id, ...changes });
      detail.dataset.lane = placeNow().lane ?? "";
    };
    const { node, opened } = episodeView(chosen, others, place, moved);
    refill(detail, node);
    opened();
  }
  const follow = () => (show(), placeNow().episode && visitEpisode());
  addEventListener("hashchange", follow);
  addEventListener("DOMContentLoaded", follow);
  return html("section", { id: "episodes" }, html("h2", {}, "Episodes"), controls, count, list, detail);
}
