"""From a plan to a table: matching rows, looking up labels, types, filters, counts and sorting."""

import asyncio
from pathlib import Path

import pytest
from doubles import scored

from parl import Task
from parl.config.recipes import load_settings
from parl.corpus.documents import Document
from parl.episode import Turn
from parl.report.causes import Diagnosis
from parl.swarm.engine import Sampling
from parl.swarm.loop import AgentLoop
from parl.swarm.role import Role
from parl.swarm.scripted import ScriptedEngine
from parl.tables.collection import Collection
from parl.tables.filling import Reader
from parl.tables.generative import GenerativeWorker
from parl.tables.lookup import LookupWorker
from parl.tables.names import singular, spelled_out
from parl.tables.plain import plain_script
from parl.tables.plan import Plan
from parl.tables.tool import SHEET, FillTable
from parl.tables.workers import Finding, Worker
from parl.tasks.scoring import Table, checks_of

EXAMPLES = Path(__file__).parents[2] / "examples"
SETTINGS = load_settings(None, {"task_family": ""})


def collection_of(files):
    if isinstance(files, Path):
        return Collection(files)
    return Collection([Document(name, Path(name).stem, text) for name, text in files.items()])


def planned(files, rows, *columns, workers=(), request="?", adapted=(), sheet=None, **more):
    collection = collection_of(files)
    workers = LookupWorker(collection.has_label), *workers
    readers = [Reader(f"w{at}", worker, SETTINGS.latency) for at, worker in enumerate(workers)]
    jobs = [{"name": column} if isinstance(column, str) else column for column in columns]
    script = plain_script({request: Plan(rows=rows, columns=jobs, **more)})
    role = Role(ScriptedEngine(script), [FillTable(collection, readers, 1000, adapted)])
    swarm = AgentLoop(role, None, SETTINGS.budget.lifted())
    return asyncio.run(swarm.run(request, context={SHEET: sheet}))


def fill(*arguments, **more):
    return planned(*arguments, **more).calls[0]


def values(*arguments, **more):
    return [cell.why_empty or cell.value for cell in fill(*arguments, **more).table.cells]


@pytest.mark.parametrize(
    ("file", "text", "name"),
    [
        ("rfc-0042.txt", "", "RFC 42"),
        ("rfc42.txt", "", "RFC 42"),
        ("a.md", "# Müller & Söhne GmbH\n", "Muller and Sohne"),
        ("a.md", "# The Fjord Line\n", "fjordline"),
        ("a.txt", "Name: Acme Ltd\n", "ACME"),
        ("ACMECORP_2024-EX-10.txt", "", "Acme Corp."),
        (
            "scan_0042.txt",
            "This lease is between Norvik Trading, Inc. and its landlord.\n",
            "Norvik",
        ),
        ("Acme/terms.txt", "", "Acme"),
        ("a.md", "# Report\n\nAll is well.\n\n## Acme\n", "Acme"),
        ("a.md", "# 株式会社さくら\n", "株式会社さくら"),
    ],
)
def test_a_name_as_people_write_it_finds_its_document_and_no_other(file, text, name):
    files = {
        file: f"{text}\nCity: Graz\n",
        "rfc-0420.txt": f"City: Oslo\n\nUnlike {name.lower()}.\n",
    }
    assert values(files, [name], "city") == ["Graz"]


@pytest.mark.parametrize(
    ("titles", "name", "outcome"),
    [
        (["Corvo"], "Corvo Steel", "no_document"),
        (["New Mexico"], "Mexico", "no_document"),
        (["Mexico", "New Mexico"], "Mexico", "0"),
        (["Acme Steel", "Acme Paper"], "Acme", "ambiguous"),
        (["Acme Ltd", "Acme GmbH"], "Acme", "ambiguous"),
        (["Acme Ltd", "Acme GmbH"], "Acme GmbH", "1"),
        (["Mercury (planet)", "Mercury (element)"], "Mercury", "ambiguous"),
        (["Mercury (planet)", "Mercury (element)"], "Mercury (element)", "1"),
        (["Lease (Acme)"], "Lease (Birk)", "no_document"),
        (["Release 1.1", "Release 1.10"], "Release 1.10", "1"),
        (["C", "C++", "C#"], "C++", "1"),
    ],
)
def test_a_name_that_fits_none_or_several_is_not_guessed(titles, name, outcome):
    files = {f"{at}.md": f"# {title}\n\nRank: {at}\n" for at, title in enumerate(titles)}
    assert values(files, [name], "rank") == [outcome]


