"""From a user's file to the score: a right answer earns 1, and a wrong one that looks like it 0."""

import datetime
import json
import pickle

import openpyxl
import pyarrow.parquet
import pytest
from doubles import delegating_to, finished_agent, rewards, scored
from hypothesis import given
from hypothesis import strategies as st

from parl.errors import ParlError
from parl.tasks.scoring import AllOf, default_score, measures
from parl.tasks.scoring.cells import Rule, stands_in
from parl.tasks.task_files import as_written, read_responses, read_tasks


def task_of(answer, question="Which?", **more):
    (task,) = read_tasks([{"question": question, "answer": answer} | more])
    return task


def scores(task, *responses):
    return [pytest.approx(default_score(task, response)) for response in responses]


def from_file(path, text):
    path.write_text(text, encoding="utf-8")
    return read_tasks(path)


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        ("C++", "c++.", "C#"),
        ("C#", "(C#)", "C"),
        ("O-", "O\u2212", "O+"),
        ("A+", "**A+**", "A-"),
        ("A*", "A*.", "A"),
        ("type O-", "Type O-.", "type O+"),
        ("<5", "< 5", ">5"),
        ("≥18", ">= 18", "≤18"),
        ("10%", "10 percent", "$10"),
        ("10%", "10", "100"),
        ("€5", "5 €", "$5"),
        ("5 kg", "5kg", "6 kg"),
        ("20°C", "20 °C", "-20°C"),
        ("x+1", "x + 1", "x-1"),
        ("12 March 1990", "March 12, 1990", "13 March 1990"),
        ("1.2% (2023 est.)", "1.2 % (2023 est)", "3.4% (2023 est.)"),
        ("the 1990s", "1990s", "1990"),
        ("1,2", "1,2.", "1.2"),
        ("13/05/2020", "May 13th, 2020.", "2020-05-14"),
        ("2020-05-01", "01.05.2020", "01/05/2020"),
        ("< $5", "<$5", "> $5"),
        ("1e5", "1E5", "1e-5"),
        ("x^2", "x^2.", "x_2"),
        ("10²", "10^2", "102"),
        ("2*3", "2*3", "23"),
        ("a && b", "a&&b", "a || b"),
        ("List<int>", "list<int>", "List<str>"),
        ("3D printing", "3-D printing", "2D printing"),
        ("O-", "O -", "O +"),
        ("123", "१२३", "१२४"),
        ("1000000", "1 000 000", "1 000"),
        ("100000", "1,00,000", "1,000"),
        ("İstanbul", "istanbul", "Ankara"),
        ("서울", "서울입니다.", "부산입니다."),
        ("مُحَمَّد", "محمد", "أحمد"),
        ("Jean-Paul", "Jean-Paul.", "Jean"),
        ("false", "No.", "yes"),
        (True, "yes", "yes no"),
        ("Paris", "Let me see. <answer>Paris</answer>", "Paris? <answer>Lyon</answer>"),
        ("北京", "北京。", "南京"),
        ("पानी", "पानी।", "पान"),
    ],
)
def test_short_answers(gold, right, wrong):
    assert scores(task_of(gold), right, wrong) == [1, 0]


def test_the_benchmarks_figures_stay_as_published():
    assert measures(task_of("C++"), "C#") == {"exact_match": 1, "f1": 1}
    assert measures(task_of("5 kg"), "5kg") == {"exact_match": 0, "f1": 0}


def test_shared_words_count_in_scripts_without_spaces():
    assert scores(task_of("ประเทศไทย"), "อยู่ในประเทศไทย") == [1 / 2]  # is, in, Thailand
    assert scores(task_of("東京"), "東京です") == [2 / 3]
    assert scores(task_of("vitamin A"), "vitamin") == [2 / 3]


@given(st.text(max_size=30).filter(str.strip), st.text(max_size=30))
def test_a_gold_answer_scores_1_and_any_other_from_0_to_1(gold, other):
    try:
        task = task_of(gold)
    except ParlError:
        return
    assert 0 <= default_score(task, other) <= 1
    assert default_score(task, gold) == 1 or task.answer != gold.strip()


