"""Coverage-guided fuzzing of our own parsers, and how their time grows with their input.

python benchmarks/fuzz.py calls|tables|files [--seconds 600]      (needs atheris)
python benchmarks/fuzz.py growth
"""

import argparse
import contextlib
import logging
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

SEEDS = {
    "calls": [
        '<call>find {"name": "Lyon", "count": [1, {"a": null}]}</call><think>so</think>',
        '<tool_call>\n{"name": "find", "arguments": {"name": "Lyon"}}\n</tool_call>',
        "<tool_call><function=find><parameter=count>\n7\n</parameter></function></tool_call>",
        'So: ```{"met": [true, false]}```',
    ],
    "tables": [
        "| City | Size | Day | Site |\n|-|:-:|\n| **Lyon** | 1,200.5% | 3 May 2020 | https://a.b |",
        "city|size\nLyon|-.5\\|\n",
    ],
    "files": [
        '{"id": 1, "question": "a", "answer": [{"k": 1, "v": "x"}], "key": ["k"]}\n',
        '[{"question": "a", "answers": {"text": ["b"]}, "splittable": "yes"}]',
        "Title\nquestion;answer;key\n\"a\nb\";\"['x' 'y']\";k\n",
        'question\tanswer\tevaluation\n"a" b\t\t{"unique_columns": ["k"], "required": ["k"]}\n',
    ],
}
# Each is repeated to 100,000 characters and to 800,000.
PATTERNS = {
    "calls": ["<call>", "<call>a [", "<tool_call>", "<parameter=", "{", "<think>", " ", "{}"],
    "tables": ["|", "|city|\n", "*", "1,", "_", " ", "-", "|Lyon|1|\n", "https://", "\\|"],
    "files": ['"', "[", ",", "a,b\n", "'a' ", " ", "\r", "\n", '{"question":1,"answer":1}', '\t"'],
}
OPENINGS = {
    "calls": ["", "<tool_call><function=find>"],
    "tables": ["", "|city|size|day|site|\n|Lyon|"],
    "files": ["", "question,answer\n", 'question,answer\na,"[', "question\tanswer\n"],
}


def parsers(folder: Path) -> dict[str, Callable[[bytes], None]]:
    from parl.episode import Episode, Transcript, Turn
    from parl.errors import ParlError
    from parl.files.sampled import sample_table
    from parl.rollout.judge import read_verdict
    from parl.swarm.call_format import read_calls
    from parl.swarm.native_format import read_native_calls
    from parl.swarm.thinking import split_thinking
    from parl.swarm.tools import Tool
    from parl.tasks.family import Task
    from parl.tasks.scoring import Table, default_score
    from parl.tasks.scoring.cells import Rule
    from parl.tasks.task_files import read_tasks

    def find(name: str, count: int | None = None) -> None:
        pass

    row = {"city": "Lyon", "size": "1200", "day": "2020-05-03", "site": "https://a.b"}
    rules = {"size": Rule("number", 0.1), "day": Rule("date", 31), "site": Rule("hosts")}
    tools, golds = [Tool(find)], [Table(["city"], [row], rules), "Lyon"]

    def calls(data: bytes) -> None:
        text = data.decode(errors="replace")
        read_verdict(split_thinking(text)[1], 2)
        turn = Turn("", read_calls(text) + read_native_calls(text, tools))
        Episode.from_json(Episode("", "", Transcript("", "", "", [turn])).to_json())

    def tables(data: bytes) -> None:
        for gold in golds:
            assert 0 <= default_score(Task("", "", gold), data.decode(errors="replace")) <= 1

    def files(data: bytes) -> None:
        (path := folder / "tasks.txt").write_bytes(data)
        for read in (read_tasks, lambda path: sample_table(path, 5)):
            with contextlib.suppress(ParlError):
                read(path)

    return {"calls": calls, "tables": tables, "files": files}


def fuzz(name: str, seconds: int, folder: Path) -> None:
    import atheris

    with atheris.instrument_imports(include=["parl"]):
        parse = parsers(folder)[name]
    (corpus := folder / "corpus").mkdir()
    for number, seed in enumerate(SEEDS[name]):
        (corpus / str(number)).write_text(seed)
    atheris.Setup([sys.argv[0], str(corpus), f"-max_total_time={seconds}", "-timeout=10"], parse)
    atheris.Fuzz()


def growth(folder: Path) -> None:
    """Eight times the input should take about eight times as long, and never 64."""

    def seconds(parse: Callable[[bytes], None], text: str) -> float:
        started = time.process_time()
        parse(text.encode())
        return time.process_time() - started

    for name, parse in parsers(folder).items():
        results = []
        for opening in OPENINGS[name]:
            for unit in PATTERNS[name]:
                short, long = (opening + unit * (n // len(unit)) for n in (100_000, 800_000))
                results.append((seconds(parse, long), seconds(parse, short), opening + unit))
        ratio, worst = max((long / max(short, 0.01), text) for long, short, text in results)
        print(f"{name}: at most {max(results)[0]:.2f} s; {ratio:.1f} times as long for {worst!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=[*SEEDS, "growth"])
    parser.add_argument("--seconds", type=int, default=600)
    arguments = parser.parse_args()
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.target == "growth":
            growth(Path(folder))
        else:
            fuzz(arguments.target, arguments.seconds, Path(folder))


if __name__ == "__main__":
    main()
