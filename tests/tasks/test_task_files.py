"""Every way of saving the same tasks reads the same, and a broken file names its line."""

import csv
import datetime
import io
import json
import re

import openpyxl
import pyarrow.parquet
import pytest

from parl.errors import ParlError
from parl.tasks.scoring.cells import Rule
from parl.tasks.task_files import as_written, read_tasks

TABLE = [{"city": "Lyon", "people": "522250"}, {"city": "Graz", "people": "291072"}]
TASKS = [
    {"id": "007", "question": 'Who wrote "Faust"; and when,\nroughly?', "answer": "Göthe"},
    {"id": "2", "question": "Which year?", "answer": "1984"},
    {"id": "3", "question": "Is NA a code?", "answer": "NA"},
    {"id": "4", "question": "List them.", "answer": TABLE, "key": ["city"]},
]
HEADER = ["id", "question", "answer", "key"]
ROWS = [
    [json.dumps(v) if isinstance(v := task.get(name, ""), list) else v for name in HEADER]
    for task in TASKS
]


def read(path, content=None):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return json.loads(json.dumps([as_written(task) for task in read_tasks(path)]))


def delimited(rows, **options):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **options).writerows(rows)
    return text.getvalue()


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


TEXTS = {
    "a.jsonl": "\n\n".join(json.dumps(task, ensure_ascii=False) for task in TASKS),
    "a.json": json.dumps(TASKS, indent=1),
    "wrapped.json": json.dumps({"version": 1, "data": TASKS}),
    "upper.JSONL": "\n".join(json.dumps({k.upper(): v for k, v in t.items()}) for t in TASKS),
    "a.csv": delimited([HEADER, *ROWS]),
    "semicolons.csv": "sep=;\n" + delimited([HEADER, *ROWS], delimiter=";"),
    "a.tsv": delimited([HEADER, *ROWS], delimiter="\t"),
    "titled.csv": delimited(
        [['My "tasks", v2'], [], [" ID", "Question ", "ANSWER", "Key", ""], ["", ""], *ROWS, []]
    ),
    "indexed.csv": delimited([["", *HEADER], *([n, *row] for n, row in enumerate(ROWS))]),
    "joined.csv": delimited([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "python.csv": delimited([HEADER, *ROWS[:3], ["4", "List them.", str(TABLE), "City"]]),
}


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")]
)
def test_text_formats_read_the_same(tmp_path, name, encoding, newline):
    assert read(tmp_path / name, TEXTS[name].replace("\n", newline).encode(encoding)) == TASKS


def test_a_workbook_reads_the_same_with_numbers_a_title_and_other_sheets(tmp_path):
    rows = [["Tasks"], [], HEADER, ROWS[0], [2, "Which year?", 1984.0], *ROWS[2:]]
    assert read(workbook(tmp_path / "a.xlsx", [["notes"]], rows)) == TASKS


def test_workbook_cells_are_read_as_shown(tmp_path):
    values = [(datetime.date(2024, 2, 1), "d/m/yy"), (0.07, "0%"), (501, "00000"), (0, "General")]
    book = openpyxl.Workbook()
    book.active.append(["question", "answer"])
    for value, shown in values:
        book.active.append(["q", value])
        book.active.cell(book.active.max_row, 2).number_format = shown
    book.save(tmp_path / "a.xlsx")
    answers = [task["answer"] for task in read(tmp_path / "a.xlsx")]
    assert answers == ["2024-02-01", "7%", "00501", "0"]


def test_parquet_and_datasets_read_the_same(tmp_path):
    from datasets import Dataset

    rows = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    Dataset.from_list(rows).save_to_disk(tmp_path / "saved")
    assert read(tmp_path / "a.parquet") == read(tmp_path / "saved") == TASKS
    assert read_tasks(Dataset.from_list(rows)) == read_tasks(tmp_path / "a.parquet")


def test_parquet_tables_keep_their_own_columns(tmp_path):
    tasks = [
        {"question": "a", "answer": TABLE, "key": "city"},
        {"question": "b", "answer": [{"river": "Mur"}]},
    ]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(tasks), tmp_path / "a.parquet")
    assert [task["answer"] for task in read(tmp_path / "a.parquet")] == [TABLE, [{"river": "Mur"}]]


def test_aliases_kinds_and_ids_by_position():
    rows = [
        {"query": "a", "answers": ["x", "y"], "type": "bridge"},
        {"question": "b", "answer": False, "answer_aliases": ["no"]},
    ]
    assert [(t.id, t.answer, t.aliases, t.kind) for t in read_tasks(rows)] == [
        ("1", "x", ("y",), "bridge"),
        ("2", "false", ("no",), "all"),
    ]


def test_splittable_is_true_false_blank_or_refused(tmp_path):
    path = tmp_path / "tasks.csv"
    path.write_text("question,answer,splittable\na,1,TRUE\nb,2,n\nc,3,0\nd,4,\n")
    assert [task.splittable for task in read_tasks(path)] == [True, False, False, None]
    path.write_text("question,answer,splittable\na,1,yes\nb,2,maybe\n")
    with pytest.raises(ParlError, match=r"line 3.*splittable is 'maybe'"):
        read_tasks(path)


def test_a_list_as_numpy_prints_it_is_not_joined():
    (task,) = read_tasks([{"question": "q", "answer": """['Paris' "L'Isle"\n 'a, b']"""}])
    assert (task.answer, task.aliases) == ("Paris", ("L'Isle", "a, b"))