def test_an_ambiguous_name_says_what_it_fits():
    files = {"Acme Steel.txt": "City: Graz", "Acme Paper.txt": "City: Linz"}
    (cell,) = fill(files, ["Acme"], "city").table.cells
    assert cell.reason == "the name is ambiguous: it fits Acme Paper.txt, Acme Steel.txt"


def test_a_row_of_a_table_has_its_own_cell_even_where_another_has_the_same():
    text = "# Prices\n\n| Part | Price | Note |\n|-|-|-|\n| Bolt | 4 | a \\| b |\n| Nut | 4 | |\n"
    bolt, note, nut, blank = fill({"p.md": text}, ["Bolt", "Nut"], "price", "note").table.cells
    assert (bolt.source.passage, bolt.span) == ("Part: Bolt; Price: 4; Note: a | b", (19, 20))
    assert (nut.source.passage.startswith("Part: Nut"), nut.words) == (True, "4")
    assert (note.value, blank.why_empty) == ("a | b", "nothing_found")


def test_a_tables_names_need_not_be_in_its_first_column():
    text = "| Days | Price | Supplier |\n|-|-|-|\n| 3 | $4 | Acme |\n| 5 | $6 | Bolt |\n"
    assert values({"p.md": text}, ["Bolt"], "price") == ["$6"]


def test_every_row_is_a_document_or_a_row_of_a_table_of_such_things():
    vendors = (EXAMPLES / "vendors.csv").read_text().splitlines()[1:]
    names = Collection(EXAMPLES / "vendors").every_name("vendor")
    assert sorted(names) == [line.split(",")[0] for line in vendors]
    files = Collection(EXAMPLES / "vendors").every_name("document")
    assert len(files) == len(list((EXAMPLES / "vendors").iterdir()))


@pytest.mark.parametrize(
    ("lines", "heading", "outcome"),
    [
        ("Python-Version: 3.11", "Python version", "3.11"),
        ("leadTime: 3 days", "Lead times", "3 days"),
        ("License: MIT", "licence", "MIT"),
        ("Phone: 123", "phone number", "123"),
        ("Modes: road | rail", "modes", "road | rail"),
        ("Plants: Graz,\n  Linz and Wels", "plants", "Graz, Linz and Wels"),
        ("Requires: a\nRequires: b", "requires", "a; b"),
        ("## Sales\n\nPhone: 1\n\n## Support\n\nPhone: 2", "support phone", "2"),
        ("## Sales\n\nPhone: 1\n\n## Support\n\nPhone: 2", "phone", "doubtful"),
        ("Phone: 0\n\n## Sales\n\nPhone: 1", "phone", "0"),
        ("Price index: 104", "price", "doubtful"),
        ("Party A: Bolt\nParty B: Nut", "parties", "doubtful"),
        ("Party A: Bolt\nParty B: Nut", "party a", "Bolt"),
        ("Not paid: 400", "paid", "doubtful"),
        ("Paid by: Jo", "paid to", "nothing_found"),
        ("Owned by: Jo", "owned", "Jo"),
        ("Customer: Jo", "customer number", "doubtful"),
        ("Former CEO: Jo", "CEO", "doubtful"),
        ("Unit price: 4", "price", "4"),
        ("City: Graz", "country", "nothing_found"),
        ("```python\nCity: Graz\n```", "city", "nothing_found"),
    ],
)  # fmt: skip
def test_a_heading_finds_its_label(lines, heading, outcome):
    assert values({"a.md": f"# Acme\n\n{lines}\n"}, ["Acme"], heading) == [outcome]


def test_a_value_of_another_type_is_held_back_with_its_passage():
    files = {"A.txt": "Signed: 3 May 2020", "B.txt": "Signed: by both parties"}
    one, other = fill(files, ["A", "B"], {"name": "signed", "type": "date"}).table.cells
    assert (one.value, one.normalised) == ("3 May 2020", "2020-05-03")
    assert (other.value, other.words) == ("not found", "by both parties")
    assert other.reason == "found but doubtful: it is not a date"


