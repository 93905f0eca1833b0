"""From a table of facts to tasks, and from their gold answers to demonstrations."""

import asyncio
import csv
import json
import re
import zlib
from collections import Counter
from pathlib import Path
from random import Random

import pytest
from own_work import QUICK, metrics_of
from tiny_models import tiny_model

from parl import Episode
from parl.config.context import RunContext
from parl.config.recipes import load_settings
from parl.config.sections import WarmStartSettings
from parl.corpus.documents import Document, read_documents
from parl.errors import ParlError
from parl.rollout.family import family_of
from parl.swarm.call_format import read_calls
from parl.taskgen import wordings
from parl.taskgen.facts import read_facts
from parl.taskgen.splits import draw_tasks
from parl.tasks.scoring import default_score
from parl.tasks.scoring.cells import stands_in
from parl.tasks.splits import in_epochs, of_kinds
from parl.tasks.task_files import read_tasks
from parl.train.sft.examples import scripted_dataset
from parl.train.sft.warm_start import _batch, _rate

SYLLABLES = ["ba", "ko", "ri", "zu", "me", "la", "ti", "no", "fe", "gu"]
FIRMS = [f"{a}{b}n".title() for a in SYLLABLES for b in SYLLABLES]
FIELDS = ["Staff > total", "Staff > abroad", "Revenue", "Founded", "Rating", "Code", "Floor area"]
FIELDS += ["Patents", "Shops", "Fleet"]
FACTS = {
    firm: {field: f"{1000 * f + n} units" for f, field in enumerate(FIELDS, start=1)}
    | {"Allies": f"{FIRMS[n - 1]} (old); {FIRMS[n - 7]}"}
    for n, firm in enumerate(FIRMS)
}


def split_of(name):
    return ["test", "validation", "train", "train", "train"][zlib.crc32(name.encode()) % 5]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("firms")
    (folder / "docs").mkdir()
    for firm, facts in FACTS.items():
        lines = [f"{field.replace(' >', ',')}: {value}" for field, value in facts.items()]
        (folder / "docs" / f"{firm}.md").write_text("\n".join(lines))
    with (folder / "facts.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["Firm", *FACTS["Baban"]])
        writer.writeheader()
        writer.writerows({"Firm": firm} | facts for firm, facts in FACTS.items())
        writer.writerow({"Firm": "Ghost Ltd", "Revenue": "1 units", "Code": "2 units"})
    documents = read_documents(folder / "docs")
    made = draw_tasks(read_facts(folder / "facts.csv", documents), documents, seed=0)
    for split, tasks in made.items():
        (folder / f"{split}.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    return folder, made


def cells_of(task):
    """Each gold cell with its entity."""
    if isinstance(task["answer"], str):
        return [(task["item"], task["answer"])]
    rows = (list(row.values()) for row in task["answer"])
    return [(entity, cell) for entity, *cells in rows for cell in cells]


def test_every_cell_is_a_fact_and_the_splits_share_no_entity_or_field(data):
    _, made = data
    fields = {}
    for split, tasks in made.items():
        assert {"short", "narrow", "chain", "revealed"} <= {task["kind"] for task in tasks}
        for task in tasks:
            for entity, cell in cells_of(task):
                assert (cell == "not found") == (entity not in FACTS)
                if entity in FACTS:
                    (field,) = [name for name, value in FACTS[entity].items() if value == cell]
                    assert fields.setdefault(field.partition(" >")[0], split) == split
                    assert split == "test" or split_of(entity) != "test"
                    assert split_of(entity) == split or task["kind"] == "revealed"
    wide = [task for task in made["train"] if task["kind"] == "wide"]
    assert {len(task["answer"]) for task in wide} == set(range(16, 41))
    absent = {e for tasks in made.values() for t in tasks for e, _ in cells_of(t)} - set(FACTS)
    assert "Ghost Ltd" in absent
    assert len(absent) > 1


@pytest.mark.parametrize("kind", ["NARROW", "TABLE", "CHAIN", "REVEALED"])
def test_wordings_are_held_out(kind):
    every, rng = getattr(wordings, kind), Random(0)
    seen = {wordings.draw(every, "train", rng) for _ in range(3000)}
    assert len(seen) > 10 * len(every["train"])
    assert not any(mark in wording for wording in seen for mark in ("[", "|", "]", "{get}"))
    held_out = every["validation"] + every["test"]
    assert len(set(held_out)) == len(held_out)
    assert not any(other in wording for wording in seen for other in held_out)


def test_chains_and_revealed_tables_do_not_name_their_rows(data):
    for task in (task for task in data[1]["test"] if task["kind"] in ("chain", "revealed")):
        assert not any(entity in task["question"] for entity, _ in cells_of(task))


def test_the_command_writes_three_files_and_overwrites_nothing(parl, data):
    folder, made = data
    command = "make-tasks", "--facts", str(folder / "facts.csv"), "--corpus", str(folder / "docs")
    code, out, _ = parl(*command, "--out", "tasks", "--json")
    assert (code, list(json.loads(out))) == (0, ["train", "validation", "test"])
    assert [t.question for t in read_tasks(Path("tasks/test.jsonl"))] == [
        task["question"] for task in made["test"]
    ]
    assert "is not empty" in parl(*command, "--out", "tasks")[2]
    assert "with --corpus PATH" in parl("make-tasks", "--out", "other")[2]


DOCUMENTS = [Document("1", "Acme", "Staff: 2012 people. Seat: Graz"), Document("2", "Bolt", "Lyon")]


def facts_of(tmp_path, text):
    (tmp_path / "facts.csv").write_text(text)
    return read_facts(tmp_path / "facts.csv", DOCUMENTS)


def test_a_row_for_each_fact_reads_as_a_row_for_each_entity(tmp_path, caplog):
    wide = facts_of(tmp_path, "firm,seat,staff\nAcme,Graz,12\nBolt,Lyon,\nCorp,Oslo,\n")
    rows = "Acme,seat,Graz\nACME,staff,12\nBolt,seat,Lyon\nCorp,seat,Oslo\n"
    assert facts_of(tmp_path, "firm,field,value\n" + rows) == wide
    assert wide.values == {"Acme": {"seat": "Graz"}, "Bolt": {"seat": "Lyon"}, "Corp": {}}
    assert "left out 1 facts" in caplog.text


def test_only_what_no_document_is_about_is_absent(tmp_path, caplog):
    facts = facts_of(
        tmp_path, "firm,seat,staff\nAcme,Graz,-\nBolt,,**\nBolt AG,Lyon,\nCorp,Oslo,\n"
    )
    assert facts.values == {"Acme": {"seat": "Graz"}, "Corp": {}}
    assert "no document names 1 entities, such as 'Corp'" in caplog.text


@pytest.mark.parametrize("text", ["2012", "12,500", "0.12", "12th", ""])
def test_a_value_must_stand_whole(text):
    assert not stands_in("12", f"about {text} here")
    assert stands_in("12", f"{text}, or (12).")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("firm,seat\nAcme,Graz\nAcme,Linz", "line 3: 'Acme' already has another 'seat'"),
        ("firm,seat\nAcme,Linz", "no fact in"),
        ("firm,seat\n,Linz", "firm is empty"),
        ("firm,split,seat\nAcme,exam,Graz", "split is 'exam'"),
        ("firm\nAcme", "two columns or more"),
    ],
)
def test_bad_facts_are_named(tmp_path, text, message):
    with pytest.raises(ParlError, match=message):
        facts_of(tmp_path, text)