@pytest.mark.parametrize("answer", [[{"a": {"b": 1}}], [], '["a"]', 7, None])
def test_a_users_own_score_gets_the_answer_as_it_is(answer):
    (task,) = read_tasks([{"question": "q", "answer": answer, "evaluation": "x"}], scored=False)
    assert task.answer == answer


def test_only_the_table_itself_says_whether_a_tsv_is_quoted(tmp_path):
    (task,) = read(tmp_path / "a.tsv", '"Q3" questions\nquestion\tanswer\n"Who\nelse?"\t"Bo"\n')
    assert (task["question"], task["answer"]) == ("Who\nelse?", "Bo")
    (task,) = read(tmp_path / "b.tsv", 'question\tanswer\nWhat?\t "Heroes" by Bowie\n')
    assert task["answer"] == '"Heroes" by Bowie'
    with pytest.raises(ParlError, match="line 3: a quoted cell"):
        read(tmp_path / "c.tsv", 'question\tanswer\n"A ""B"""\tc\n"D" e\tf\n')


def test_plain_tsv_keeps_its_quotation_marks(tmp_path):
    (task,) = read(tmp_path / "a.tsv", 'question\tanswer\n"Heroes" is by whom?\tBowie\n')
    assert task["question"] == '"Heroes" is by whom?'


def test_widesearch_files(tmp_path):
    pipeline = {
        "foundedon": {"preprocess": ["norm_date"], "metric": ["date_near"]},
        "people": {"preprocess": ["extract_number"], "metric": ["number_near"], "criterion": 0.1},
    }
    plan = {"required": ["city", "foundedon", "people"], "unique_columns": ["city"]}
    line = {
        "instance_id": "ws_1",
        "query": "Q",
        "evaluation": json.dumps(plan | {"eval_pipeline": pipeline}),
    }
    (tmp_path / "ws.jsonl").write_text(json.dumps(line))
    with pytest.raises(ParlError, match=r"line 1: its gold table should be .*ws_1\.csv"):
        read_tasks(tmp_path / "ws.jsonl")
    (tmp_path / "widesearch_gold").mkdir()
    (tmp_path / "widesearch_gold" / "ws_1.csv").write_text("City,Founded On,People,x\nA,1900,5,\n")
    (task,) = read_tasks(tmp_path / "ws.jsonl")
    assert task.answer.rows == [{"city": "A", "foundedon": "1900", "people": "5"}]
    assert task.answer.rules == {"foundedon": Rule("date", 31), "people": Rule("number", 0.1)}


GOOD = '{"question": "q", "answer": "a"}\n'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", GOOD + '\n{"question": "q"\n' + GOOD, "line 3: not valid JSON"),
        ("a.jsonl", GOOD + "[1]", "line 2: expected an object"),
        ("a.jsonl", GOOD + '{"question": "q"}', "line 2: there is no answer"),
        ("a.jsonl", '{"question": "q", "answer": NaN}', "line 1: answer is empty"),
        ("a.jsonl", '{"question": "q", "answer": 1, "Answer": 2}', "'Answer' is given twice"),
        ("a.jsonl", '{"question": "q", "answer": {"a": 1}}', "an answer must be text"),
        ("a.jsonl", '{"question": "q", "answer": [{"a": 1}], "key": "b"}', "the key 'b' is not"),
        ("a.jsonl", '{"question": "q", "answer": [{"a": 1}, {"a": 1}]}', "two rows have the same"),
        ("a.json", "[" * 100_000, "a.json, line 1"),
        ("a.json", '[\n{"question": "q",\n"answer" 1}]', "line 3: not valid JSON"),
        ("a.csv", "question,answer\nq,a\nwho, then?,a\n", "line 3: 3 cells under a header of 2"),
        ("a.csv", 'question,answer\n"q\nq",a\n"q,a\nq,a\n', "line 4: a quoted cell is not closed"),
        ("a.csv", "id,question,answer\n1,q,a\n1,q,b\n", "line 3: the id '1' was already used"),
        ("a.csv", "question,answer,Answer\nq,a,b\n", "two columns are named"),
        ("a.csv", 'question,answer\nq,"[{""a"": 1}"\n', "looks like a table"),
        ("a.csv", "frage,antwort\nq,a\n", "no header with 'question' and 'answer'"),
        ("a.csv", b"question,answer\nq,caf\xe9\n", "line 2: not UTF-8"),
        ("a.csv", "question,answer\n", "has no records"),
        ("a.csv", "", "has no records"),
        ("a.xlsx", b"PK\x03\x04 cut", "not a readable xlsx"),
        ("a.parquet", b"PAR1 cut", "not a readable Parquet"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_broken_file_is_named(tmp_path, name, content, message):
    with pytest.raises(ParlError, match=re.escape(message)) as error:
        read(tmp_path / name, content)
    assert name in str(error.value)


def test_a_workbook_that_is_ambiguous_or_holds_an_error_is_refused(tmp_path):
    rows = [["question", "answer"], ["q", "#REF!"]]
    with pytest.raises(ParlError, match="both fit"):
        read(workbook(tmp_path / "a.xlsx", rows, rows))
    with pytest.raises(ParlError, match="row 2: cell B2 holds the error #REF!"):
        read(workbook(tmp_path / "a.xlsx", rows))


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(2 << 30)
    with pytest.raises(ParlError, match="over 1024 MiB"):
        read(tmp_path / "a.csv")
