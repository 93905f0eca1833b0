function heading(runs) {
  const about = (run, number) =>
    html("p", {}, runs.length > 1 && lineKey({ stroke: colour(number) }), `${run.name} · ${run.status}`);
  return html("header", {}, html("h1", {}, "parl report"), runs.map(about));
}

function symptomsSection(runs) {
  const notice = (run) => (symptom) =>
    html(
      "div",
      { class: "symptom" },
      html("strong", {}, `${symptom.name}${runs.length > 1 ? ` in ${run.name}` : ""}. `),
      `${symptom.seen} ${symptom.remedy}`,
    );
  const notices = runs.flatMap((run) => run.symptoms.map(notice(run)));
  if (!notices.length) return null;
  return html("section", { id: "warnings" }, html("h2", {}, "Warnings"), faint("From the last updates of training."), notices);
}

const allRuns = JSON.parse(document.getElementById("data").textContent);
const sections = [heading, verdictSection, symptomsSection, episodesSection, curvesSection];
fill(document.querySelector("main"), {}, sections.map((section) => section(allRuns)));
