"""The server's page in a real browser: on a real run, and on a scripted endpoint."""

import asyncio
import csv
import json
import threading
from contextlib import ExitStack, contextmanager

import httpx2
import pytest
from playwright.sync_api import expect
from servers import completion, serving

import parl
from parl.serving.callers import Caller, Callers
from parl.serving.manifest import Manifest, ToolDescription
from parl.serving.server import listen, new_server
from parl.swarm.tools import Tool

HOSTILE = "=1+<img src=x onerror=\"document.title='ran'\">"
running = set()


async def price_of(part: str, tenant: str) -> str:
    """What a part costs."""
    running.add(part)
    try:
        if part == "Down":
            raise parl.Outage("at a secret address")
        await asyncio.sleep(600 if part == "Slow" else 0)
        return HOSTILE if part == "Odd" else f"{tenant}{len(part)}"
    finally:
        running.discard(part)


def model(route, body):
    prompt = body["messages"][1]["content"]
    results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
    if "assign_each" not in json.dumps(body.get("tools")):
        return (
            completion(results[0]) if results else completion(None, ("price_of", {"part": prompt}))
        )
    each = {"agent": "w", "prompt": "{item}", "items": prompt.split()}
    return completion("part | price\n{{1}}") if results else completion(None, ("assign_each", each))


@contextmanager
def served(swarm, key="", most_questions=8):
    with listen("127.0.0.1", 0) as listener:
        server = new_server(
            swarm, "mine", Callers([Caller(key, may_set=swarm.context_names)]), most_questions
        )
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def shop(tmp_path):
    tools = [ToolDescription.of(Tool(price_of).hiding(["tenant"]))]
    own = {"tools.context": ["tenant"], "delegation.tools": ["assign_each"]}
    prompt, same = "A secret prompt.", {"tools": tools, "subagent_tools": tools, "settings": own}
    Manifest(system_prompt=prompt, call_format="json", subagent_model="m", **same).write(tmp_path)
    with ExitStack() as stack:
        url = stack.enter_context(serving(model)).url

        def serve(settings=None, **options):
            places = {"endpoint": url, "subagent_endpoint": url, "settings": settings}
            swarm = parl.Swarm.load(tmp_path, tools=[price_of], api="chat", **places)
            return stack.enter_context(served(swarm, **options))

        yield serve


@pytest.fixture
def opened(browser):
    """No page may raise an error, or call any server but its own."""
    context, mishaps = browser.new_context(viewport={"width": 390, "height": 800}), []

    def open_page(url):
        page = context.new_page()
        page.on("pageerror", lambda error: mishaps.append(error))
        page.on("request", lambda it: url in it.url or mishaps.append(it.url))
        page.goto(url)
        return page

    yield open_page
    context.close()
    assert not mishaps


def ask(page, question, tenant="t"):
    if tenant:
        page.get_by_label("tenant").fill(tenant)
    page.get_by_label("Question").fill(question)
    page.keyboard.press("Enter")
    return page.get_by_role("status")


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_a_real_swarm_answers_and_a_cell_shows_its_source(opened, demo_run):
    with served(parl.Swarm.load(demo_run)) as url:
        page = opened(url)
        status = ask(page, "Give me the country of Lyon and Graz.", tenant="")
        expect(status).to_contain_text("Answered in", timeout=60_000)
        page.get_by_role("button", name="Austria").click()
        assert "Graz" in page.inner_text(".evidence .message")
        assert page.inner_text(".evidence mark") == "Austria"
        assert [row[:2] for row in downloaded(page)] == [
            ["city", "country"],
            ["Lyon", "France"],
            ["Graz", "Austria"],
        ]


