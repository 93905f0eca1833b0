"""An analyst's page in a real browser: the real look-up and index, a scripted planner, and a
stand-in for the reader of prose that can be held up."""

import asyncio
import json
import re
import shlex
from contextlib import ExitStack
from types import SimpleNamespace

import httpx2
import pytest
from pages import (
    HOSTILE,
    WIDTHS,
    ask,
    check_usable,
    downloaded,
    press,
    rows_of,
    sheets_of,
    visiting,
)
from playwright.sync_api import expect
from reportlab.pdfgen.canvas import Canvas
from served_shop import serving_swarm
from servers import completion, serving

import parl
from parl.adapt.examples import read_examples
from parl.ask.fill.choosing import Choice
from parl.serving.callers import Caller, Callers
from parl.serving.manifest import Manifest
from parl.tables.collection import Collection
from parl.tables.workers import Finding, Worker

FILES = {
    "Acme.txt": "Lead time: 2 weeks\nCode: 00731\nCity: Graz",
    "Bolt.txt": f"Lead time: 9 days\nCode: 00042\nCity: {HOSTILE}",
    "corvo.md": "# Corvo\n\n🚚 Allow 15 days in May, or else <5 days>.\n\nWe are old.",
    "Dunn.txt": "Lead time: 100 days\nCity:\nMotto: soon",
    "broken.pdf": "not a PDF",
    "logo.svg": "<svg/>",
}
NAMES = ["Acme", "Bolt", "Corvo", "Dunn", "Eko"]
LEAD_TIMES = ["2 weeks", "9 days", "5 days", "100 days", "7 days"]
prose = SimpleNamespace()


class Prose(Worker):
    """For a lead time, it reads what stands in angle brackets."""

    reads_rows_apart = True

    async def read(self, job, rows):
        (row,) = rows
        while row.name in prose.held:
            await asyncio.sleep(0.01)
        prose.read.append(row.name)
        for source in (excerpt.source for excerpt in row.excerpts):
            if job.name.lower() == "lead time" and (found := re.search("<(.*)>", source.passage)):
                return [Finding(source, found.span(1), 0.6 if row.name == "Corvo" else 0.9)]
        return [Finding(row.excerpts[-1].source)]


def prose_worker(setup):
    return Prose()


def planner(route, body):
    prose.plans += 1
    column = {"name": "lead time", "type": "number", "where": {"under": "10 days"}}
    plan = {"key": "firm", "rows": "all", "columns": [column], "answer": "count"}
    return completion(None, ("fill_table", plan))


@pytest.fixture
def documents(tmp_path):
    (folder := tmp_path / "my documents").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text, encoding="utf-8")
    canvas = Canvas(str(folder / "Eko.pdf"), pagesize=(600, 800))
    canvas.drawString(60, 700, "Eko makes springs.")
    canvas.showPage()
    canvas.drawString(60, 700, "Faults are mended in 7 days, we promise.")
    canvas.drawString(60, 200, "Orders are shipped in <7 days> from our works.")
    canvas.save()
    return folder


@pytest.fixture
def serve(tmp_path, documents, monkeypatch):
    for limit in ("_SLOW_SECONDS", "_PATIENCE_SECONDS"):  # or a busy machine sees changes late
        monkeypatch.setattr(f"parl.swarm.changing.{limit}", 60)
    prose.held, prose.read, prose.plans = set(), [], 0
    own = {"delegation.tools": ["fill_table", "decline"], "tools.corpus_for": "tables"}
    own |= {"worker.lookup.kind": "lookup", "worker.prose.kind": "function"}
    none = {"tools": [], "subagent_tools": []}
    Manifest(system_prompt="", call_format="json", settings=own, **none).write(tmp_path)
    with ExitStack() as stack:
        places = {"endpoint": stack.enter_context(serving(planner)).url, "corpus": documents}

        def start(callers=None, **settings):
            settings["worker.prose.function"] = f"{__name__}:prose_worker"
            swarm = parl.Swarm.load(tmp_path, api="chat", settings=settings, **places)
            return stack.enter_context(serving_swarm(swarm, callers))

        yield start
        prose.held.clear()