def test_a_guessed_type_gives_way_to_the_documents_and_a_stated_one_does_not():
    files, job = {"A.txt": "Grade: good"}, {"name": "grade", "type": "number"}
    assert values(files, ["A"], job) == ["good"]
    assert values(files, ["A"], job, request="The grade of A, as a number") == ["doubtful"]
    files |= dict.fromkeys(["B.txt", "C.txt", "D.txt", "E.txt"], "No grade is given.")
    assert values(files, "all", job)[0] == "doubtful"


class Marker(Worker):
    """A worker that marks each row's last word, and notes which rows it was given."""

    def __init__(self, confidence):
        self.confidence, self.rows = confidence, []

    async def read(self, job, rows):
        self.rows += [row.name for row in rows]
        sources = [row.excerpts[-1].source for row in rows]
        spans = [(it.passage.rfind(" ") + 1, len(it.passage)) for it in sources]
        return [Finding(*pair, self.confidence) for pair in zip(sources, spans, strict=True)]


@pytest.mark.parametrize(("confidence", "outcome"), [(0.9, "Linz"), (0.4, "doubtful")])
def test_a_model_reads_only_what_no_label_settles(confidence, outcome):
    files = {"A.txt": "City: Graz", "B.txt": "B is in Linz", "C.txt": "City:\nPhone: 1\n\nSee Rome"}
    marker = Marker(confidence)
    found = values(files, [*"ABCD"], "city", workers=[marker])
    assert (found, marker.rows) == (["Graz", outcome, "nothing_found", "no_document"], ["B"])


@pytest.mark.parametrize(
    ("type", "reply", "outcome"),
    [
        ("number", '"12 days".', "12 days"),
        ("number", "2 days", "doubtful"),
        ("number", "Not found.", "nothing_found"),
        ("yes/no", "No: does not ship abroad", "no"),
        ("yes/no", "Yes", "doubtful"),
    ],
)
def test_a_chat_models_words_must_stand_in_the_rows_passages(type, reply, outcome):
    class Engine:
        async def next_turn(self, transcript, tools, sampling):
            assert "Bolt" not in transcript.prompt
            return Turn(reply)

    files = {"Acme.txt": "It takes 12 days, and does not ship abroad.", "Bolt.txt": "Bolt: 2 days"}
    worker = GenerativeWorker(Engine(), Sampling(20, 0.0, 0))
    assert values(files, ["Acme"], {"name": "it", "type": type}, workers=[worker]) == [outcome]


FIRMS = {
    "A.txt": "Lead time: 2 weeks\nFounded: 3 May 1990\nCity: New York\nAudited: yes",
    "B.txt": "Lead time: 9 days\nFounded: 1990\nCity: York\nAudited: no",
    "C.txt": "Lead time: 100 days\nFounded: 2001-01-31\nCity: Yorkton",
    "D.txt": "Lead time: 3 kg\nCity: Graz",
    "E.txt": "City: Graz",
}


@pytest.mark.parametrize("is_typed", [True, False])
@pytest.mark.parametrize(
    ("name", "type", "where", "kept"),
    [
        ("lead time", "number", {"over": "10 days"}, "AC"),
        ("lead time", "number", {"at least": "9 days", "at most": "2 weeks"}, "AB"),
        ("founded", "date", {"under": "2000"}, "AB"),
        ("founded", "date", {"over": "1 May 1990"}, "AC"),
        ("city", "name", {"is": "graz"}, "DE"),
        ("city", "name", {"is not": "Graz"}, "ABC"),
        ("audited", "yes/no", {"is": "yes"}, "A"),
        ("founded", "date", {"is": "any"}, "ABC"),
        ("founded", "date", {"is not": "any"}, "DE"),
    ],
)
def test_filters(name, type, where, kept, is_typed):
    job = {"name": name, "type": type if is_typed else "text", "where": where}
    assert "".join(fill(FIRMS, "all", job).table.names) == kept