def files_of(folder):
    files = {f"tasks.{name}": folder / f"{name}.jsonl" for name in ("train", "validation", "test")}
    return {key: str(path) for key, path in (files | {"tools.corpus": folder / "docs"}).items()}


def test_demonstrations_of_every_role_and_kind_earn_the_full_score(data):
    settings = load_settings("searcher", files_of(data[0]))
    examples = scripted_dataset(family_of(RunContext(settings)), settings)(Random(0), 120, 0)
    tasks = {task.question: task for task in read_tasks(data[0] / "train.jsonl")}
    seen = set()
    for example in examples:
        agent, names = example.transcript, [tool.name for tool in example.tools]
        if task := tasks.get(agent.prompt):
            assert default_score(task, agent.answer) == 1
            role = "single" if "assign_each" not in names else bool(agent.subagents)
            seen.add((task.kind, role))
        else:
            assert names == ["search", "read"]
    kinds = "wide", "short", "narrow", "chain", "revealed"
    assert seen == {(kind, role) for kind in kinds for role in ("single", True, False)}


@pytest.fixture(scope="module")
def drilled(data):
    settings = load_settings("searcher", files_of(data[0]))
    examples = scripted_dataset(family_of(RunContext(settings)), settings)(Random(0), 100, 1.0)
    return [example.transcript for example in examples]


def test_the_drill_invents_names_and_fields_that_can_all_be_copied(drilled):
    names, fields = [], []
    for agent in drilled:
        seen = agent.prompt
        for turn in agent.turns:
            for call in read_calls(turn.text):
                assert not call.malformed
                if items := [item.strip() for item in call.arguments.get("items", [])]:
                    template = call.arguments.get("prompt") or call.arguments["arguments"]["query"]
                    asked = template.replace("{item} ", "").split(" | ")
                    assert all(text in seen for text in (*items, *asked))
                    names, fields = names + items, fields + asked
            seen += "".join(call.result for call in turn.calls)
    assert 0.3 < sum(name not in FIRMS for name in names) / len(names) < 0.8
    real = " ".join([*FIELDS, "Allies"]).lower()
    assert 0.2 < sum(field.split()[0].lower() not in real for field in fields) / len(fields) < 0.7


