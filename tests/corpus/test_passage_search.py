import asyncio
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from parl.corpus.documents import Document
from parl.corpus.passages import Passage, passages_of
from parl.corpus.tools import Corpus
from parl.swarm.native_format import read_native_calls

PROFILE = """# {0}

## Land

Area: {1} sq km
Area, forest: 3%
{2}
## Trade

- Exports: oil
- Partners: Guinea, Chad
"""
FILLER = "".join(f"Fact {number}: nothing to see\n" for number in range(40))
NAMES = {"Equatorial Guinea": 28, "Guinea": 245, "Chad": 1284}
DOCUMENTS = [Document(f"{n}.md", n, PROFILE.format(n, size, FILLER)) for n, size in NAMES.items()]


@pytest.fixture(scope="module")
def corpus():
    return Corpus(DOCUMENTS, results=1, snippet_chars=400, page_chars=500)


def test_lines_lists_tables_and_headings_are_kept_apart():
    text = (
        "Plan\n====\nOwner: Ada\nBudget: 12\n\n"
        "This paragraph was wrapped by an editor at about sixty columns, in\n"
        "March. It goes on.\n\n## Parts\n1. nuts\n2. bolts\n\n"
        "| part | price | stock |\n|---|---|---|\n| A1 | 3 | |\n| B2 | 4 | 9 |\n\n"
        "# Other\n```\nx = 1\n```\n| key | value |\n|-|-|\n| colour | red |"
    )
    plan, parts, other = ("Plan",), ("Plan", "Parts"), ("Other",)
    assert list(passages_of(text, 100)) == [
        Passage("Owner: Ada", plan),
        Passage("Budget: 12", plan),
        Passage(
            "This paragraph was wrapped by an editor at about sixty columns, in March. It goes on.",
            plan,
        ),
        Passage("1. nuts", parts),
        Passage("2. bolts", parts),
        Passage("part: A1; price: 3", parts),
        Passage("part: B2; price: 4; stock: 9", parts),
        Passage("x = 1", other),
        Passage("colour: red", other),
    ]


def test_what_only_looks_like_a_heading_or_has_nothing_under_it_is_still_found():
    text = "---\nowner: Ada\nyear: 2001\n---\n# Plan\n## Open\n## Done\nall\n## Later"
    assert list(passages_of(text, 100)) == [
        Passage("owner: Ada"),
        Passage("year: 2001"),
        Passage("Open", ("Plan",)),
        Passage("all", ("Plan", "Done")),
        Passage("Later", ("Plan",)),
    ]


def test_a_documents_own_heading_is_its_title():
    texts = {"17": "# Acme\n## Staff\nSize: 5", "18": "# Bolt\n## Staff\nSize: 9, less than Acme"}
    corpus = Corpus([Document(f"{n}.md", n, text) for n, text in texts.items()], 1, 400, 2000)
    assert corpus.hits("Acme size") == "[17.md] Acme\nSize: 5"


@pytest.mark.parametrize(
    ("text", "query", "shown"),
    [
        ("Products:\n- anvils\n- rockets\n\nMore.", "products", "Products: anvils; rockets"),
        ("CEO:\nJane Roe", "CEO", "CEO: Jane Roe"),
        ("**Lead time**\n\n12 days\n\nOther.", "lead time", "Lead time: 12 days"),
        ("- Offices\n  - Linz\n- Other", "offices", "Offices: Linz"),
        ("Staff:\n- here: 3\n- abroad: 4", "staff abroad", "Staff, abroad: 4"),
        (
            "Q: Warranty?\nA: Two years.\n\nQ: Size?\nA: Big.",
            "warranty",
            "Q: Warranty? > A: Two years.",
        ),
        ("Name: Ax\nCity: Graz\n\nName: Bo\nCity: Porto", "Bo city", "Name: Bo > City: Porto"),
        (
            "## Ax\n### Seat\nCity: Graz\n## Bo\n### Seat\nCity: Lyon",
            "city Lyon",
            "Bo > Seat > City: Lyon",
        ),
        ("land|in\n-|-\nChad|10\n\nland|out\n-|-\nChad|77", "Chad out", "Chad, out: 77"),
    ],
)
def test_a_fact_is_shown_with_what_it_is_about(text, query, shown):
    assert Corpus([Document("1", "", text)], 1, 400, 2000).hits(query) == f"[1]\n{shown}"


