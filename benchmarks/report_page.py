"""How soon the report of a large run can be used, in Chromium.

python benchmarks/report_page.py [--json]

The run has 10,000 updates, and each of its 40 validation episodes has 1,000 sub-agents.
"""

import argparse
import json
import shutil
import tempfile
import time
from pathlib import Path
from random import Random
from statistics import median

from playwright.sync_api import sync_playwright
from report import show

from parl.episode import Call, Check, Episode, StopReason, Transcript, Turn
from parl.report.page import write_report
from parl.rollout.metrics import episode_metrics
from parl.runs.folder import RunFolder

UPDATES, SUBAGENTS, TASKS, ROUNDS = 10_000, 1000, 20, 3


def episode(number: int, rng: Random) -> Episode:
    parts, checks = [], []
    for row in range(SUBAGENTS):
        item, gold = f"Part {row}", str(rng.randrange(10**6))
        reply = gold if rng.random() < 0.95 else "0"
        search = Call("search", {"query": item}, f"{item} has {gold} in stock. " + "Text. " * 60)
        turns = [Turn("", [search], ended=rng.random()), Turn(reply, started=1, ended=2)]
        agent = Transcript(
            "w", "Look it up.", f"Stock of {item}?", turns, reply, StopReason.ANSWERED
        )
        parts.append(Call("assign_task", result=reply, subagent=agent, item=item))
        checks.append(Check(item, "stock", reply, gold, reply == gold))
    answer = "\n".join(["part | stock", *(f"{check.row} | {check.given}" for check in checks)])
    turns = [Turn("", [Call("assign_each", each=parts)]), Turn(answer, started=2, ended=3)]
    top = Transcript("orchestrator", "", f"Table {number}", turns, answer, StopReason.ANSWERED)
    score = sum(check.is_right for check in checks) / SUBAGENTS
    return Episode(str(number), "wide", top, score, checks=checks)


def write_run(folder: RunFolder) -> None:
    rng = Random(0)
    with folder.claim("train", False, {}):
        for step in (0, UPDATES):
            episodes = [episode(number, rng) for number in range(TASKS)]
            folder.write_trace(step, "validation", map(Episode.to_json, episodes))
        names = episode_metrics(episodes)
        lines = ({"step": n + 1} | dict.fromkeys(names, rng.random()) for n in range(UPDATES))
        folder.metrics.write_text("".join(json.dumps(line) + "\n" for line in lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        write_run(folder := RunFolder(Path(directory)))
        started = time.perf_counter()
        write_report([folder.path], folder.report)
        figures = {"seconds_to_write": time.perf_counter() - started}
        figures["megabytes"] = folder.report.stat().st_size / 1e6
        browser, times = playwright.chromium.launch(executable_path=shutil.which("chromium")), []
        for _ in range(ROUNDS):
            page, started = browser.new_page(), time.perf_counter()
            page.goto(folder.report.as_uri())
            page.locator(".cell.wrong").first.click()
            page.wait_for_selector(".evidence mark")
            times.append(time.perf_counter() - started)
    show(figures | {"seconds_to_open_and_follow_a_cell": median(times)}, arguments.json)


if __name__ == "__main__":
    main()
