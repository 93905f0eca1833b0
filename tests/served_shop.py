"""A server on loopback whose tool knows its tenant. Its models are at a scripted endpoint."""

import asyncio
import threading
import time
from contextlib import contextmanager

import openai
from paid_api import model
from servers import serving

import parl
from parl.serving.callers import Caller, Callers
from parl.serving.manifest import Manifest, ToolDescription
from parl.serving.server import listen, new_server
from parl.swarm.tools import Tool

running = set()


async def price_of(part: str, tenant: str) -> str:
    """What a part costs."""
    running.add(part)
    try:
        if part == "Down0":
            raise parl.Outage("at a secret address")
        if part.startswith("Last"):  # ends just after the server was told to stop
            while len(running) < 3:
                await asyncio.sleep(0.01)
            await asyncio.sleep(0.5)
        await asyncio.sleep(600 if part.startswith("Slow") else hash(part) % 50 / 1000)
        return f"{tenant}:{part}"
    finally:
        running.discard(part)


def export(folder):
    tools = [ToolDescription.of(Tool(price_of).hiding(["tenant"]))]
    Manifest(
        system_prompt="Work.",
        call_format="json",
        tools=tools,
        subagent_tools=tools,
        subagent_model="m",
        settings={"tools.context": ["tenant"]},
    ).write(folder)


@contextmanager
def served(folder, key="", most_questions=128, api="chat", callers=None, model=model, **options):
    export(folder)
    with serving(model) as chat:
        options = {"endpoint": chat.url, "subagent_endpoint": chat.url} | options
        swarm = parl.Swarm.load(folder, tools=[price_of], api=api, **options)
        callers = callers or Callers([Caller(key, may_set=["tenant"])])
        with serving_swarm(swarm, callers, most_questions) as address:
            yield f"{address}/v1"


@contextmanager
def serving_swarm(swarm, callers=None, most_questions=128):
    with listen("127.0.0.1", 0) as listener:
        server = new_server(swarm, "mine", callers or Callers(), most_questions)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def asking(question, tenant="t", **more):
    messages = [{"role": "user", "content": question}]
    return {"model": "mine", "messages": messages, "metadata": {"tenant": tenant}} | more


def client(url, key="none", kind=openai.OpenAI):
    return kind(base_url=url, api_key=key, max_retries=0)


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