def test_a_row_far_down_a_table_has_its_own_page():
    text = "part|size|stocked\n-|-|-\n" + "".join(f"P{n}|{n}|yes\n" for n in range(600))
    corpus = Corpus([Document("1", "", text)], 1, 400, 500)
    page = int(corpus.hits("P590").split()[2])
    assert "P590|" in asyncio.run(corpus.read("1", page))


@given(st.text(" .\nabC"), st.integers(1, 30))
def test_passages_fit_and_lose_nothing_but_spaces(text, size):
    texts = [passage.text for passage in passages_of(text, size)]
    assert all(len(own) <= size for own in texts)
    assert "".join("".join(texts).split()) == "".join(text.split())


@pytest.mark.parametrize("name", NAMES)
def test_a_title_and_a_label_show_that_line(corpus, name):
    shown = f"[{name}.md] page 1\nArea: {NAMES[name]} sq km"
    assert corpus.hits(f"{name} area") == corpus.hits(f"What are the AREAS of {name}?") == shown


def test_the_page_of_a_hit_is_the_one_that_read_shows(corpus):
    assert corpus.hits("Chad trade exports") == "[Chad.md] page 3\nTrade > Exports: oil"
    assert "Exports: oil" in asyncio.run(corpus.read("Chad.md", 3))


def test_several_queries_are_fused_without_repeats(corpus):
    hits = corpus.hits(["Chad exports", "Guinea area", "Chad area", "area of Chad"])
    assert hits.splitlines() == [
        "[Chad.md] page 1",
        "Area: 1284 sq km",  # which two queries found
        "Exports: oil",
        "[Guinea.md] page 1",
        "Area: 245 sq km",
    ]


def test_queries_written_as_one_text_are_searched_apart(corpus):
    hits = asyncio.run(corpus.tools[0].run({"query": "Chad exports | Guinea area"}))
    assert "Exports: oil" in hits
    assert "Area: 245 sq km" in hits
    assert "Area: 1284 sq km" not in hits


def test_a_word_that_no_document_has_is_named(corpus):
    assert corpus.hits("Atlantis area").startswith("No document has: atlantis\n[")
    assert corpus.hits("Atlantis") == corpus.hits([]) == "no document matches"


def test_a_name_that_only_other_documents_have_is_named():
    texts = {
        "Chad": "Area: 1284\nArea, forest: 3%\nCapital: Ndjamena",
        "India": "States: Goa, Kerala",
    }
    texts |= {f"Land {n}": "Goa is far from here. " + "It is hot. " * 9 for n in range(9)}
    corpus = Corpus([Document(name, name, text) for name, text in texts.items()], 1, 400, 2000)
    assert corpus.hits("Goa area") == "No document here has: goa\n[Chad]\nArea: 1284"
    assert corpus.hits(["Chad area", "Goa area"]).startswith("No document here has: goa\n[")
    assert corpus.hits(["India states", "Goa area"]).startswith("[")
    for query in (
        "Chad area",
        "Hot Chad area",
        "What is Chad's area",
        "Chad Ndjamena area",
        "far area",
        "Kerala",
    ):
        assert corpus.hits(query).startswith("[")


def test_a_label_that_repeats_is_shown_with_its_heading():
    text = "## 2023\nSales: 5\n## 2024\nSales: 7"
    corpus = Corpus([Document("r1", "Acme", text)], 5, 400, 2000)
    assert corpus.hits("Acme sales") == "[r1] Acme\n2023 > Sales: 5\n2024 > Sales: 7"
    assert corpus.hits("Acme sales 2024") == "[r1] Acme\n2024 > Sales: 7"


@pytest.mark.parametrize(("written", "query"), [('["a", "b"]', ["a", "b"]), ("1999", "1999")])
def test_the_xml_style_tells_a_list_of_queries_from_one(corpus, written, query):
    text = (
        f"<tool_call><function=search><parameter=query>{written}</parameter></function></tool_call>"
    )
    assert read_native_calls(text, corpus.tools)[0].arguments == {"query": query}


def test_a_section_that_the_query_names_is_its_subject():
    section = "## {0} Directive\nStatus: {1}\n\nThe {0} directive is short.\n\nUse {0} so.\n"
    text = "# Manual\n" + "".join(section.format(f"Opt{n}", f"S{n}") for n in range(9))
    corpus = Corpus([Document("m.md", "m", text)], 1, 400, 2000)
    assert corpus.hits("Opt3 Directive status") == "[m.md] Manual\nOpt3 Directive > Status: S3"


