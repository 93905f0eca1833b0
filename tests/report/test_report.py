"""The report's page in a real browser."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from doubles import delegating_to, finished_agent, scored
from own_work import tiny_experiment
from pages import WIDTHS, check_usable
from playwright.sync_api import expect
from programs import Replies, client, in_turn, run, say, together

from parl.episode import Check, Episode, StopReason, Turn
from parl.report import listing
from parl.report.curves import MOST_POINTS, swarm_charts
from parl.report.lanes import lanes_of
from parl.report.page import write_report
from parl.report.results import SINGLE, START, TRAINED, Row, against_single, headline
from parl.runs.checkpoints import Progress
from parl.runs.folder import RunFolder, write_trace

HOSTILE = "</script><img src=x onerror=\"document.title='ran'\"><!-- $data &lt; \u2028"
METRICS = {"score": 0.6, "critical_steps": 5, "logprob_gap": 0.0}
STORED = Path(__file__).parent.parent / "stored"


def written_run(path, updates, width, text="a", tasks=1):
    folder = RunFolder(path)
    with folder.claim("train", False, {}):
        folder.write_config({"train": {"updates": 10_000}, "budget": {"critical_steps": 1}})
        lines = [METRICS | {"step": n, f"part/{text}": 1 / n} for n in range(1, updates + 1)]
        lines[-1]["validation/score"] = 1.0
        folder.metrics.write_text("".join(json.dumps(line) + "\n" for line in lines))
        agents = [finished_agent(f"{text} {n}", *[text] * (1 + (n == 1))) for n in range(width)]
        moments = {0: finished_agent(text, text, answer=text), updates: delegating_to(*agents)}
        for step, top in moments.items():
            top.prompt = text
            episode = scored(top, bool(step), kind=text, parts={text: 1.0})
            episode.checks = [Check(text, text, text, f"{text}!", bool(step))]
            copies = (replace(episode, task_id=str(n)).to_json() for n in range(tasks))
            folder.write_trace(step, "validation", copies)
    return path


def traced(path, *episodes):
    write_trace(path, map(Episode.to_json, episodes))
    return path


@pytest.fixture
def opened(browser, tmp_path):
    """Whatever page is opened must make no request and raise no error."""
    contexts, mishaps = [], []

    def open_report(*sources, width=1200, link="", **device):
        write_report(sources, tmp_path / "report.html")
        size = {"width": width, "height": 800}
        contexts.append(browser.new_context(offline=True, viewport=size, **device))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: mishaps.append(error))
        page.on("console", lambda message: mishaps.append(message.text))
        page.on("request", lambda r: r.is_navigation_request() or mishaps.append(r.url))
        page.goto((tmp_path / "report.html").as_uri() + link)
        return page

    yield open_report
    for context in contexts:
        context.close()
    assert not mishaps


def column(page, number):
    return page.locator(f".list tbody td:nth-child({number})").all_text_contents()


def chosen_lane(page):
    return page.locator('.lane[aria-pressed="true"] .name').text_content().strip()


def episodes_in(run, pattern):
    lines = (line for path in run.glob(pattern) for line in path.read_text().split("\n"))
    return [Episode.from_json(line) for line in lines if line]


def test_a_real_runs_lowest_episode_is_there_however_few_fit(opened, demo_run, monkeypatch):
    monkeypatch.setattr(listing, "MOST_EPISODES", 9)
    page, everything = opened(demo_run), episodes_in(demo_run, "traces/*")
    if "the run keeps the model from before RL" in page.inner_text(".headline"):
        for twice in episodes_in(demo_run, "traces/*-test-start.jsonl"):  # which `trained` is too
            everything.remove(twice)
    tests = episodes_in(demo_run, "traces/*-test-trained.jsonl")
    worst = min(tests, key=lambda episode: episode.score)
    assert len(tests) == 15
    assert worst.score < 1
    assert page.text_content("#episode .question") == worst.orchestrator.prompt
    assert f"score {worst.score:.2f} · reward {worst.reward:.2f}" in page.inner_text(".figures")
    assert column(page, 1)[0] == f"{min(episode.score for episode in everything):.2f}"
    assert f"{len(everything) - 9} more are left out" in page.inner_text("#episodes")
    _, count, short, *_ = page.locator("#failures tr").nth(1).inner_text().split("\t")
    assert (int(count), int(short)) == (15, sum(episode.score < 1 for episode in tests))
    for part in ("RL made the model", "Against single, it is"):
        assert part in page.inner_text("header")
    assert "12 modelled seconds" in page.inner_text("header")


@pytest.mark.parametrize(("width", "colours"), [(WIDTHS[0], "dark"), (WIDTHS[1], "light")])
def test_a_real_runs_report_is_accessible(opened, demo_run, width, colours):
    page = opened(demo_run, width=width, color_scheme=colours)
    page.locator(".cell").first.click()
    check_usable(page)


def test_the_list_is_sorted_filtered_and_linked_to(opened, demo_run):
    page = opened(demo_run)
    page.click("[data-column='modelled s']")
    page.click("[data-column='modelled s']")
    seconds = list(map(float, column(page, 6)))
    assert seconds == sorted(seconds, reverse=True) != sorted(seconds)
    page.get_by_label("Every policy").select_option("single, test")
    page.get_by_label("Every kind").select_option("narrow")
    assert (
        list(zip(column(page, 4), column(page, 5), strict=True)) == [("single, test", "narrow")] * 3
    )
    question = column(page, 2)[2]
    page.locator(".list a").nth(2).click()
    expect(page.locator("#episode .question")).to_contain_text(question)
    again = opened(demo_run, link=page.url[page.url.index("#") :])
    assert again.inner_text("#episode") == page.inner_text("#episode")
    assert column(again, 2) == column(page, 2)
    page.get_by_role("link", name="before training, test:").click()
    expect(page.locator("#episode h3").first).to_contain_text("before training, test")
    page.get_by_label("Find in questions").fill("no such words")
    assert (column(page, 1), page.locator("#episode").count()) == ([], 0)
    count = page.locator("#failures a").nth(1)
    count.click()
    expect(page.locator(".list tbody tr")).to_have_count(int(count.inner_text()))
    assert len(set(column(page, 3))) == 1


def test_a_wrong_cell_leads_to_its_agent_and_passage(opened, tmp_path):
    agents = [finished_agent(f"Ask about {it}", f"{it} is 7 or 9", answer="9") for it in "AB"]
    top = delegating_to(*agents)
    top.answer = "name | size\nA | 9\nB | 9"
    checks = [Check("A", "size", "9", "9", True), Check("B", "size", "9", "7", False)]
    episode = scored(top, 0.5, checks=checks, parts={"criterion_1": 0.5}, reward=0.75)
    page = opened(traced(tmp_path / "t.jsonl", replace(episode, verdict=Turn("B is off"))))
    for part in ("reward 0.75", "criterion 1 0.50", "B is off", "1 wrong value."):
        assert part in page.inner_text("#episode")
    assert page.locator(".cell").all_inner_texts() == ["9", "✗ 9 → 7"]
    page.click(".cell.wrong")
    assert chosen_lane(page) == "B"
    assert "misread" in page.inner_text(".evidence")
    assert page.locator(".evidence mark").all_inner_texts() == ["7", "9"]
    assert page.inner_text(".conversation .behind pre") == "B is 7 or 9"


def test_the_critical_path_follows_the_axis_and_the_chosen_lane_stays(opened, tmp_path):
    long, slow = finished_agent("long", "x", "y"), finished_agent("slow", "x")
    cut = finished_agent("cut", answer="half a rep", stop_reason=StopReason.TURN_TOO_LONG)
    cut.turns[0].cut_off, slow.turns[1].ended, long.turns[2].ended = cut.stop_reason, 9.0, 2.0
    long.turns[0].calls[0].fail("no")
    page = opened(traced(tmp_path / "t.jsonl", scored(delegating_to(long, slow, cut))))
    critical = page.locator(".critical .name")
    assert critical.all_inner_texts() == ["orchestrator", "long"]
    assert page.locator(".lane .turn.faulty").all_text_contents() == ["failed", "cut off"]
    page.locator(".lane").first.focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
    page.get_by_label("Axis").select_option("seconds")
    assert critical.all_inner_texts() == ["orchestrator", "slow"]
    assert chosen_lane(page) == "turn too long: cut"
    assert "step 2, cut off" in page.inner_text(".conversation")


def test_deep_and_wide_trees_fold_but_show_what_matters(opened, tmp_path):
    agents = [finished_agent(f"part {n}", "x") for n in range(1000)]
    agents[700].stop_reason = StopReason.STEP_BUDGET
    agents[900] = replace(delegating_to(finished_agent("leaf", "x")), name="w", prompt="part 900")
    page = opened(traced(tmp_path / "t.jsonl", scored(delegating_to(*agents))))
    names = page.locator(".lane .name")
    assert names.all_inner_texts()[-3:] == ["27", "out of steps: 700", "▸ 1 900"]
    names.last.locator("..").click()
    page.keyboard.press("ArrowRight")
    assert (chosen_lane(page), names.count()) == ("leaf", 32)
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowLeft")
    assert names.count() == 31
    page.get_by_role("button", name="970 more sub-agents").click()
    assert names.count() == 231


def test_overlaid_runs_have_letters_and_their_own_counts(opened, tmp_path):
    page = opened(
        written_run(tmp_path / "a", 10_000, 300), written_run(tmp_path / "b", 9, 1, tasks=2)
    )
    assert (
        "unfinished: 9 of 10,000 updates · an episode may use 1 critical step\n"
        in page.inner_text("header")
    )
    rows = [row.split("\t")[:2] for row in page.locator("#results tr").all_inner_texts()]
    assert rows[1:] == [
        ["A, after training", "1 validation"],
        ["A, before training", "1 validation"],
        ["B, after training", "2 validation"],
        ["B, before training", "2 validation"],
    ]
    assert "B, validation: 1 at 9" in page.locator(".plot ~ .legend").first.inner_text()
    assert (tmp_path / "report.html").stat().st_size < 400_000


def test_a_tap_on_a_curve_shows_the_validation_before_training(opened, tmp_path):
    page = opened(written_run(tmp_path / "run", 9, 1), width=390, has_touch=True)
    chart = page.locator(".chart").first
    assert "validation: 1 at 9" in chart.inner_text()
    chart.locator(".plot").tap(position={"x": 50, "y": 60})
    assert "validation: 0 before training" in chart.inner_text()


@pytest.mark.parametrize("width", WIDTHS)
def test_text_stays_text_and_the_page_fits_its_window(opened, tmp_path, width):
    run = written_run(tmp_path / "run", 9, 3, HOSTILE + "x" * 500)
    page = opened(run, width=width, link="#episode=validation-0-1&sort=constructor&lane=9&axis=x")
    page.click(".cell.wrong")
    assert page.text_content(".cell del").startswith(HOSTILE)
    assert page.locator(".conversation pre").first.text_content().startswith(HOSTILE)
    assert (page.title(), page.locator("img").count()) == ("parl report", 0)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("stored", ["", "format-2", "format-3"])
def test_runs_and_traces_from_before_the_gold_was_kept_open(opened, stored):
    assert (
        opened(STORED / stored / "run")
        .inner_text(".headline")
        .startswith(("At checkpoint", "By update"))
    )
    for trace in (STORED / stored).glob("*.jsonl"):
        assert opened(trace).locator(".lane").count() >= 1


def test_training_writes_every_curve_and_a_trace_has_a_report_too(opened, tmp_path, tiny_folder):
    experiment = tiny_experiment(tmp_path / "run", tiny_folder)
    experiment.train()
    assert (tmp_path / "run/report.html").is_file()
    titles = set(opened(tmp_path / "run").locator(".chart h3").all_inner_texts())
    assert titles >= {"Score", "Critical steps", "Sub-agents", "λ", "Reward term: parallel"}
    assert titles >= {"Stop reasons", "Entropy", "Clipped share", "Log-prob gap"}
    assert "Tokens sampled a second" in titles
    assert "Double A7" in opened(experiment.run("Double A7").trace).inner_text(".conversation")


def test_an_evaluation_keeps_its_episodes_if_asked(parl, demo_run):
    command = "eval", str(demo_run), "--set=eval.kinds=narrow", "--traces", "kept"
    assert parl(*command)[0] == parl("report", "kept")[0] == 0
    episodes = episodes_in(Path("kept"), "single.jsonl")
    assert [bool(it.checks and it.orchestrator.total_tokens) for it in episodes] == [True] * 3
    assert "On 3 tasks, RL made the model" in Path("kept/report.html").read_text()
    assert "kept is not empty" in parl(*command)[2]


def test_a_run_that_is_writing_has_a_report_and_other_files_are_safe(parl):
    run = written_run(Path("run"), 3, 1)
    with (run / "metrics.jsonl").open("a") as metrics:
        metrics.write('{"step": 4, "sco')
    assert parl("report", "run")[0] == parl("report", "run")[0] == 0
    assert "3 of 10,000" in (run / "report.html").read_text()
    assert "is not a report" in parl("report", "run", "--out", "run/metrics.jsonl")[2]
    assert "line 1: not an episode" in parl("report", "run/metrics.jsonl")[2]
    assert parl("report", "nowhere")[2] == "error: there is no run folder or trace at nowhere\n"


def test_scores_beyond_0_and_1_stay_in_their_chart(opened, tmp_path):
    scores = {"trained": (-9.0, -3.0), "start": (-20.0, 14.0)}
    (tmp_path / "traces").mkdir()
    for policy, own in scores.items():
        episodes = (scored(finished_agent(str(score)), score) for score in own)
        traced(tmp_path / "traces" / f"{policy}.jsonl", *episodes)
    page = opened(tmp_path / "traces")
    assert "-6.00 -9.00 to -3.00" in page.text_content("#results").replace("−", "-")
    bars = page.locator("#results .plot line:not(.rule)").all()
    ends = [float(bar.get_attribute(end)) for bar in bars for end in ("y1", "y2")]
    assert len(set(ends)) == 4
    assert all(8 <= end <= 130 for end in ends)


@pytest.mark.parametrize("width", WIDTHS)
def test_a_run_that_rl_harmed_says_so_and_what_it_kept(opened, tmp_path, width):
    folder = RunFolder(tmp_path / "run")
    with folder.claim("train", False, {}):
        folder.write_config({"train": {"updates": 4}})
        folder.metrics.write_text(json.dumps(METRICS | {"step": 4}) + "\n")
        folder.checkpoints.save(Progress(4, best_step=0), lambda directory: None, 1)
        traces = (0, "validation"), (4, "validation"), (0, "test-trained"), (0, "test-start")
        for step, name in traces:
            folder.write_trace(
                step, name, [scored(finished_agent("a"), 0.98 * (not step)).to_json()]
            )
        row = {"tasks": 1, "score": 0.98, "ci95": {"score": [0, 1]}, "critical_steps": 1}
        policies = {key: {"all": row | {"subagents": 0}} for key in ("trained", "start")}
        folder.evaluation.write_text(
            json.dumps({"checkpoint": "step-000000", "policies": policies})
        )
    page = opened(folder.path, width=width)
    assert page.inner_text(".headline") == (
        "By update 4, on 1 validation task, RL made the model worse on these tasks (score 0.00 "
        "against 0.98, in 1.0 critical steps against 1.0); no checkpoint beat the start, so the "
        "run keeps the model from before RL."
    )
    assert page.locator("#failures th[scope=row]").all_inner_texts() == [
        "before training, test",
        "after training, validation",
        "before training, validation",
    ]
    rows = [row.split("\t") for row in page.locator("#results tr").all_inner_texts()[1:]]
    assert [(row[0], row[2][:4]) for row in rows if row[0] == "after training"] == [
        (TRAINED, "0.00")
    ]


@pytest.mark.parametrize("width", WIDTHS)
def test_a_missing_episode_and_a_half_written_line_are_said(opened, tmp_path, width):
    trace = traced(tmp_path / "t.jsonl", *(scored(finished_agent(it), 0.5) for it in "abc"))
    trace.write_bytes(trace.read_bytes()[:-20])
    page = opened(trace, width=width, link="#episode=episode-3")
    assert "The last line of t.jsonl is cut short" in page.inner_text("header")
    assert "This report has no episode “episode-3”" in page.inner_text("#episode")
    assert column(page, 2) == ["a", "b"]
    page.locator(".list a").nth(1).click()
    expect(page.locator("#episode .question")).to_have_text("b")


@pytest.mark.parametrize("width", WIDTHS)
def test_a_cause_is_shown_only_with_its_evidence(opened, tmp_path, width):
    agents = [finished_agent("A", "A: 15 days, 2.5 days or 5 days", answer="15 days")]
    top = delegating_to(*agents, finished_agent("B", "B: 3 weeks", answer="20 days"))
    top.answer = "name | wait\nA | 15 days\nB | 20 days"
    checks = [("A", "15 days", "5 days"), ("B", "20 days", "21 days")]
    checks = [Check(row, "wait", given, gold, False) for row, given, gold in checks]
    checks += [Check(row, "wait", "1 day", "1 day", True) for row in "CD"]
    page = opened(traced(tmp_path / "t.jsonl", scored(top, 0.5, checks=checks)), width=width)
    page.locator(".cell.wrong").first.click()
    marked = page.locator(".evidence pre").first
    assert marked.evaluate("it => it.firstChild.data") == "A: 15 days, 2.5 days or "
    page.locator(".cell.wrong").last.click()
    assert "The cause is unknown" in page.inner_text(".evidence")
    check_usable(page)


@pytest.mark.parametrize("width", WIDTHS)
def test_a_programs_roles_have_their_lanes_in_the_order_in_which_they_ran(opened, tmp_path, width):
    async def program(task, rollout):
        await say(client(rollout), "begin")
        await together(client(rollout, "reader"), ["a", "b"])
        await in_turn(client(rollout, "checker"), ["c"])
        return (await say(client(rollout), "end")).content

    top = run(program, Replies(lambda own: "ok"), Replies(lambda own: "ok", lambda prompt: 0.2))
    lanes = {lane.agent.prompt: lane for lane in lanes_of(top)}
    assert [lanes[prompt].steps for prompt in "abc"] == [[1], [1], [2]]
    assert (top.critical_steps, sum(lane.is_critical for lane in lanes.values())) == (4, 3)
    page = opened(traced(tmp_path / "t.jsonl", scored(top)), width=width)
    names = sorted(page.locator(".lane .name").all_inner_texts())
    assert names == ["checker: c", "lead", "reader: a", "reader: b"]


@pytest.mark.parametrize("width", WIDTHS)
def test_adapting_shows_each_job_beside_the_cells_that_changed(opened, tmp_path, width):
    run = written_run(tmp_path / "run", 2, 1)
    old, new = {"value": "", "right": False}, {"value": HOSTILE, "right": True}
    depot = {"start": 0.25, "adapted": 0.5, "type": "text", "query": "ships", "question": "From?"}
    depot["before"] = {"type": "text", "query": "", "question": "Depot?"}
    depot["changed"] = [{"row": "Acme", "wanted": "Graz", "before": old, "after": new}]
    outcome = {"kept": "start", "held_out_rows": 4, "plain": 0.75, "start": 0.25, "adapted": 0.5}
    (run / "adapted.json").write_text(
        json.dumps(outcome | {"gain": 0.25, "columns": {"depot": depot}})
    )
    page = opened(run, width=width)
    assert page.inner_text(".headline") == (
        "On 4 held-out rows, adapting raised the share of right cells from 0.25 to 0.50, but the "
        "plain loop has 0.75, so the run keeps the start."
    )
    assert page.locator("#jobs td").all_text_contents() == [
        *("text", "the same", "from the heading", "ships", "Depot?", "From?"),
        *("✗ not found", f"✓ {HOSTILE}", "Graz"),
    ]
    check_usable(page)


def test_the_headline_worked_by_hand():
    figures = {
        TRAINED: {"wide": (0.9, 5.0), "short": (0.9, 2.0), "deep": (0.5, 1.0), "lone": (1.0, 2.0)},
        START: {"wide": (0.6, 20.0), "short": (0.91, 4.0), "deep": (0.7, 9.0), "lone": (1.0, 2.1)},
        SINGLE: {"wide": (0.9, 5.5), "short": (0.9, 2.0), "deep": (0.5, 1.0), "lone": (1.0, 1.0)},
    }
    rows = [
        Row("test", policy, kind, 10, score, (0, 1), 3, seconds, 0)
        for policy, kinds in figures.items()
        for kind, (score, seconds) in kinds.items()
    ]
    assert headline(rows, "checkpoint 8") == (
        "At checkpoint 8, on 40 test tasks, RL made the model better on wide and short tasks "
        "(wide: score 0.90 against 0.60, in 5.0 modelled seconds against 20.0) and worse on deep "
        "tasks (score 0.50 against 0.70, in 1.0 modelled seconds against 9.0)."
    )
    assert against_single(rows) == (
        "Against single, it is better on none and worse on lone tasks (score 1.00 against 1.00, "
        "in 2.0 modelled seconds against 1.0)."
    )


def test_the_finish_rate_is_a_share_also_with_forks():
    forked = {"step": 1, "delegation_rate": 0.125, "r_finish": 0.45, "subagents": 4.0}
    charts = swarm_charts([forked | {"idle_subagents": 1.0}, forked | {"step": 2}])
    assert charts["Finish rate of sub-agents"]["training"] == [(1, 0.75), (2, 1)]


def test_long_curves_keep_their_means_their_start_and_the_gap_its_spike():
    lines = [
        {"step": n + 1, "score": n % 2, "logprob_gap": n == 77} for n in range(2 * MOST_POINTS)
    ]
    charts = swarm_charts([{"step": 0, "score": 0.25}, *lines])
    means = [(n, 0.5) for n in range(2, 2 * MOST_POINTS + 1, 2)]
    assert charts["Score"]["training"] == [(0, 0.25), *means]
    assert (78, 1) in charts["Log-prob gap"]["training"]