def test_a_value_stands_whole_in_any_script():
    assert not stands_in("мир", "мирный город")
    assert not stands_in("पान", "ठंडा पानी")
    assert stands_in("北京", "我在北京工作")
    assert Rule().accepts("5kg", "5 kg")


RIGHT = "city | river\nGraz | Mur\nLyon | Rhône"
SWAPPED = "city | river\nGraz | Rhône\nLyon | Mur"


@pytest.mark.parametrize(
    "gold",
    [
        "| city | river |\n|---|---|\n| Lyon | Rhône |\n| Graz | Mur |",
        "The rivers:\n\n```\ncity | river\n--- | ---\nLyon | Rhône\nGraz | Mur\n```",
        "city | river\nLyon | Rhône\nGraz | Mur",
        "city\triver\nLyon\tRhône\nGraz\tMur",
        "city,river\nLyon,Rhône\nGraz,Mur",
        "Lyon\tRhône\nGraz\tMur",
        "Lyon - Rhône\nGraz - Mur",
        "Lyon: Rhône; Graz: Mur",
        "Lyon: Rhône\nGraz: Mur",
        '{"all_of": {"Lyon": "Rhône", "Graz": "Mur"}}',
    ],
)
def test_a_table_written_as_text_is_scored_by_its_rows(gold):
    task = task_of(gold, "Which river has each city?")
    assert scores(task, RIGHT, gold.replace("all_of", ""), SWAPPED) == [1, 1, 0]
    assert read_tasks([as_written(task)])[0].answer == task.answer


@pytest.mark.parametrize(
    ("gold", "message"),
    [
        ("<table><tr><td>Lyon</td></tr></table>", "a table in HTML"),
        ("a|b\n-|-\n1|2\n\nc|d\n-|-\n3|4", "several tables"),
        ("a|b\n-|-\n1|2|3", "row 1: 3 cells under a header of 2"),
        ("| | river |\n|-|-|\n| Lyon | Rhône |", "no heading"),
        ([{"text": ["a"], "answer_start": 1}], "must be text"),
        ({"Lyon": "Rhône"}, "all_of"),
        ({"all_of": []}, "none empty"),
    ],
)
def test_an_answer_that_cannot_be_scored_is_refused(gold, message):
    with pytest.raises(ParlError, match=message):
        task_of(gold)


@pytest.mark.parametrize(
    ("value", "form", "shown", "wrong"),
    [
        (10 / 3, "0.00", "3.33", "3.34"),
        (1 / 3, "0%", "33%", "34%"),
        (0.12345, "0.0%", "12.3%", "12%"),
        (12.5, '"$"#,##0.00', "$12.50", "$1250"),
        (1234.56, "#,##0", "1,235", "1,234"),
        (datetime.time(9, 30), "h:mm", "9:30", "9:03"),
        (datetime.timedelta(hours=26, minutes=5), "[h]:mm", "26:05", "2:05"),
        (datetime.datetime(2024, 3, 1), "mmm yyyy", "Mar 2024", "Mar 2023"),
        (1.5, "# ?/?", "1 1/2", "1 1/3"),
        (12_400_000, '0,,"M"', "12M", "13M"),
        (-10 / 3, "0.00;(0.00)", "-3.33", "3.33"),
        (-5.5, "0.00;[Red]0.00", "-5.50", "5.50"),
        (datetime.datetime(2024, 3, 1), "dd.mm.yyyy", "01.03.2024", "03.01.2024"),
    ],
)
def test_a_workbooks_value_is_right_as_shown(tmp_path, value, form, shown, wrong):
    book = openpyxl.Workbook()
    book.active.append(["question", "answer"])
    book.active.append(["Which?", value])
    book.active["B2"].number_format = form
    book.save(tmp_path / "a.xlsx")
    (task,) = pickle.loads(pickle.dumps(read_tasks(tmp_path / "a.xlsx")))  # as to a worker
    assert scores(task, shown, wrong) == [1, 0]


