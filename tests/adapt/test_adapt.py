"""`parl adapt`, with a tiny orchestrator and a worker that needs the documents' own wording."""

import csv
import json
from pathlib import Path

import openpyxl
import pytest

CITIES = "Graz Linz Lyon Bern Oslo Turin Porto Ghent Leeds Cork Brno Riga Split".split()  # noqa: SIM905
NAMES = [f"Firm{letter}" for letter in "abcdefghijklm"]
WORKER = """
from parl.tables.workers import Finding, Worker
class Literal(Worker):
    async def read(self, job, rows):
        with open("read.txt", "a") as log:
            log.writelines(f"{row.name} {job.model_dump_json()}\\n" for row in rows)
        sources = [row.excerpts[-1].source for row in rows]
        spans = [(own.passage.rindex(" ") + 1, len(own.passage) - 1) for own in sources]
        knows = "ships" in job.question.lower()
        return [Finding(*pair, 0.9) if knows else Finding() for pair in zip(sources, spans)]
def literal(setup):
    return Literal()
"""


def write_sheet(rows, path="examples.csv"):
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows([("firm", "depot"), *rows])


@pytest.fixture
def adapt(parl, planner_folder):
    Path("documents").mkdir()
    for name, city in zip(NAMES, CITIES, strict=True):
        text = f"# {name}\n\nWe are old.\n\n## Work\n\nShips from {city}.\n"
        Path(f"documents/{name}.md").write_text(text)
    Path("worker.py").write_text(WORKER)
    write_sheet([*zip(NAMES[:12], CITIES[:12], strict=True), (NAMES[12], "")])
    settings = {
        "model.lora_rank": 0,
        "worker.span.kind": "function",
        "worker.span.function": "worker.py:literal",
        "budget.turn_tokens": 200,
        "train.updates": 2,
    }

    def call(*more, sheet="examples.csv"):
        given = "--corpus=documents", f"--examples={sheet}", "--out=run", f"--from={planner_folder}"
        return parl("adapt", *given, *(f"--set={k}={v}" for k, v in settings.items()), *more)

    return call


@pytest.mark.slow
def test_it_learns_the_wording_and_a_fill_then_uses_it(adapt, parl):
    code, out, err = adapt("--json", "--set=train.updates=150", "--set=train.learning_rate=0.02")
    assert code == 0, err
    outcome = json.loads(out)
    assert [outcome[key] for key in ("kept", "plain", "start", "adapted")] == ["adapted", 0, 0, 1]
    depot = outcome["columns"]["depot"]
    assert ("ships" in depot["question"].lower(), "ships" in str(depot["before"])) == (True, False)
    assert len(depot["changed"]) == 4
    for cell in depot["changed"]:
        assert cell["wanted"] == cell["after"]["value"] == CITIES[NAMES.index(cell["row"])]
        assert cell["before"] == {"value": "not found", "right": False}
    fill = "--fill=examples.csv", "--out=filled.csv", "--corpus=documents"
    assert parl("run", "--from=run", *fill)[0] == 0
    assert "Firmm,Split" in Path("filled.csv").read_text()