@pytest.fixture
def opened(browser, request):
    with visiting(browser, getattr(request, "param", WIDTHS[1])) as open_page:
        yield open_page


at_both_widths = pytest.mark.parametrize("opened", WIDTHS, indirect=True)


def add(page, name, type="automatic"):
    page.get_by_label("New column").fill(name)
    page.get_by_label("Type").select_option(label=type)
    press(page, "Add")


def settled(page):
    page.wait_for_timeout(40)
    expect(page.get_by_role("status")).to_have_text(re.compile(r"\d+ rows from \d+ documents."))
    return page


def column(page, number):
    return [row[number] for row in rows_of(page)]


def choose(page, row, number):
    """Whatever the panel covers is first brought into view."""
    cell = page.locator(".sheet tbody tr", has_text=row).locator("td").nth(number - 1)
    cell.evaluate("it => it.scrollIntoView({block: 'nearest', inline: 'nearest'})")
    cell.click()
    return cell


def correct(page, row, number, value):
    choose(page, row, number)
    page.keyboard.press("Enter")
    page.keyboard.press("Delete")
    page.keyboard.insert_text(value)
    page.keyboard.press("Enter")
    expect(page.locator(".verdict")).to_contain_text("You corrected this")
    page.keyboard.press("Escape")


def run_again(page, name, type):
    press(page, f"Options for {name}")
    page.get_by_label("Read as").select_option(label=type)
    press(page, "Run again")


@at_both_widths
def test_it_opens_on_the_documents_with_those_unread_and_suggests_columns(serve, opened):
    page = opened(serve())
    expect(page.get_by_role("status")).to_have_text("5 rows from 5 documents.")
    assert sorted(column(page, 0)) == NAMES
    assert "corvo.md" in page.locator(".sheet tbody small").all_inner_texts()
    unread = page.locator("details li").all_inner_texts()
    assert unread[0] == "logo.svg is not a kind of file that parl reads"
    assert unread[1].startswith("broken.pdf is not a readable PDF")
    assert page.locator("form .chip").all_inner_texts() == ["+ Lead time", "+ Code", "+ City"]
    assert page.locator(".first .chip").first.inner_text() == "Lead time and Code of every document"
    check_usable(page)
    press(page, "+ Lead time")
    assert sorted(rows_of(settled(page))) == [*map(list, zip(NAMES, LEAD_TIMES, strict=True))]
    assert page.locator("thead small").last.inner_text() == "number"
    page.get_by_role("rowheader", name="Corvo").click()
    expect(page.locator(".text")).to_contain_text("We are old.")


@at_both_widths
def test_cells_fill_in_and_a_column_is_cancelled_finished_and_run_again(serve, opened):
    page, prose.held = opened(serve()), {"Corvo"}
    add(page, "lead time")
    expect(page.get_by_role("status")).to_have_text("Reading: 4 of 5 cells done.")
    assert dict(rows_of(page)) == dict(zip(NAMES, LEAD_TIMES, strict=True)) | {"Corvo": "…"}
    check_usable(page)
    press(page, "Cancel")
    expect(page.get_by_role("status")).to_have_text("Cancelled.")
    page.reload()
    prose.held, prose.read = set(), []
    press(page, "Read the remaining 1 cell")
    assert (dict(rows_of(settled(page)))["Corvo"], prose.read) == ("5 days", ["Corvo"])

    add(page, "motto")
    assert sorted(column(settled(page), 2)) == ["not found"] * 4 + ["soon"]
    run_again(page, "motto", "date")
    assert column(settled(page), 2) == ["not found"] * 5
    assert page.locator("td.waiting").count() == 0
    add(page, "MOTTO")
    expect(page.get_by_role("status")).to_have_text("There is a column named MOTTO already.")