def test_a_count_says_how_many_rows_it_could_not_judge():
    job = {"name": "lead time", "type": "number", "where": {"over": "10 days"}}
    assert fill(FIRMS, "all", job, answer="count").answer.splitlines() == [
        "2",
        "",
        "1 of 5 rows was left out, as lead time is empty.",
        "1 of 5 rows was left out, as lead time cannot be compared.",
    ]


@pytest.mark.parametrize(
    ("name", "type", "sort", "limit", "order"),
    [
        ("lead time", "number", "ascending", None, "BACDE"),
        ("lead time", "text", "descending", 2, "CA"),
        ("founded", "date", "descending", 1, "C"),
        ("founded", "text", "descending", 1, "C"),
        ("founded", "text", "ascending", 3, "BAC"),
        ("city", "name", "ascending", None, "DEABC"),
    ],
)
def test_sorting_goes_by_value_and_puts_the_rest_last(name, type, sort, limit, order):
    job = {"name": name, "type": type, "sort": sort}
    assert "".join(fill(FIRMS, "all", job, limit=limit).table.names) == order


@pytest.mark.parametrize(("row", "answer"), [("A", "yes"), ("B", "no"), ("E", "not found")])
def test_yes_or_no_about_one_row(row, answer):
    job = {"name": "lead time", "where": {"over": "10 days"}}
    assert fill(FIRMS, [row], job, answer="value").answer == answer


def test_the_report_traces_a_wrong_cell_to_its_own_worker():
    files = {"A.txt": "City: Graz\nPlant: Linz or Wels", "B.txt": "City: Wels"}
    top = planned(files, ["A", "B"], "city", "plant")
    gold = [{"name": "A", "city": "Graz", "plant": "Wels"}]
    task = Task("t", "?", Table(["name"], [*gold, {"name": "B", "city": "Wels", "plant": "Wels"}]))
    episode = scored(top, 0.5, checks=checks_of(task, top.answer, 0.5))
    findings = Diagnosis(episode).findings.values()
    assert [(it.agent.prompt, it.cause) for it in findings] == [
        ("A: plant", "misread"),
        ("B: plant", "not retrieved"),
    ]


def test_a_table_of_one_row_has_its_name_and_a_bar_stays_in_its_cell():
    answer = fill({"A.txt": "Modes: road | rail"}, ["A"], "modes", key="firms").answer
    assert answer == "| firm | modes |\n| --- | --- |\n| A | road \\| rail |"


def test_rows_may_be_the_values_of_another_rows_field():
    files = FIRMS | {"Hub.txt": "Partners: A 12 km; D (since 2001); Z"}
    assert values(files, ["Hub"], "city", via="partners") == ["New York", "Graz", "no_document"]


@pytest.mark.parametrize(
    ("listed", "names"),
    [
        ("A, B, C and D", ["A", "B", "C", "D"]),
        ("A, Nuts and Bolts, Acme, Inc. and D", ["A", "Nuts and Bolts", "Acme, Inc.", "D"]),
        ("A; Korea, South; D", ["A", "Korea, South", "D"]),
        ("A\n- B and C\n- D", ["A", "B and C", "D"]),
        ("A, Congo (Kinshasa, DR), or D", ["A", "Congo (Kinshasa, DR)", "D"]),
    ],
)  # fmt: skip
def test_a_long_list_is_read_from_the_request(listed, names):
    assert spelled_out(["A ... D"], f"The city of {listed}, please.", lambda name: False) == names