def test_it_keeps_the_start_without_a_gain_and_reads_no_training_cell_twice(adapt, parl):
    code, out, err = adapt()
    assert code == 0, err
    assert "in the 4 held-out rows" in out
    assert "run keeps the start" in out
    assert "adapting left the share of right cells at 0.00" in Path("run/report.html").read_text()
    assert Path("run/checkpoints/best").readlink().name == "step-000000"
    examples = json.loads(Path("run/examples.json").read_text())
    assert sorted(examples["trained"] + examples["held_out"]) == NAMES[:12]
    lines = Path("read.txt").read_text().splitlines()
    trained = [line for line in lines if line.split()[0] in examples["trained"]]
    assert len(set(trained)) == len(trained) >= 8 * 4
    assert not [line for line in set(lines) - set(trained) if "Ships" in line]
    assert json.loads(Path("run/metrics.jsonl").read_text().splitlines()[0])["best_reward"] == 1.9

    assert adapt("--resume")[:2] == (0, out)
    assert "parl adapt" in parl("train", "--out=run", "--resume")[2]
    write_sheet(zip(NAMES, CITIES, strict=True))
    assert "not those that run began with" in adapt("--resume")[2]


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(adapt, monkeypatch):
    from parl.adapt.algorithm import GuidedByExamples

    more = "--set=model.lora_rank=2", "--set=train.updates=4"
    weights = Path("run/checkpoints/last/adapter_model.safetensors")
    assert adapt(*more)[0] == 0
    unbroken = weights.read_bytes()
    Path("run").rename("unbroken")
    requests = GuidedByExamples.requests

    def interrupted(self, tasks, seed, update):
        if update == 4:
            raise KeyboardInterrupt
        return requests(self, tasks, seed, update)

    with monkeypatch.context() as patch:
        patch.setattr(GuidedByExamples, "requests", interrupted)
        assert adapt(*more)[0] == 130
    assert weights.read_bytes() != unbroken
    assert adapt(*more, "--resume")[0] == 0
    assert weights.read_bytes() == unbroken


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([*zip(NAMES[:8], CITIES, strict=False), ("Nobody", "Rome")], "has 8 filled rows"),
        ([(name, "not found") for name in NAMES], "has 0 filled rows"),
        ([(name, "N/A") for name in NAMES], "has 0 filled rows"),
        ([*zip(NAMES, CITIES, strict=True), (NAMES[0], "Rome")], "'Firma' has two rows"),
    ],
)
def test_a_sheet_that_cannot_teach_is_refused_and_leaves_nothing(adapt, rows, message):
    write_sheet(rows)
    code, _, err = adapt()
    assert code == 1
    assert message in err
    assert not Path("run").exists()


def test_a_cell_that_is_not_checked_is_neither_learned_nor_marked(adapt):
    fees = ["Not checked"] * 6 + ["none"] + ["4"] * 5
    with Path("examples.csv").open("w", newline="") as file:
        rows = zip(NAMES, CITIES, fees, strict=False)
        csv.writer(file).writerows([("firm", "depot", "fee"), *rows])
    code, out, err = adapt("--json")
    assert code == 0, err
    examples = json.loads(Path("run/examples.json").read_text())
    assert examples["columns"]["fee"] == {NAMES[6]: ""} | dict.fromkeys(NAMES[7:12], "4")
    # The plain loop finds nothing, which is right only for the fee that is not stated.
    is_held_out = NAMES[6] in examples["held_out"]
    assert json.loads(out)["plain"] == is_held_out * 0.5 / 4


def test_rows_of_one_name_are_learned_each_from_its_own_record(tmp_path):
    from planned_tables import values

    from parl.adapt.family import column_task
    from parl.tables.tool import SHEET

    (tmp_path / "p.csv").write_text("Part,Year,Mass\nNut,2021,1 kg\nNut,2022,2 kg\nPin,2021,3 kg")
    task = column_task("trained", "name", "mass", {f"Nut (p.csv, row {n})": "" for n in (2, 1)})
    assert values(tmp_path, "all", sheet=task.fields[SHEET]) == ["2 kg", "1 kg"]


def test_a_workbook_among_the_documents_is_read_and_is_no_evidence(adapt, caplog):
    from datetime import date

    from parl.adapt.examples import read_examples
    from parl.ask.fill.choosing import Choice
    from parl.tables.collection import Collection

    book = openpyxl.Workbook()
    book.active.append(["Firm", "Signed", "Fee", "Remarks"])
    for day, name in enumerate(NAMES[:9], start=1):
        book.active.append([name, date(2024, 2, day), None if day == 1 else 1500, "x" * (day == 2)])
    book.save(sheet := Path("documents/sheet.xlsx"))
    examples = read_examples(sheet, Choice(), Collection(sheet.parent), sheet.parent, seed=0)
    assert (examples.noun, examples.left_out) == ("Firm", ["sheet.xlsx"])
    assert {name: own["Firma"] for name, own in examples.columns.items()} == {
        "Signed": "2024-02-01",
        "Fee": "",
    }
    assert "'Remarks' has fewer than 3 values" in caplog.text