@at_both_widths
def test_sorting_and_filters_understand_units_and_so_does_a_question(serve, opened, tmp_path):
    page = opened(serve())
    add(page, "lead time")
    names = settled(page).locator(".sheet tbody th span")
    press(page, "lead time")
    expect(names).to_have_text(["Corvo", "Eko", "Bolt", "Acme", "Dunn"])
    press(page, "lead time")
    expect(names).to_have_text(["Dunn", "Acme", "Bolt", "Eko", "Corvo"])
    press(page, "Options for lead time")
    check_usable(page)
    page.get_by_label("Comparison").select_option("at least")
    page.get_by_label("Compared with").fill("1 week")
    press(page, "Filter")
    expect(names).to_have_text(["Dunn", "Acme", "Bolt", "Eko"])
    page.get_by_label("Filter rows").fill("DAYS")
    expect(names).to_have_text(["Dunn", "Bolt", "Eko"])
    book = sheets_of(downloaded(page, "workbook of 3 rows", tmp_path))
    assert [row[:2] for row in book["Answer"][1:]] == rows_of(page)
    assert book["Notes"][1] == ["A filter in the page kept 3 of 5 rows."]

    expect(ask(page, "How many are quick?")).to_contain_text("Answered in")
    plan = "The plan: keep the rows where lead time is under 10 days; count the rows."
    assert page.locator(".said p").all_inner_texts() == ["How many are quick?", plan, "3"]
    add(page, "code")
    expect(page.get_by_role("gridcell", name="00042")).to_be_visible()
    assert sorted(column(page, 0)) == ["Bolt", "Corvo", "Eko"]


@at_both_widths
def test_a_cell_shows_its_exact_span_a_pdf_its_page_and_an_empty_one_why(serve, opened):
    page = opened(serve())
    add(page, "lead time")
    add(page, "city")
    choose(settled(page), "Corvo", 1)
    expect(page.locator(".text")).to_contain_text("We are old.")
    marked = "🚚 Allow 15 days in May, or else &lt;<mark>5 days</mark>&gt;."
    assert page.inner_html(".text .own") == marked

    cell = choose(page, "Eko", 1)
    image = page.get_by_alt_text("Page 2 of Eko.pdf").bounding_box(timeout=30_000)
    box = page.locator(".box").bounding_box()
    # The second "7 days", whose baseline is 200 points above the foot of 800.
    assert (box["y"] - image["y"]) / image["height"] == pytest.approx(0.74, abs=0.01)
    for part in (page.locator(".box"), page.locator("mark"), cell):
        expect(part).to_be_in_viewport()
    check_usable(page)

    choose(page, "Corvo", 2)
    assert page.inner_text(".verdict") == "Empty: nothing found"
    assert page.inner_text("aside .faint").startswith("The closest passage is in corvo.md, line 5")
    assert page.inner_html(".text .own") == "We are old."
    choose(page, "Bolt", 2)
    assert page.inner_text("mark") == HOSTILE
    assert (page.title(), page.locator("img").count()) == ("Ask mine", 0)


@at_both_widths
def test_doubtful_cells_are_stepped_through_and_checked_by_keyboard(serve, opened):
    page = opened(serve())
    add(page, "lead time")
    add(page, "motto", "number")
    settled(page).get_by_role("grid").focus()
    heading, seen = page.locator("aside h2"), []
    for key in ("n", "n", "n", "Shift+N"):
        page.keyboard.press(key)
        seen.append(heading.inner_text())
    assert seen == ["Dunn · motto", "Corvo · lead time"] * 2
    page.keyboard.press("n")
    assert page.inner_text(".verdict").startswith("Empty: found but doubtful: it is not a number")
    page.keyboard.press("a")
    expect(page.locator("#chosen.confirmed")).to_have_text("soon")
    page.keyboard.press("u")
    expect(page.locator("#chosen.doubtful")).to_have_text("not found")
    for key in "cnc":
        page.keyboard.press(key)
    expect(page.locator("td.confirmed")).to_have_text(["not found", "5 days"])
    expect(page.get_by_role("button", name="Next doubtful")).to_be_hidden()
    page.keyboard.press("ArrowLeft")
    expect(heading).to_have_text("Corvo")
    expect(page.get_by_role("grid")).to_be_focused()