@pytest.mark.parametrize(
    ("request_", "copied", "names"),
    [
        ("For Ash Hill, X, Bo, Cy and Dee Vale, by town", "Bo ... Cy", "Ash Hill,X,Bo,Cy,Dee Vale"),
        ("Take Ash Hill; Bo; Dee Vale. Ask Cy, Bo", "Hill ... Dee", "Ash Hill,Bo,Dee Vale"),
        ("Ash Hill, X and Bo, leaving out Cy and Dee Vale", "Ash Hill ... Bo", "Ash Hill,X,Bo"),
        ("Of X, Y, Bo, but not Cy or Dee Vale", "X ... Bo", "X,Y,Bo"),
        ("Unlike Cy and Dee Vale, X, Y and Bo are new", "X ... Bo", "X,Y,Bo"),
        ("Of X, Y and Bo. Put Bo first", "X ... Bo", "X,Y,Bo"),
        ("Of:\n- Ash Hill\n- X\n- Bo\n- Cy", "Ash Hill ... Bo", "Ash Hill,X,Bo,Cy"),
        ("Of:\n1. Ash Hill\n2. X\n3. Bo\n4. Cy", "X ... Bo", "Ash Hill,X,Bo,Cy"),
        ("Not Cy. Rank of X, Bo, Y, but not Dee Vale", "X ... Y", "X,Bo,Y"),
        ("Of Ash Hill, Bo, Cy, please. Then, Dee Vale", "Ash Hill ... Cy", "Ash Hill,Bo,Cy"),
    ],
)  # fmt: skip
def test_a_list_that_was_copied_in_part_is_completed(request_, copied, names):
    files = {f"{name}.txt": "Rank: 1" for name in ("Ash Hill", "Bo", "Cy", "Dee Vale")}
    assert ",".join(fill(files, [copied], "rank", request=request_).table.names) == names


@pytest.mark.parametrize(
    ("request_", "copied", "headings"),
    [
        ("Give the age of exports, total of A", "age", ["age of exports"]),
        ("The median age female for A", "median age", ["median age female"]),
        ("The city and age of A", "city and age", ["city", "age"]),
        ("The city and age of A", "city", ["city"]),
        ("The terms and conditions of A", "terms", ["terms and conditions"]),
        ("For A, the rank in a table", "rank in a table", ["rank"]),
        ("The rank for A", "rank for A", ["rank"]),
        ("The city of origin of A", "city of origin", ["city of origin"]),
    ],
)
def test_a_heading_that_was_copied_in_part_is_completed(request_, copied, headings):
    labels = "Age", "City", "Exports, age", "Median age, female", "Terms and conditions"
    files = {"A.txt": "\n".join(f"{label}: 1" for label in labels)}
    assert fill(files, ["A"], copied, request=request_).table.columns == headings


@pytest.mark.parametrize(
    ("request_", "key"), [("Compare A by rank, per firm", "firm"), ("Compare A by rank", "name")]
)
def test_the_first_heading_is_the_requests_own_word(request_, key):
    assert fill({"A.txt": "Rank: 1"}, ["A"], "rank", request=request_).table.key == key


@pytest.mark.parametrize(
    ("request_", "headings"),
    [
        ("Give the price and unit price of A", ["price", "unit price"]),
        ("For A: unit price, price", ["unit price", "price"]),
        ("The tenant and city of A", ["tenant", "city"]),
        ("List the price of A", ["price"]),
    ],
)
def test_whole_headings_stay_as_they_are(request_, headings):
    labels = "Price", "Unit price", "List price", "Tenant", "City", "Tenant city"
    files = {"A.txt": "\n".join(f"{label}: {label.lower()}" for label in labels)}
    assert values(files, ["A"], *headings, request=request_) == headings


def with_values(*own):
    return {f"{name}.txt": f"It: {value}" for name, value in zip("ABCDE", own, strict=False)}


@pytest.mark.parametrize(
    ("own", "where", "kept"),
    [
        (["active", "not active", "inactive", "no longer active"], {"is": "active"}, "A"),
        (["A", "A-", "grade A"], {"is": "A"}, "AC"),
        (["Graz", "Linz", "Oslo"], {"is": "Graz or Linz"}, "AB"),
        (["none", "N/A", "-", "0", "Nadia"], {"is": "any"}, "DE"),
        (["30 (thirty) days", "2 (two) years", "80-90 weeks"], {"over": "18 months"}, "BC"),
        (["one hundred and eighty (180) days", "120 days"], {"over": "150 days"}, "A"),
        (["500 JPY", "SEK 5000", "CHF 300"], {"over": "200 CHF"}, "C"),
    ],
)
def test_filters_read_values_as_people_write_them(own, where, kept):
    job = {"name": "it", "where": where}
    assert "".join(fill(with_values(*own), "all", job).table.names) == kept


def test_two_filters_on_one_column_both_count():
    jobs = [{"name": "it", "where": {"is not": city}} for city in ("Graz", "Linz")]
    assert fill(with_values("Graz", "Linz", "Oslo"), "all", *jobs).table.names == ["C"]