def test_a_count_shows_its_cells_with_their_spans_and_why_one_is_empty(opened, tmp_path):
    (documents := tmp_path / "documents").mkdir()
    (documents / "Acme.txt").write_text("Lead time 🚚 in 12 days: 12 days")
    (documents / "Bolt.txt").write_text("Lead time 🚚 in 12 days: soon")
    own = {"delegation.tools": ["fill_table", "decline"], "tools.corpus_for": "tables"}
    own |= {"worker.lookup.kind": "lookup"}
    none = {"tools": [], "subagent_tools": []}
    Manifest(system_prompt="", call_format="json", settings=own, **none).write(tmp_path)
    column = {"name": "lead time 🚚 in 12 days", "type": "number"}
    plan = "fill_table", {"rows": "all", "columns": [column], "answer": "count"}
    with serving(lambda route, body: completion(None, plan)) as planner:
        swarm = parl.Swarm.load(tmp_path, endpoint=planner.url, api="chat", corpus=documents)
        with served(swarm) as url:
            page = opened(url)
            expect(ask(page, "How many, as a number?", tenant="")).to_contain_text("Answered in")
    assert page.locator(".said").all_inner_texts() == ["2"]
    page.get_by_role("button", name="12 days", exact=True).click()
    assert page.inner_html(".evidence pre") == "Lead time 🚚 in 12 days: <mark>12 days</mark>"
    assert "number 12 days · confidence 0.99 · worker lookup" in page.inner_text(".evidence")
    page.get_by_role("button", name="not found").click()
    assert page.inner_text(".evidence mark") == "soon"
    assert "found but doubtful: it is not a number" in page.inner_text(".evidence")
    assert page.inner_text('.lane[aria-pressed="true"] .name') == "Bolt"


def test_the_table_fills_in_a_second_caller_is_told_to_wait_and_cancelling_ends_it(shop, opened):
    url = shop(most_questions=1)
    page, other = opened(url), opened(url)
    status = ask(page, "Bolt Slow")
    expect(status).to_have_text("Working: 1 of 2 sub-agents done.")
    assert page.locator(".answer tr").all_inner_texts() == ["Bolt\tt4", "Slow\t…"]
    expect(page.locator(".lane", has_text="Slow").locator(".running")).to_be_visible()
    expect(ask(other, "Nut")).to_contain_text("The server is busy")
    page.get_by_role("button", name="Cancel").click()
    expect(status).to_have_text("Cancelled.")
    while running:
        page.wait_for_timeout(20)
    page.wait_for_timeout(100)
    expect(ask(other, "Nut")).to_contain_text("Answered in")


def test_a_budget_and_an_outage_are_said_plainly(shop, opened):
    page = opened(shop({"budget.seconds": 1.5}))
    status = ask(page, "Bolt Slow")
    expect(status).to_contain_text("A budget stopped the swarm (out of time)")
    assert "Missing: Slow" in status.inner_text()
    assert page.locator(".answer tr").all_inner_texts() == ["Bolt\tt4"]
    expect(ask(page, "Down")).to_have_text("There is no answer: a model or a tool failed.")


def test_text_stays_text_in_the_page_and_in_the_download(shop, opened):
    page = opened(shop())
    expect(ask(page, "Odd <b>" + "x" * 300)).to_contain_text("Answered in")
    page.locator(".cell").first.click()
    assert page.inner_text(".evidence mark") == HOSTILE
    assert page.inner_text('.lane[aria-pressed="true"] .name') == "Odd"
    assert (page.title(), page.locator("img, b").count()) == ("Ask the swarm", 0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert downloaded(page)[1][:2] == ["Odd", f"'{HOSTILE}"]


def test_the_page_asks_for_the_key_and_keeps_it_nowhere(shop, opened):
    page = opened(shop(key="right"))
    assert "mine" not in page.content()
    page.get_by_label("Key").fill("wrong")
    expect(ask(page, "Nut", tenant="")).to_have_text("The key is missing or wrong.")
    page.get_by_label("Key").fill("right")
    expect(ask(page, "Nut", tenant="")).to_contain_text("needs more than a question")
    expect(ask(page, "Nut")).to_contain_text("Answered in")
    assert page.evaluate("[localStorage.length, sessionStorage.length, document.cookie]") == [
        0,
        0,
        "",
    ]
    assert "right" not in page.url


def test_other_sites_are_refused_and_a_caller_sees_no_prompt_or_cause(shop):
    url = shop()
    body = {"question": "Nut Down", "context": {"tenant": "t"}}
    renamed = {"Host": "page.test", "Origin": "http://page.test"}
    for headers in ({"Origin": "http://page.test"}, {"Origin": "http://127.0.0.1:1"}, renamed):
        assert httpx2.post(f"{url}/ask", json=body, headers=headers).status_code == 403
    assert httpx2.get(url, headers={"Host": "page.test"}).status_code == 403
    assert httpx2.get(f"{url}/v1/models", headers={"Origin": url}).status_code == 403
    assert httpx2.get(url).headers["content-security-policy"] == "frame-ancestors 'none'"
    assert httpx2.post(f"{url}/ask", json={"q": 1}).status_code == 400
    events = httpx2.post(f"{url}/ask", json=body, headers={"Origin": url}).text
    assert ("t3" in events, "secret" in events) == (True, False)