def test_a_file_with_decimal_commas_is_read_by_its_own_convention(tmp_path):
    text = "question;answer\nPreis?;12,5\nEinwohner?;522.250\nLänge?;1,234 km"
    price, people, length = from_file(tmp_path / "a.csv", text)
    assert scores(price, "12.5", "12,5", "125") == [1, 1, 0]
    assert scores(people, "522250", "522.250.", "522.25") == [1, 1, 0]
    assert scores(length, "1.234 km", "1,234 km", "1234 km") == [1, 1, 0]
    text = 'question;answer\na;3,1416\nb;"x | y\n-|-\nz | 1,234"\nc;Web 2.0'
    pi, table, _ = from_file(tmp_path / "c.csv", text)
    assert scores(pi, "3.1416", "31416") == [1, 0]
    assert scores(table, "x|y\nz|1,234", "x|y\nz|1.234", "x|y\nz|1234") == [1, 1, 0]
    _, people = from_file(tmp_path / "b.csv", "question;answer\na;12.5\nb;1,234")
    assert scores(people, "1234", "1.234") == [1, 0]


@pytest.mark.parametrize(
    "text",
    [
        "question;answer\na;Graz\nb;1,234",
        "question;answer\na;12,5\nb;1.234\nc;0.5",
        "question\tanswer\na\t12,5\nb\t1,234",
    ],
)
def test_a_number_that_the_file_leaves_ambiguous_is_refused(tmp_path, text):
    with pytest.raises(ParlError, match=r"line 3: 1.234 may be 1234 or a decimal"):
        from_file(tmp_path / "a.csv", text)


@pytest.mark.parametrize(
    "rows",
    [
        "Cost?,1,200,\nRiver?,Mur,Mura",
        "Cost?,$1,200,",
        "Cost?,1,200\nRiver?,Mur,Mura",
        "Cost?,about US$1,200 a year\nRiver?,Mur,Mura",
        "Where?,Graz, Austria,\nRiver?,Mur,",
    ],
)
def test_a_stray_comma_is_refused_with_its_line(tmp_path, rows):
    with pytest.raises(ParlError, match=r"line 2: .* put quotes"):
        from_file(tmp_path / "a.csv", f"question,answer,aliases\n{rows}")


def test_a_separator_after_every_row_is_harmless(tmp_path):
    tasks = from_file(tmp_path / "a.csv", 'question,answer\nCost?,"1,200",\nRiver?,Mur,')
    assert [task.answer for task in tasks] == ["1,200", "Mur"]


@pytest.mark.parametrize(
    "text",
    [
        'question,answer,aliases\nNumber?,"911","112"',
        "question,answer,words\na,12,300\nb,Mur,45",
        "question,answer\na,x\nb,y, ",
        'question,answer\na,"1,200"\nb,"2,3"\nc,"2,4-D"',
    ],
)
def test_commas_that_leave_no_doubt_are_accepted(tmp_path, text):
    assert len(from_file(tmp_path / "a.csv", text)) == text.count("\n")


def test_working_then_a_final_answer():
    question = "A baker sells 48 rolls, then 24. How many is that, if 72 were baked?"
    task = task_of("The baker sells 48+24 = <<48+24=72>>72 rolls.\n#### 72", question)
    assert (
        scores(task, "72", "48 + 24 = 72 rolls.", "So\n#### $72.00", r"\boxed{72}, not 9")
        == [1] * 4
    )
    assert scores(task, question, "71", "72 or 73", "-72", "") == [0] * 5
    assert as_written(task)["answer"] == "#### 72"
    for right in ("#### 72\nOr see page 2", "72 m²", r"\boxed{72 \text{ cm}^2}", "$72 (9 at $8)"):
        assert scores(task, right) == [1]
    for wrong in (r"\frac{1}{72}", r"\sqrt{72}", r"72\pi", "71 or 72", "72 million", ".72"):
        assert scores(task, rf"\boxed{{{wrong}}}") == [0]
    assert scores(task_of("Step: add\nSum: 1000\n#### 1,000"), r"\boxed{1{,}000}") == [1]
    assert scores(task_of("So\n#### B"), "(B)", "B.", "A") == [1, 1, 0]
    assert scores(task_of(r"\boxed{1, 2}"), r"\boxed{1,2}", "1.2") == [1, 0]
    assert scores(task_of("Paris"), "Paris\n#### Sources") == [2 / 3]
    fraction = task_of(r"Halve it to get $\boxed{\frac{1}{2}}$.")
    assert scores(fraction, r"\boxed{\dfrac{1}{2}}", r"\boxed{\frac{2}{1}}") == [1, 0]


