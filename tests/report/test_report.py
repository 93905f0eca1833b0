"""The report's data, and its page in a real browser."""

import json
import shutil
from pathlib import Path

import pytest
from doubles import delegating_to, finished_agent, scored
from own_work import metrics_of, tiny_experiment

from parl.report.curves import MOST_POINTS, swarm_charts
from parl.report.page import write_report
from parl.report.symptoms import find_symptoms
from parl.report.timelines import timeline
from parl.runs.folder import RunFolder

HOSTILE = "</script><img src=x onerror=\"document.title='ran'\"><!-- $data &lt; \u2028"
HEALTHY = {"score": 0.6, "delegation_rate": 0.5, "r_finish": 0.45, "r_needless": 0.0}
HEALTHY |= {"groups_with_signal": 0.8, "critical_steps": 5, "logprob_gap": 0.0}


def written_run(path, updates, width, text="a"):
    folder = RunFolder(path)
    with folder.claim("train", False, {}):
        folder.write_config({"train": {"updates": 10_000}})
        lines = (HEALTHY | {"step": n, f"part/{text}": 1 / n} for n in range(1, updates + 1))
        folder.metrics.write_text("".join(json.dumps(line) + "\n" for line in lines))
        agents = [finished_agent(f"{text} {n}", *[text] * (1 + (n == 1))) for n in range(width)]
        moments = {0: finished_agent(text, text, answer=text), updates: delegating_to(*agents)}
        for step, top in moments.items():
            top.prompt = text
            folder.write_trace(step, "validation", [scored(top, bool(step), kind=text).to_json()])
    return path


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def opened(browser, tmp_path):
    """Whatever page is opened must make no request and raise no error."""
    context, mishaps = browser.new_context(offline=True), []

    def open_report(*sources, width=1200):
        write_report(sources, tmp_path / "report.html")
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("pageerror", lambda error: mishaps.append(error))
        page.on("console", lambda message: mishaps.append(message.text))
        page.on("request", lambda r: r.is_navigation_request() or mishaps.append(r.url))
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield open_report
    context.close()
    assert not mishaps


def test_the_verdict_comes_first_and_a_click_shows_a_conversation(opened, tmp_path):
    page = opened(written_run(tmp_path / "run", updates=9, width=3))
    assert page.locator("section").first.get_attribute("id") == "verdict"
    assert "unfinished: 9 of 10,000 updates" in page.inner_text("header")
    rows = [row.split("\t") for row in page.locator("#verdict tr").all_inner_texts()]
    assert rows[1:] == [
        ["after update 9", "1.00", "5.0", "–", "3.0"],
        ["before training", "0.00", "2.0", "–", "0.0"],
    ]
    before, after = page.locator(".episode").all()
    assert before.bounding_box()["y"] == after.bounding_box()["y"]
    assert after.locator(".critical .name").all_inner_texts() == ["orchestrator", "1"]
    after.locator(".lane").nth(3).click()
    assert after.locator(".conversation pre").all_inner_texts() == ["a 2", "a", "done"]
    page.get_by_label("Axis").select_option("seconds")
    assert "seconds" in after.locator(".axis").inner_text()


@pytest.mark.parametrize("width", [360, 1400])
def test_text_stays_text_and_the_page_fits_its_window(opened, tmp_path, width):
    page = opened(written_run(tmp_path / "run", 9, 3, HOSTILE + "x" * 500), width=width)
    page.locator(".lane").last.click()
    assert page.locator(".conversation pre").last.text_content() == "done"
    assert page.locator(".conversation pre").first.text_content().startswith(HOSTILE)
    assert (page.title(), page.locator("img").count()) == ("parl report", 0)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_long_wide_runs_are_overlaid_in_a_small_file(opened, tmp_path):
    page = opened(written_run(tmp_path / "a", 10_000, 300), written_run(tmp_path / "b", 50, 1))
    assert page.locator(".episode").last.locator(".lane").count() == 301
    lines = page.locator(".chart").first.locator("polyline").all()
    assert len({line.get_attribute("stroke") for line in lines}) == 2
    assert (tmp_path / "report.html").stat().st_size < 300_000