@pytest.mark.parametrize(
    ("own", "order"),
    [
        (["$900M", "$2B", "($1,200)", "$5"], "BADC"),
        (["500 kW", "2 MW"], "BA"),
        (["900", "TBD", "1,200", "85"], "CADB"),
        (["EUR 900", "EUR 1,200"], "BA"),
        (["3 May 2020", "later", "20 January 2019", "1 June 2021"], "DACB"),
        (["1.200.000", "85,50"], "AB"),
        (["1.9", "1.10.2", "1.9.3"], "BCA"),
    ],
)
def test_sorting_reads_values_as_people_write_them(own, order):
    job = {"name": "it", "sort": "descending"}
    assert "".join(fill(with_values(*own), "all", job).table.names) == order


def test_listed_items_keep_their_numbers_and_count_without_a_document():
    files = {"Hub.txt": "Models: Model 3, Model 5\nParts: none", "Model 3.txt": "Price: 3"}
    assert values(files, ["Hub"], "price", via="models") == ["3", "no_document"]
    counts = [fill(files, ["Hub"], via=via, answer="count").answer for via in ("models", "parts")]
    assert counts == ["2", "0"]


def test_every_row_of_a_table_counts_once_and_its_total_does_not():
    text = "Buyer | Item | Sum\n-|-|-\nA | x | 1\nB | y | 2\nA | z | 4\nTotal | | 7"
    table = fill({"o.md": text}, "all", "sum", key="orders").table
    assert table.names == ["A (o.md, row 1)", "B", "A (o.md, row 3)"]
    assert [cell.value for cell in table.cells] == ["1", "2", "4"]


def test_every_document_is_read_by_itself_and_each_subject_counts_once():
    assert values({"bill.txt": "Sum: 1", "bill (1).txt": "Sum: 2"}, "all", "sum") == ["1", "2"]
    contacts = "City: Graz\n\n| Name | Role | Phone |\n|-|-|-|\n| Jo | x | 1 |\n| Al | y | 2 |"
    assert values({"Acme.md": contacts, "Acme Ltd.txt": "Sum: 1"}, "all", "city") == ["Graz"]


def test_singular():
    plurals = ["countries", "boxes", "suppliers", "species", "status", "address", "movies"]
    wanted = ["country", "box", "supplier", "species", "status", "address", "movie"]
    assert list(map(singular, plurals)) == wanted


def test_the_numbers_of_sections_and_items_are_no_part_of_a_name_or_a_label():
    text = "## 1. Acme\n\n1. Lead time: 12 days\n2. City: Graz\n\n## 2.1 Borg\n\n- a) City: Linz"
    found = values({"a.md": text}, ["Acme", "1. Acme", "Borg"], "lead time", "city")
    assert found == ["12 days", "Graz", "12 days", "Graz", "nothing_found", "Linz"]


def test_a_chinese_heading_finds_its_words_in_another_order():
    files = {"a.md": "| 城市 | 人口 2010年 | 人口 2020年 |\n|-|-|-|\n| 北京 | 1961 | 2189 |\n"}
    assert values(files, ["北京"], "2020年人口") == ["2189"]


@pytest.mark.parametrize(
    ("adapted", "asked"),
    [((), ["Signed when?", "Signed when?"]), (["Start Date"], ["Signed when?", ""])],
)
def test_an_adapted_model_is_trusted_to_word_only_the_columns_that_it_learned(adapted, asked):
    questions = []

    class Listening(Worker):
        async def read(self, job, rows):
            questions.append(job.question)
            return [Finding() for _ in rows]

    jobs = ({"name": name, "question": "Signed when?"} for name in ("start date", "end date"))
    fill({"a.md": "It was signed."}, "all", *jobs, workers=[Listening()], adapted=adapted)
    assert questions == asked


@pytest.mark.parametrize(("heading", "type"), [("start", "date"), ("place", "text")])
def test_in_a_sheet_an_adapted_model_types_only_the_columns_that_it_learned(heading, type):
    job, sheet = {"name": heading, "type": "date"}, {"rows": ["a"], "heading": heading}
    call = fill({"a.md": "It was signed."}, "all", job, adapted=["start"], sheet=sheet)
    assert [cell.type for cell in call.table.cells] == [type]