def fan_out(answer):
    return task_of(answer, id="a1", decomposition=[], categories=["Geography"])


def test_fanoutqa_wants_every_item_of_a_list():
    task = fan_out(["Lyon", "Graz", 1200])
    assert scores(task, "They are Graz and Lyon, with 1,200.", "Lyon", "Lyons") == [1, 1 / 3, 0]
    assert measures(task, "Lyon") == {"loose_accuracy": 1 / 3, "strict_accuracy": 0}
    assert default_score(task, "Lyon Graz 1200 " + "and much else " * 100) < 0.1
    assert scores(task_of(["Lyon", "Graz"]), "Lyon") == [1]
    assert scores(fan_out(["York", "New York"]), "New York") == [1 / 2]
    assert scores(fan_out([1990, 1995]), "[1990,1995]") == [1]
    assert scores(fan_out(["Vitamin A", "Vitamin C"]), "vitamin A and vitamin C") == [1]
    assert scores(fan_out(3), "It is 3.", "1 2 3 4 5") == [1, 2 / 5]


def test_fanoutqa_wants_each_value_beside_its_name():
    task = fan_out({"York": "left", "New York": "right", "Graz": "left"})
    assert task.answer == AllOf(["left", "right", "left"], ["York", "New York", "Graz"])
    for right in (
        "New York: right\nYork: left\nGraz: left",
        '{"York": "left", "New York": "right", "Graz": "left"}',
        "| name | side |\n|-|-|\n| Graz | Left |\n| New York | Right |\n| York | Left |",
        "New York is on the right, York's is left, and so Graz is left.",
        "right: New York\nleft: York\nleft: Graz",
        'For York, New York and Graz:\n1. York:left\n2. New York—right\n3. {"Graz":"left"}',
        "York | New York | Graz\n-|-|-\nleft | right | left",
        "York\nleft\nNew York\nright\nGraz\nleft",
    ):
        assert scores(task, right) == [1]
    assert scores(task, "York: right, New York: left, Graz: left") == [1 / 3]
    assert scores(task, "York left right\nNew York left right\nGraz left right") == [0]
    ranks = fan_out({"Ann": 1, "Bob": 2})
    assert scores(ranks, "1. Ann: 1\n2. Bob: 2", "1. Ann\n2. Bob") == [1, 0]
    assert scores(fan_out({"Ann": "Bob", "Bob": "Ann"}), "Ann: Bob\nBob: Ann") == [1]


def test_fanoutqas_booleans_are_yes_and_no():
    assert scores(fan_out(False), "no", "No, it is not.", "false", "yes", "No idea") == [
        *[1, 1, 1],
        *[0, 0],
    ]


def test_squads_nested_json(tmp_path):
    answers = [{"text": text, "answer_start": 4} for text in ("Mur", "the Mur", "Mur")]
    questions = [
        {"id": "a", "question": "Which river?", "answers": answers, "is_impossible": False},
        {"id": "b", "question": "Which sea?", "answers": [], "is_impossible": True},
    ]
    article = {"title": "Graz", "paragraphs": [{"context": "The Mur.", "qas": questions}]}
    river, sea = from_file(tmp_path / "a.json", json.dumps({"version": "v2.0", "data": [article]}))
    assert (river.id, river.answer, river.aliases) == ("a", "Mur", ("the Mur",))
    assert river.fields["context"] == "The Mur."
    assert scores(sea, "Not found.", "Mur") == [1, 0]


