const TERMS = {
  score: "By the run's score function. Its 95% interval is Wilson's, which errs wide, or the bootstrap's if any score is not from 0 to 1.",
  "better, worse": "The mean score differs by more than 0.02, or else the time by a fifth. This is no test of significance: see the intervals.",
  reward: "The score and the other terms, weighted. On validation and test tasks, only the terms that are never annealed.",
  "modelled seconds": "The time of the longest path, on a server with room for every agent, under the latency settings.",
  "critical steps": "The number of turns on the longest path.",
  single: "The same model as one agent, with any number of calls a turn. It is trained too if train.policy is both.",
  serial: "The untrained model as one agent, with no budget. Its steps count solved tasks only.",
  "train, validation, test": "RL learns on the first, picks its best checkpoint on the second, and never sees the third.",
};
const BUDGETS = { critical_steps: "critical step", subagents: "sub-agent", tokens: "token", modelled_seconds: "modelled second" };

function heading(runs) {
  const about = (run, number) => {
    const budget = Object.entries(run.budget).map(([name, limit]) => counted(limit, BUDGETS[name]));
    const key = run.letter && [lineKey({ stroke: colour(number) }), html("strong", {}, `${run.letter} `)];
    return html(
      "div",
      { class: "run" },
      run.headline && html("p", { class: "headline" }, run.letter && `${run.letter}: `, run.headline),
      (run.comparison || run.verdict) && html("p", { class: "verdict" }, `${run.comparison} ${run.verdict}`.trim()),
      run.notices.map((words) => html("p", { class: "notice" }, words)),
      faint(key, joined(run.name, run.status, budget.length > 0 && `an episode may use ${budget.join(", ")}`)),
    );
  };
  const terms = Object.entries(TERMS).map(([term, meaning]) => [html("dt", {}, term), html("dd", {}, meaning)]);
  const hasTerms = runs.some((run) => run.sets.length);
  return html(
    "header",
    {},
    html("h1", {}, "parl report"),
    runs.map(about),
    hasTerms && html("details", {}, html("summary", {}, "What the terms mean"), html("dl", {}, terms)),
  );
}

function symptomsSection(runs) {
  const notice = (run) => (symptom) =>
    html(
      "div",
      { class: "notice" },
      html("strong", {}, `${symptom.name}${run.letter && ` in ${run.letter}`}. `),
      `${symptom.seen} ${symptom.remedy}`,
    );
  const notices = runs.flatMap((run) => run.symptoms.map(notice(run)));
  if (!notices.length) return null;
  return html("section", { id: "warnings" }, html("h2", {}, "Warnings"), faint("From the last updates of training."), notices);
}

// Overlaid runs have letters, so that colour alone never tells them apart.
const allRuns = pageData().map((run, number, runs) => ({ ...run, letter: runs.length > 1 ? "ABCDEFG"[number] : "" }));
const sections = [heading, jobsSection, symptomsSection, failuresSection, episodesSection, resultsSection, curvesSection];
fill(document.querySelector("main"), {}, sections.map((section) => section(allRuns)));