def test_in_the_drill_only_the_hits_tell_whether_a_name_is_absent(drilled):
    outcomes = set()
    for agent in drilled:
        if agent.name != "orchestrator":
            hits, reply = agent.calls[0].result, agent.turns[1].text
            title = re.search(r"\[(.*)\.md]", hits)[1]
            query = agent.prompt.partition(" | ")[0]
            is_its_own = query.startswith(f"{title} ")
            assert is_its_own == ("not found" not in reply), (query, hits, reply)
            outcomes.add((query.split()[0] in FIRMS, is_its_own))
    assert outcomes >= {(True, True), (False, True), (False, False)}


def test_a_users_own_table_task_needs_no_hints_and_teaches_no_guess(data, tmp_path):
    rows = [{"firm": "Baban", "Revenue": "3000 units"}, {"firm": "Bakon", "Revenue": "3001 units"}]
    rows.append({"firm": "Barin", "Revenue": "a figure that no document has"})

    def answers(question):
        (tmp_path / "own.jsonl").write_text(json.dumps({"question": question, "answer": rows}))
        settings = load_settings(
            "searcher", files_of(data[0]) | {"tasks.train": str(tmp_path / "own.jsonl")}
        )
        examples = scripted_dataset(family_of(RunContext(settings)), settings)(Random(0), 8, 0)
        tops = (one.transcript for one in examples if one.transcript.prompt == question)
        return {top.answer.replace("\n ", "\n") for top in tops}

    table = "firm | Revenue\n--- | ---\nBaban | 3000 units\nBakon | 3001 units\nBarin | not found"
    assert answers("Revenue of Baban, Bakon and Barin?") == {table}
    with pytest.raises(ParlError, match="does not name the table's rows"):
        answers("Revenue of our three best firms?")


def test_the_last_updates_mostly_teach_the_first_tool(data):
    settings = load_settings("searcher", files_of(data[0]) | {"warm_start.opening_updates": 1})
    model = tiny_model()
    schedule, dataset = (
        settings.warm_start,
        scripted_dataset(family_of(RunContext(settings)), settings),
    )
    model.context_length = 100_000
    batch = _batch(schedule.all_updates, schedule, dataset, Random(0), model)
    whole, openings = batch[:-24], batch[-24:]
    assert sum(len(one.targets) for one in whole) > 2 * 8
    assert {len(one.targets) for one in openings} == {8}
    for one in openings:
        before, taught = one.ids[: one.targets[0]], [one.ids[at] for at in one.targets]
        assert model.tokenizer.decode(taught).startswith("<call>")
        assert "page 1" not in model.tokenizer.decode(before)  # no search has been made yet


def test_a_kind_named_twice_is_trained_on_twice_as_often(data):
    family = family_of(RunContext(load_settings("searcher", files_of(data[0]))))
    sets = of_kinds(family, ["short", "narrow", "short"], "train.kinds").task_sets
    drawn = in_epochs(sets, 0, range(30))
    assert Counter(task.kind for task in drawn) == {"short": 20, "narrow": 10}


def test_each_stage_of_the_warm_start_is_half_as_high():
    schedule = WarmStartSettings(updates=10, drill_updates=10, opening_updates=10)
    rates = [_rate(step, schedule) for step in (1, 10, 11, 20, 21, 30)]
    assert rates == pytest.approx([1, 1 / 6, 1 / 2, 1 / 12, 1 / 4, 1 / 24])


@pytest.mark.slow
def test_the_searcher_recipe_trains_exports_and_answers_alike(parl, data, tiny_folder):
    import parl as library

    settings = files_of(data[0]) | QUICK | {"model.name": tiny_folder, "eval.tasks": 1}
    settings |= {"train.updates": 1, "eval.kinds": "narrow", "warm_start.drill_updates": 1}
    settings |= {"warm_start.opening_updates": 1}
    code, out, err = parl(
        "train", "searcher", "--out=run", *(f"--set={k}={v}" for k, v in settings.items())
    )
    assert code == 0, err
    assert "The swarm is not worth it" in out
    assert len(metrics_of(Path("run/single"))) == 1
    assert len(metrics_of(Path("run/warm-start"))) == 2 + 1 + 1
    assert not any(name.startswith("wide/") for name in metrics_of(Path("run"))[0])
    assert parl("export", "run", "--out", "swarm")[0] == 0
    served = asyncio.run(library.Swarm.load("swarm", corpus=data[0] / "docs").ask("Baban?"))
    trace = json.loads(parl("run", "Baban?", "--from", "run", "--json")[1])["trace"]
    asked = Episode.from_json(Path(trace).read_text()).orchestrator
    assert served.transcript.token_ids == asked.token_ids


@pytest.mark.parametrize("separator", [";", "\t", ","])
def test_facts_may_have_any_separator_and_a_title(tmp_path, separator):
    rows = ["Our suppliers", "", 'supplier|"city, seat"|days', *(f"{n}|Graz|12" for n in "XYZ")]
    (tmp_path / "facts.csv").write_text("\n".join(rows).replace("|", separator))
    facts = read_facts(tmp_path / "facts.csv", [Document(n, n, "Graz, 12 days") for n in "XYZ"])
    assert (facts.noun, facts.values["Y"]) == ("supplier", {"city, seat": "Graz", "days": "12"})
