"""A tool that calls an API on loopback, and a swarm whose tasks need it."""

import json
import urllib.request
from functools import partial
from itertools import count

from servers import delegating_model

import parl

model = delegating_model("price_of", "part")


def price_of(part: str, url: str) -> str:
    """What a part costs."""
    request = urllib.request.Request(url, json.dumps({"part": part}).encode())
    with urllib.request.urlopen(request) as response:
        return str(json.load(response))


def shop(route, body):
    number = body["part"][1:]
    return int(number) if number.isdigit() else (404, "no such part", {})


def wide_tasks(tasks, width):
    numbers = count(1)
    lists = [[next(numbers) for _ in range(width)] for _ in range(tasks)]
    return [
        {"question": "price " + " ".join(f"A{n}" for n in own), "answer": " ".join(map(str, own))}
        for own in lists
    ]


def experiment(out, chat, api, tasks, settings=(), **more):
    settings = {"model.endpoint": chat.url, "endpoints.retries": 0} | dict(settings)
    tools = [partial(price_of, url=api.url)] if api else more.pop("tools")
    return parl.Experiment(out, model="m", test_tasks=tasks, tools=tools, settings=settings, **more)


def busiest(server, seconds):
    """The most requests that arrived within any window of that length."""
    times = sorted(time for time, _, _ in server.seen)
    return max(sum(0 <= later - time < seconds for later in times) for time in times)
