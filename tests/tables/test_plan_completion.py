"""What is taken from the request or the sheet, and not from the model's plan."""

import pytest
from planned_tables import fill, values

from parl.tables.names import spelled_out
from parl.tables.workers import Finding, Worker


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
