"""Using the pages in a real browser."""

import csv
from contextlib import contextmanager

import openpyxl
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

expect.set_options(timeout=30_000)

WIDTHS = [360, 1280]
HOSTILE = "=1+<img src=x onerror=\"document.title='ran'\">"
_SMALL_TARGETS = """() =>
  [...document.querySelectorAll("button, select, input, summary, .sheet td")]
  .filter((it) => it.offsetWidth && Math.min(it.offsetWidth, it.offsetHeight) < 44)
  .map((it) => it.outerHTML.slice(0, 80))"""


def check_usable(page):
    """By axe's rules, which are WCAG's and more. It fits its window, and on a phone a finger."""
    found = Axe().run(page).response["violations"]
    assert not found, [(it["id"], it["nodes"][0]["html"]) for it in found]
    width = page.viewport_size["width"]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert width > 720 or not (small := page.evaluate(_SMALL_TARGETS)), small


@contextmanager
def visiting(browser, width):
    """One user's browser. No page may raise an error, or call any server but its own."""
    context, mishaps = browser.new_context(viewport={"width": width, "height": 800}), []

    def open_page(url):
        page = context.new_page()
        page.on("pageerror", lambda error: mishaps.append(error))
        page.on("request", lambda it: url in it.url or mishaps.append(it.url))
        page.goto(url)
        return page

    yield open_page
    context.close()
    assert not mishaps


def ask(page, question):
    page.get_by_label("Question").fill(question)
    page.keyboard.press("Enter")
    return page.get_by_role("status")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def rows_of(page):
    """As the grid shows them, once it has drawn what it was last told."""
    return page.evaluate("""async () => {
      await new Promise((done) => setTimeout(done, 40));
      return [...document.querySelectorAll(".sheet tbody tr")]
        .map((row) => [...row.cells].map((cell) => cell.firstChild?.textContent ?? ""));
    }""")


def downloaded(page, name, folder):
    with page.expect_download() as download:
        page.get_by_role("button", name=f"Download {name}").click()
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def sheets_of(path):
    return {sheet.title: [*map(list, sheet.values)] for sheet in openpyxl.load_workbook(path)}