def test_training_writes_every_curve_and_a_trace_has_a_report_too(opened, tmp_path, tiny_folder):
    experiment = tiny_experiment(tmp_path / "run", tiny_folder)
    experiment.train()
    assert (tmp_path / "run/report.html").is_file()
    titles = set(opened(tmp_path / "run").locator(".chart h3").all_inner_texts())
    assert titles >= {"Score", "Critical steps", "Sub-agents", "λ", "Reward term: parallel"}
    assert titles >= {"Stop reasons", "Entropy", "Clipped share", "Log-prob gap"}
    assert "Tokens sampled a second" in titles
    assert "Double A7" in opened(experiment.run("Double A7").trace).inner_text(".conversation")


def test_a_run_that_is_writing_has_a_report_and_other_files_are_safe(parl):
    run = written_run(Path("run"), 3, 1)
    with (run / "metrics.jsonl").open("a") as metrics:
        metrics.write('{"step": 4, "sco')
    assert parl("report", "run")[0] == parl("report", "run")[0] == 0
    assert "3 of 10,000" in (run / "report.html").read_text()
    assert "is not a report" in parl("report", "run", "--out", "run/metrics.jsonl")[2]
    assert "line 1: not an episode" in parl("report", "run/metrics.jsonl")[2]


def test_lanes_worked_by_hand():
    top = delegating_to(finished_agent("a", "x"), finished_agent("b", "x", "y"))
    lanes = timeline(scored(top), "")["lanes"]
    assert [[turn["step"] for turn in lane["turns"]] for lane in lanes] == [
        [0, 4],
        [1, 2],
        [1, 2, 3],
    ]
    assert [lane["critical"] for lane in lanes] == [True, False, True]


def test_long_curves_keep_their_means_and_the_gap_its_spike():
    lines = [
        {"step": n + 1, "score": n % 2, "logprob_gap": n == 77} for n in range(2 * MOST_POINTS)
    ]
    charts = swarm_charts(lines)
    assert charts["Score"]["training"] == [(n, 0.5) for n in range(2, 2 * MOST_POINTS + 1, 2)]
    assert (78, 1) in charts["Log-prob gap"]["training"]


@pytest.mark.parametrize(
    ("change", "name", "setting"),
    [
        ({}, None, None),
        ({"delegation_rate": 0.0, "r_finish": 0.0}, "Serial collapse", "budget.critical_steps"),
        ({"delegation_rate_splittable": 0.05}, "Serial collapse", "reward.parallel_weight"),
        ({"delegation_rate": 0.0, "delegation_rate_unsplittable": 0.0}, None, None),
        ({"r_finish": 0.1}, "Spurious parallelism", "reward.finish_weight"),
        ({"r_finish": 0.0, "tool_calls": 0}, None, None),
        ({"r_needless": -0.3}, "Spurious parallelism", "reward.needless_weight"),
        ({"groups_with_signal": 0.1}, "Groups without signal", "train.temperature"),
        ({"groups_with_signal": 0.0, "score": 0.0}, "Groups without signal", "warm_start"),
        ({"groups_with_signal": 0.0, "score": 1.0}, None, None),
    ],
)
def test_each_symptom_names_a_setting(change, name, setting):
    found = find_symptoms([HEALTHY] * 9 + [HEALTHY | change] * 5, {})
    assert [(s.name, setting in s.remedy) for s in found] == [(name, True)] * bool(name)


def test_trackers_hear_of_each_update_and_cannot_stop_the_run(tmp_path, tiny_folder, caplog):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    heard = []

    def broken(step, metrics):
        raise ConnectionError("offline")

    callbacks = [broken, lambda step, metrics: heard.append({"step": step} | metrics)]
    settings = {"track.tensorboard": True, "train.updates": 6}
    tiny_experiment(tmp_path, tiny_folder, settings, callbacks=callbacks).train()
    assert heard == metrics_of(tmp_path)
    scores = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("score")
    assert [event.value for event in scores] == pytest.approx([line["score"] for line in heard])
    assert (
        caplog.text.count("broken failed") == caplog.text.count("Serial collapse at update 5") == 1
    )