def test_each_supplier_and_field_of_the_examples_table_is_found_first():
    folder = Path(__file__).parents[2] / "examples/suppliers/documents"
    corpus = Corpus(
        [Document(it.name, it.stem, it.read_text()) for it in folder.iterdir()], 1, 400, 2000
    )
    lines = (folder / "new-suppliers.md").read_text().splitlines()[2:]
    (_, *columns), _, *rows = (line.strip("| ").split(" | ") for line in lines)
    for name, *values in rows:
        for column, value in zip(columns, values, strict=True):
            hit = corpus.hits(f"{name} {column.lower()}")
            assert f"Supplier: {name}; " in hit
            assert f"{column}: {value}" in hit


def test_a_wide_row_is_found_among_many_short_lines_with_its_label():
    header, row = ["Ship", *(f"c{n}" for n in range(20)), "Port"], ["Tern", *["a b c"] * 20, "Oban"]
    table = "\n".join(map("|".join, [header, ["-"] * 22, row]))
    others = [Document(str(n), f"S{n}", "Port: Hull\n" + FILLER[:200]) for n in range(100)]
    assert "Port: Oban" in Corpus([*others, Document("t", "", table)], 1, 400, 2000).hits(
        "Tern port"
    )


@pytest.mark.parametrize(
    ("table", "name"),
    [
        ("ship|notes|port\n-|-|-\nTern|{}|Oban", "ship: Tern; "),
        ("no|ship|notes|port\n-|-|-|-\n17|Tern|{}|Oban", "no: 17; ship: Tern; "),
        ("ship|notes\n-|-\nTern|{}Oban", "ship: Tern; notes: "),
    ],
)
def test_every_piece_of_a_long_row_has_its_name(table, name):
    notes = "".join(f"Refit {n} went well. " for n in range(60))
    pieces = list(passages_of(table.format(notes), 400))
    assert len(pieces) > 2
    assert all(it.text.startswith(name) and len(it.text) <= 400 and it.line == 2 for it in pieces)
    text = " ".join(it.text for it in pieces)
    assert all(words in text for words in ["Oban", *(f"Refit {n} went" for n in range(60))])


@pytest.mark.parametrize("form", ["memo-{:04}", "memo{:04}", "memo{}"])
def test_a_number_finds_its_file_however_that_spells_it(form):
    texts = {n: f"Author: A{n}\n\nThe author replies to memo {n + 1}." for n in range(5, 75)}
    corpus = Corpus([Document(str(n), form.format(n), it) for n, it in texts.items()], 1, 400, 2000)
    assert corpus.hits("Memo 7 author") == f"[7] {form.format(7)}\nAuthor: A7"


def test_numbers_with_a_point_are_searched_whole():
    text = "".join(f"## {name}\nDue: day {n + 20}\n" for n, name in enumerate(["3.30", "3.3", "3"]))
    corpus = Corpus([Document("1", "", text)], 1, 400, 2000)
    assert [corpus.hits(f"{it} due")[-2:] for it in ("3.30", "3.3", "3")] == ["20", "21", "22"]


@pytest.mark.parametrize(
    ("lines", "value"),
    [
        (["Editors: Ann Lee,", "Bo Ek and", "Cy Roe"], "Ann Lee, Bo Ek and Cy Roe"),
        (["Editors: Ann Lee", "         Bo Ek", "         Cy Roe"], "Ann Lee; Bo Ek; Cy Roe"),
        (["Editors: Ann Lee", "\tBo Ek,", "\tCy Roe"], "Ann Lee; Bo Ek, Cy Roe"),
    ],
)
@pytest.mark.parametrize("indent", ["", "     "])
def test_a_labelled_list_goes_on_over_its_lines(lines, value, indent):
    text = "\n".join(indent + line for line in ["Year: 1999", *lines, "Pages: 4", "Draft"])
    assert [(it.text, it.line) for it in passages_of(text, 400)] == [
        ("Year: 1999", 0),
        (f"Editors: {value}", 1),
        ("Pages: 4", 4),
        ("Draft", 5),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Size: 3\n```python\nport: int = 80\nelse:\n    x = 1\n```\nYear: 1999",
        "Size: 3\n\nSo. It runs::\n\n    port: 80\n\n    host: a\n\nYear: 1999",
        "Size: 3\n\n    try:\n        go()\n    except OSError:\n        pass\n\nYear: 1999",
        "    Size: 3\n\n        Year: 1999",
        "Facts\n~~~~~\nSize: 3\nYear: 1999",
        "```\nSize: 3\nYear: 1999\n\n" + "A page of preformatted text. " * 9 + "\n```",
    ],
)
def test_code_has_no_labels_but_indented_text_does(text):
    assert [it.label for it in passages_of(text, 400) if it.label] == ["Size", "Year"]