@at_both_widths
def test_no_later_run_overwrites_a_check_and_a_question_counts_with_it(serve, opened, documents):
    page = opened(serve())
    add(page, "Lead time")
    correct(settled(page), "Dunn", 1, "3 days")
    correct(page, "Bolt", 1, "")
    choose(page, "Acme", 1)
    press(page, "Confirm")
    press(page, "Close")
    (documents / "Acme.txt").write_text("Lead time: 1 day")
    (documents / "corvo.md").write_text("# Corvo\n\nAllow <6 days>.")
    page.reload()
    choose(page, "Corvo", 1)
    expect(page.locator(".document .notice")).to_contain_text("The document has changed")
    press(page, "Close")
    press(page, "The documents have changed: read all again")
    wanted = {"Acme": "2 weeks", "Bolt": "not found", "Corvo": "6 days", "Dunn": "3 days"}
    assert dict(rows_of(settled(page))) == wanted | {"Eko": "7 days"}
    expect(ask(page, "How many are quick?")).to_contain_text("Answered in")
    assert dict(rows_of(page)) == {"Corvo": "6 days", "Dunn": "3 days", "Eko": "7 days"}
    expect(page.locator("td.corrected")).to_have_text("3 days")
    assert page.locator(".said p").nth(2).inner_text() == "3"
    correct(page, "Eko", 1, "40 days")
    expect(page.locator(".said")).to_contain_text("You have changed cells since")
    press(page, "Ask again")
    expect(page.locator(".said p").nth(2)).to_have_text("2")


def test_a_check_stays_with_its_row_when_the_rows_get_other_names(serve, opened, documents):
    records = ["Nut,2021,1 kg", "Nut,2022,2 kg", "mA,2021,3 kg", "MA,2021,4 kg", "Pin,2021,9 kg"]
    (documents / "p.csv").write_text("\n".join(["Part,Year,Mass", *records]))
    (documents / "ACME.md").write_text("Mass: 5 kg")
    page = opened(serve())
    add(page, "mass")
    correct(settled(page), "row 2", 1, "22 kg")
    correct(page, "3 kg", 1, "33 kg")
    correct(page, "Bolt", 1, "6 kg")
    correct(page, "Dunn", 1, "7 kg")
    (documents / "p.csv").write_text("\n".join(["Part,Year,Mass", "Nut,2020,0 kg", *records]))
    (documents / "Bolt.md").write_text("Mass: 8 kg")
    (documents / "Dunn.txt").unlink()
    run_again(page, "mass", "number")
    expect(page.get_by_role("status")).to_contain_text("rows have changed. Reload the page.")
    page.reload()
    press(page, "The documents have changed: read all again")
    assert {row: value for row, value in rows_of(settled(page)) if value != "not found"} == {
        **{f"Nut (p.csv, row {at + 1})": f"{kg} kg" for at, kg in enumerate([0, 1, 22])},
        **{"mA": "33 kg", "MA": "4 kg", "Pin": "9 kg", "ACME": "5 kg"},
        **{"Bolt.txt": "6 kg", "Bolt.md": "8 kg"},
    }
    assert page.locator("details li").last.text_content() == "Dunn, mass: 7 kg"


def test_saving_confirms_what_was_seen_and_another_window_sees_it(serve, opened, tmp_path):
    url = serve()
    add(page := opened(url), "lead time")
    other, prose.held = settled(page) and settled(opened(url)), {"Corvo"}
    run_again(page, "lead time", "date")
    notes = sheets_of(downloaded(page, "workbook", tmp_path))["Notes"]
    assert notes[1] == ["The last run did not get to every cell of: lead time."]
    choose(page, "Corvo", 1)
    page.keyboard.press("Enter")
    prose.held.clear()
    assert dict(rows_of(settled(page)))["Corvo"] == "not found"
    page.keyboard.press("Enter")
    for window in (page, other):
        expect(window.locator("td.confirmed")).to_have_text("5 days")


def test_a_browser_that_can_keep_nothing_says_so_and_still_works(serve, opened):
    page = opened(serve())
    page.add_init_script("indexedDB.open = () => { throw new DOMException('', 'SecurityError') }")
    page.reload()
    expect(page.get_by_text("This browser cannot keep your tables")).to_be_visible()
    add(page, "city")
    correct(settled(page), "Acme", 1, "Linz")
    press(page, "Documents")
    assert dict(rows_of(page))["Acme"] == "Linz"


