"""The server's page for a swarm of sub-agents, in a real browser."""

import asyncio
import json
from contextlib import ExitStack

import httpx2
import pytest
from pages import (
    HOSTILE,
    WIDTHS,
    ask,
    check_usable,
    csv_rows,
    downloaded,
    press,
    rows_of,
    sheets_of,
    visiting,
)
from playwright.sync_api import expect
from served_shop import serving_swarm, until
from servers import completion, serving

import parl
from parl.serving.callers import Caller, Callers
from parl.serving.manifest import Manifest, ToolDescription
from parl.swarm.tools import Tool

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


@pytest.fixture
def shop(tmp_path):
    tools = [ToolDescription.of(Tool(price_of).hiding(["tenant"]))]
    own = {"tools.context": ["tenant"], "delegation.tools": ["assign_each"]}
    prompt, same = "A secret prompt.", {"tools": tools, "subagent_tools": tools, "settings": own}
    Manifest(system_prompt=prompt, call_format="json", subagent_model="m", **same).write(tmp_path)
    with ExitStack() as stack:
        url = stack.enter_context(serving(model)).url

        def serve(settings=None, key="", most_questions=8):
            places = {"endpoint": url, "subagent_endpoint": url, "settings": settings}
            swarm = parl.Swarm.load(tmp_path, tools=[price_of], api="chat", **places)
            callers = Callers([Caller(key, may_set=["tenant"])])
            return stack.enter_context(serving_swarm(swarm, callers, most_questions))

        yield serve


@pytest.fixture
def opened(browser, request):
    with visiting(browser, getattr(request, "param", WIDTHS[0])) as open_page:
        yield open_page


def order(page, parts):
    page.get_by_label("tenant").fill("t")
    return ask(page, parts)


def test_a_real_swarm_answers_and_a_cell_shows_its_source(opened, demo_run, tmp_path):
    with serving_swarm(parl.Swarm.load(demo_run)) as url:
        page = opened(url)
        status = ask(page, "Give me the country of Lyon and Graz.")
        expect(status).to_contain_text("Answered in", timeout=60_000)
        page.get_by_role("gridcell", name="Austria").click()
        assert "Graz" in page.inner_text("aside .faint")
        assert page.inner_text("aside mark") == "Austria"
        press(page, "Close")
        rows = [row[:2] for row in csv_rows(downloaded(page, "CSV", tmp_path))]
        assert rows == [["city", "country"], ["Lyon", "France"], ["Graz", "Austria"]]


@pytest.mark.parametrize("opened", WIDTHS, indirect=True)
def test_the_table_fills_in_a_second_caller_is_told_to_wait_and_cancelling_ends_it(shop, opened):
    url = shop(most_questions=1)
    other, page = opened(url), opened(url)
    status = order(page, "Bolt Slow")
    expect(status).to_have_text("Working: 1 of 2 sub-agents done.")
    assert rows_of(page) == [["Bolt", "t4"], ["Slow", "…"]]
    expect(page.locator(".lane", has_text="Slow").locator(".running")).to_be_visible()
    expect(page.locator(".legend")).to_contain_text("on the critical path")
    check_usable(page)
    expect(order(other, "Nut")).to_contain_text("The server is busy")
    press(page, "Cancel")
    expect(status).to_have_text("Cancelled. This is not a whole answer.")
    expect(page.get_by_role("grid")).to_be_focused()
    until(lambda: not running and "under_way 0.0" in httpx2.get(f"{url}/metrics").text)
    press(other, "Ask again")
    expect(other.get_by_role("status")).to_contain_text("Answered in")
    assert other.locator("nav button").all_inner_texts() == ["Nut"]


def test_a_stopped_answer_is_checked_kept_and_the_same_in_the_download(shop, opened, tmp_path):
    page = opened(shop({"budget.seconds": 1.5}))
    status = order(page, "Bolt Slow")
    notice = (
        "A budget stopped the swarm (out of time), so this is not a whole answer. Missing: Slow."
    )
    expect(status).to_have_text(notice)
    expect(order(page, "Down")).to_contain_text("A model or a tool failed. Try again")
    expect(page.get_by_role("grid")).to_be_hidden()
    page.reload()
    press(page, "Bolt Slow")
    expect(status).to_have_text(notice)
    assert rows_of(page) == [["Bolt", "t4"]]
    book = sheets_of(downloaded(page, "workbook", tmp_path))
    assert book["Answer"] == [["item", "reply", "reply source"], ["Bolt", "t4", "price_of(Bolt)"]]
    assert book["Notes"][1:] == [["Question: Bolt Slow"], [notice]]


def test_text_stays_text_and_rows_of_one_name_stay_apart(shop, opened, tmp_path):
    page = opened(shop())
    expect(order(page, "Odd ODD <b>" + "x" * 300)).to_contain_text("Answered in")
    assert [row[:2] for row in rows_of(page)[:2]] == [["Odd", HOSTILE], ["ODD (2)", "t3"]]
    assert csv_rows(downloaded(page, "CSV", tmp_path))[1][:2] == ["Odd", f"'{HOSTILE}"]
    page.get_by_role("gridcell").first.click()
    assert page.inner_text("aside mark") == HOSTILE
    assert page.inner_text('.lane[aria-pressed="true"] .name') == "Odd"
    assert (page.title(), page.locator("img, b").count()) == ("Ask mine", 0)
    check_usable(page)


def test_other_sites_are_refused_and_a_caller_sees_no_prompt_or_cause(shop):
    url = shop()
    body = {"question": "Nut Down", "context": {"tenant": "t"}}
    renamed = {"Host": "page.test", "Origin": "http://page.test"}
    for headers in ({"Origin": "http://page.test"}, {"Origin": "http://127.0.0.1:1"}, renamed):
        for route in ("ask", "about", "documents", "passages", "picture"):
            assert httpx2.post(f"{url}/page/{route}", json=body, headers=headers).status_code == 403
    assert httpx2.get(url, headers={"Host": "page.test"}).status_code == 403
    assert httpx2.get(f"{url}/v1/models", headers={"Origin": url}).status_code == 403
    assert httpx2.get(url).headers["content-security-policy"] == "frame-ancestors 'none'"
    assert httpx2.post(f"{url}/page/ask", json={"q": 1}).status_code == 400
    assert httpx2.post(f"{url}/page/documents").status_code == 404
    events = httpx2.post(f"{url}/page/ask", json=body, headers={"Origin": url}).text
    assert ("t3" in events, "secret" in events) == (True, False)
