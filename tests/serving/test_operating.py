"""`parl serve` as its operator and an assistant see it."""

import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import httpx2
import openai
import pytest
from mcp import Client, StdioServerParameters
from office_files import write_pdf
from prometheus_client.parser import text_string_to_metric_families
from reading_model import reading_model
from servers import serving

from parl.corpus.tools import Corpus
from parl.serving.manifest import Manifest, ToolDescription

QUESTION = "Make a table of the city for each supplier: Acme, Zed, Down."
ROWS = [["Acme", "Graz"], ["Zed", "Graz"], ["Down", "(missing)"]]


def model(route, body):
    prompt = body["messages"][1]["content"]
    time.sleep(0.7 if prompt == "Acme lead time" else 0)
    return (400, "no", {}) if prompt.startswith("Down") else reading_model(route, body)


@pytest.fixture(scope="module")
def arguments(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    write_pdf(corpus := folder / "Acme.pdf")
    tools = list(map(ToolDescription.of, Corpus(corpus, 1, 400, 2000).tools))
    settings = {"delegation.tools": ["assign_each"], "tools.search": "passages"}
    described = {"tools": tools, "subagent_tools": tools, "subagent_model": "m"}
    Manifest(system_prompt="Work.", call_format="json", settings=settings, **described).write(
        folder
    )
    with serving(model) as chat:
        places = [f"--endpoint={chat.url}", f"--subagent-endpoint={chat.url}", "--api=chat"]
        yield ["-m", "parl", "serve", str(folder), f"--corpus={corpus}", *places]


@pytest.fixture
def server(arguments, tmp_path):
    command = [sys.executable, *arguments, "--port=0", f"--traces={tmp_path / 'traces'}"]
    with (
        (log := tmp_path / "log").open("w") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True) as process,
    ):
        try:
            url = process.stdout.readline().split()[-1]
            create = openai.OpenAI(base_url=url, api_key="none").chat.completions.create

            def ask(question=QUESTION, **more):
                return create(model="m", messages=[{"role": "user", "content": question}], **more)

            yield SimpleNamespace(root=url.removesuffix("/v1"), ask=ask, log=log)
        finally:
            process.terminate()


def test_replies_the_log_the_metrics_and_the_traces_tell_the_same(server, parl):
    reply = server.ask()
    assert reply.choices[0].message.content.endswith("Missing: Down\nUnsupported: Zed (city)")
    assert reply.swarm["table"] == {"columns": ["name", "city"], "rows": ROWS}
    assert reply.swarm["cells"][0]["source"]["page"] == reply.swarm["failed_subagents"] == 1
    as_json = server.ask(response_format={"type": "json_object"}, store=False)
    assert json.loads(as_json.choices[0].message.content)["table"]["rows"] == ROWS
    chunks = list(server.ask(QUESTION.replace("city", "lead time"), stream=True))
    progress = [chunk.progress for chunk in chunks if hasattr(chunk, "progress")]
    assert {"steps": 4, "subagents": 3, "finished_subagents": 2} in progress
    assert chunks[-1].swarm["table"]["rows"][0] == ["Acme", "12 days"]
    httpx2.get(f"{server.root}/secret-path")

    families = text_string_to_metric_families(httpx2.get(f"{server.root}/metrics").text)
    figures = {(it.name, *it.labels.values()): it.value for own in families for it in own.samples}
    assert figures["parl_requests_total", "/v1/chat/completions", "200"] == 3
    assert figures["parl_requests_total", "other", "404"] == 1
    assert figures["parl_subagents_total", "outage"] == figures["parl_question_seconds_count",] == 3
    assert figures["parl_cells_total", "other_subject"] == 3
    log = server.log.read_text()
    assert log.count("route=/v1/chat/completions status=200") == 3
    assert f"question id={reply.id} outcome=answered" in log
    assert not any(text in log for text in ("Acme", "Graz", "secret-path"))
    assert len(list(Path("traces").glob("*.jsonl"))) == 2
    assert parl("report", "traces")[0] == 0
    assert QUESTION in Path("traces/report.html").read_text()


async def asked_as_a_tool(place):
    async with Client(place) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["ask"]
        refused = await client.call_tool("ask", {"question": " "})
        assert refused.is_error
        assert "the question is empty" in refused.content[0].text
        return (await client.call_tool("ask", {"question": QUESTION})).structured_content


def test_an_assistant_asks_over_http_where_a_web_page_may_not(server):
    assert asyncio.run(asked_as_a_tool(f"{server.root}/mcp"))["table"]["rows"] == ROWS
    page = {"origin": "https://elsewhere.example"}
    assert httpx2.post(f"{server.root}/mcp", json={}, headers=page).status_code == 403
    assert httpx2.get(f"{server.root}/metrics", headers=page).status_code == 403


def test_an_assistant_starts_the_swarm_itself(arguments):
    command = StdioServerParameters(
        command=sys.executable, args=[*arguments, "--stdio"], env=dict(os.environ)
    )
    assert asyncio.run(asked_as_a_tool(command))["cells"][1]["support"] == "other_subject"