@at_both_widths
def test_the_checked_cells_are_the_sheet_that_adapt_reads(serve, opened, documents, tmp_path):
    for number in range(10):
        (documents / f"Site {number}.txt").write_text("City: Rome\nFee: 4")
    page = opened(serve())
    add(page, "city")
    add(page, "fee", "number")
    choose(settled(page), "Site 0", 1)
    for number in range(10):
        for key in ["c", *["ArrowRight", "c", "ArrowLeft"] * (number > 0), "ArrowDown"]:
            page.keyboard.press(key)
    correct(page, "Site 1", 1, "Lyon")
    correct(page, "Site 2", 2, "")
    press(page, "Teach the reader")
    expect(page.locator("aside")).to_contain_text("You have checked a value in 10 rows.")
    check_usable(page)
    sheet = downloaded(page, "examples.xlsx", tmp_path)
    command = shlex.split(page.inner_text(".command").splitlines()[0])
    assert command[:6] == ["parl", "adapt", "--corpus", str(documents), "--examples", sheet.name]
    examples = read_examples(sheet, Choice(), Collection(documents), documents, seed=0)
    assert examples.columns == {
        "city": {f"Site {number}": "Rome" for number in range(10)} | {"Site 1": "Lyon"},
        "fee (number)": {f"Site {number}": "4" for number in range(1, 10)} | {"Site 2": ""},
    }


@at_both_widths
def test_a_table_outlives_a_reload_in_mid_run_and_is_a_workbook(serve, opened, tmp_path):
    page, prose.held = opened(serve()), {"Eko"}
    add(page, "lead time")
    add(page, "code")
    expect(page.get_by_role("status")).to_have_text("Reading: 4 of 10 cells done.")
    correct(page, "Bolt", 1, HOSTILE)
    page.reload()
    expect(page.get_by_role("status")).to_have_text("Reading: 4 of 10 cells done.")
    prose.held.clear()
    book = sheets_of(downloaded(settled(page), "workbook", tmp_path))
    assert [row[:3] for row in book["Answer"]] == [["name", "lead time", "code"], *rows_of(page)]
    rows = {row[0]: row[1:] for row in book["Answer"]}
    assert rows["Acme"] == ["2 weeks", "00731", "Acme.txt, line 1", "Acme.txt, line 2"]
    assert rows["Bolt"][::2] == [HOSTILE, "corrected"]
    eko = next(row for row in book["Sources"] if row[:2] == ["Eko", "lead time"])
    assert (eko[4:6], eko[7]) == (["Eko.pdf", 2], "Orders are shipped in <7 days> from our works.")


@at_both_widths
def test_no_other_key_or_browser_is_shown_a_table(serve, opened, browser):
    url = serve(Callers([Caller("ann-key", variable="ANN"), Caller("bo-key", variable="BO")]))

    def entered(page, key):
        page.get_by_label("Key").fill(key)
        page.keyboard.press("Enter")
        return page

    page = opened(url)
    assert "mine" not in page.content()
    for wrong in ("wrong", "ключ"):
        expect(entered(page, wrong).get_by_role("alert")).to_contain_text("Ask whoever runs")
    check_usable(page)
    add(entered(page, "ann-key"), "city")
    correct(settled(page), "Acme", 1, "Linz")
    expect(ask(page, "Ann's question")).to_contain_text("Answered in")
    page.reload()
    add(entered(page, "bo-key"), "city")
    assert dict(rows_of(settled(page)))["Acme"] == "Graz"
    assert page.locator("nav button").all_inner_texts() == ["Documents"]
    with visiting(browser, WIDTHS[0]) as elsewhere:
        assert {*map(len, rows_of(settled(entered(elsewhere(url), "ann-key"))))} == {1}
    page.reload()
    assert dict(rows_of(settled(entered(page, "ann-key"))))["Acme"] == "Linz"
    kept = json.dumps(page.context.storage_state(indexed_db=True))
    assert ("Linz" in kept, "-key" in kept + page.url) == (True, False)