def test_triviaqas_answer_object():
    task = task_of({"value": "Mur", "aliases": ["Mura"], "type": "WikipediaEntity"})
    assert scores(task, "Mur", "Mura", "WikipediaEntity") == [1, 1, 0]


@pytest.mark.parametrize(
    ("truth", "right", "wrong"),
    [("72", "48 and 24 make\n#### 72", "#### 48"), ({"target": ["Mur", "Mura"]}, "Mura", "Inn")],
)
def test_verls_parquet_from_merged_sources(tmp_path, truth, right, wrong):
    row = {
        "id": "test_0",
        "prompt": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "So?"}],
        "reward_model": {"style": "rule", "ground_truth": truth},
    }
    rows = [row | {"data_source": source} for source in ("nq", "popqa")]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    tasks = read_tasks(tmp_path / "a.parquet")
    assert [task.id for task in tasks] == ["nq/test_0", "popqa/test_0"]
    assert tasks[0].question == "Be brief.\n\nSo?"
    assert scores(tasks[0], right, wrong) == [1, 0]
    (tmp_path / "answers.csv").write_text("id,data_source,response\ntest_0,popqa,x")
    assert read_responses(tmp_path / "answers.csv", tasks) == {"popqa/test_0": "x"}


def test_files_joined_end_to_end_keep_every_task(tmp_path, caplog):
    tasks = from_file(tmp_path / "a.csv", "id,question,answer\n1,a,x\n2,b,y\n1,c,z")
    assert [task.id for task in tasks] == ["1#1", "2", "1#2"]
    assert "share the id 1" in caplog.text
    (tmp_path / "answers.csv").write_text("id,response\n1,x")
    with pytest.raises(ParlError, match="no task has the id '1'"):
        read_responses(tmp_path / "answers.csv", tasks)


@pytest.mark.parametrize(
    ("step", "gold", "same", "other"),
    [
        ("norm_date", "2020-05-01", "May 1, 2020", "May 2, 2020"),
        ("extract_number", "3", "No. 3", "No. 4"),
        ("norm_str", "Le Havre", "lehavre", "Havre"),
    ],
)
def test_widesearchs_preprocessing_applies_to_keys(tmp_path, step, gold, same, other):
    (tmp_path / "w1.csv").write_text(f"key,value\n{gold},x")
    plan = {"key": {"preprocess": [step], "metric": ["exact_match"]}}
    rules = {"required": ["key", "value"], "unique_columns": ["key"], "eval_pipeline": plan}
    record = {"instance_id": "w1", "query": "Which?", "evaluation": json.dumps(rules)}
    (task,) = from_file(tmp_path / "a.jsonl", json.dumps(record))
    assert scores(task, f"key | value\n{same} | x", f"key | value\n{other} | x") == [1, 0]
    assert measures(task, f"key | value\n{same} | x")["success"] == 1


def test_the_command_says_how_it_scores_and_what_scores_for_free(parl, tmp_path):
    (tmp_path / "a.csv").write_text("question,answer\nWhich river?,Mur\nHow many?,#### 3")
    _, out, err = parl("tasks", "a.csv")
    assert "scored by the words shared with the answer" in out
    assert "1 scored by the final answer alone" in out
    assert not err
    (tmp_path / "b.csv").write_text("question,answer\nLyon or Graz?,Graz")
    assert "repeating the question scores 0.50" in parl("tasks", "b.csv")[2]
    (tmp_path / "own.py").write_text("def score(task, response): return response in task.answer")
    _, out, err = parl("tasks", "a.csv", "--set=tasks.score=own.py:score")
    assert "scored by tasks.score" in out
    assert "an empty answer scores 1.00" in err


def test_a_kind_means_nothing_to_the_reward():
    episode = delegating_to(finished_agent("a"), finished_agent("b"))
    weights = {"decomposition_weight": 1, "search_count_weight": 1}
    plain, named, late = (
        rewards([scored(episode, splittable=True, **labels)], **weights)
        for labels in ({}, {"kind": "mixed"}, {"splits_late": True})
    )
    assert named == plain != late