def test_cancel_works_on_a_hung_server_and_a_stopped_one_loses_nothing(serve, opened):
    page = opened(serve())
    add(page, "city")
    before = rows_of(settled(page))
    page.clock.install()
    page.route("**/page/*", lambda route: None)
    run_again(page, "city", "name")
    page.clock.run_for(21_000)
    expect(page.get_by_role("status")).to_contain_text("The server has stopped answering")
    press(page, "Cancel")
    expect(page.get_by_role("status")).to_have_text("Cancelled.")
    page.route("**/page/*", lambda route: route.abort())
    press(page, "Read the remaining 5 cells")
    expect(page.get_by_role("status")).to_contain_text("Check that parl serve is running")
    assert rows_of(page) == before


def test_a_budget_stop_says_that_no_filter_was_applied(serve, opened):
    page, prose.held = opened(serve(**{"budget.seconds": 1.0})), {"Corvo"}
    expect(ask(page, "How many are quick?")).to_contain_text("A budget stopped the swarm")
    assert "The plan, which was not carried out" in page.inner_text(".said")
    assert dict(rows_of(page)) == dict(zip(NAMES, LEAD_TIMES, strict=True)) | {"Corvo": ""}
    press(page, "Read the remaining 1 cell")
    expect(page.get_by_role("status")).to_contain_text("stopped the reading of lead time")


def test_a_long_grid_and_a_long_document_are_whole_though_little_is_drawn(serve, opened, documents):
    rows = (f"Part {number},{number} kg,red" for number in range(200))
    (documents / "parts.csv").write_text("\n".join(["Part,Mass,Colour", *rows]))
    page = opened(serve())
    add(page, "mass")
    settled(page).get_by_role("grid").focus()
    for key in ("ArrowDown", "Control+End", *["ArrowUp"] * 99):
        page.keyboard.press(key)
    expect(page.locator("#chosen")).to_have_text("100 kg")
    expect(page.locator("#chosen")).to_be_in_viewport(ratio=0.9)
    assert len(rows_of(page)) < 40
    expect(page.locator("mark")).to_be_in_viewport()
    for side in ("earlier", "later"):
        for _ in range(2):
            count = page.locator(".text p").count()
            press(page, f"Show {side} text")
            expect(page.locator(".text p")).not_to_have_count(count)
    assert re.findall(r"(\d+) kg", page.inner_text(".text")) == [*map(str, range(200))]


def test_the_orchestrator_words_only_the_columns_that_it_was_adapted_to(serve):
    url = serve(**{"delegation.adapted_columns": ["Lead time"]})

    def read(heading):
        body = {"key": "name", "heading": heading, "rows": ["Dunn", "Acme"]}
        events = httpx2.post(f"{url}/page/column", json=body, timeout=30).text
        return [cell["value"] for cell in json.loads(events.split("data: ")[-1])["cells"]]

    assert (read("city"), prose.plans) == (["not found", "Graz"], 0)
    assert (read("lead time (number)"), prose.plans) == (["100 days", "2 weeks"], 1)


def test_no_file_outside_the_corpus_is_served(serve, documents, tmp_path):
    url = serve()
    (tmp_path / "secret.pdf").write_bytes((documents / "Eko.pdf").read_bytes())
    (documents / "link.pdf").symlink_to(tmp_path / "secret.pdf")
    (documents / ".hidden.pdf").write_bytes((documents / "Eko.pdf").read_bytes())
    overview = httpx2.post(f"{url}/page/documents").text
    assert "link.pdf is a link that leads out of the corpus" in overview
    assert str(tmp_path) not in overview

    def status(route, document, page=1):
        source = {"document": document, "page": None, "heading": "", "passage": ""}
        body = {"source": source, "page": page}
        return httpx2.post(f"{url}/page/{route}", json=body, timeout=30).status_code

    outside = "../secret.pdf", str(tmp_path / "secret.pdf"), "link.pdf", ".hidden.pdf"
    for route in ("passages", "picture"):
        assert [status(route, name) for name in ("Eko.pdf", *outside)] == [200] + [404] * 4
    assert [status("picture", "Eko.pdf", 3), status("picture", "Acme.txt")] == [502, 404]
