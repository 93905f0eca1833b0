"""What a program's requests lose on their way to a model that answers at once.

python benchmarks/gateway.py [--rollouts 64] [--workers 16] [--json]

Under load, every rollout's lead starts all its workers through OpenAI's client, and each reply must
come back to the request that it answers. The delay is a whole round trip over a plain connection,
one request at a time, in a conversation that grows.
"""

import argparse
import asyncio
import json
import time
from http.client import HTTPConnection
from statistics import median, quantiles
from typing import Any
from urllib.parse import urlsplit

from openai import AsyncOpenAI
from report import show

import parl
from parl.episode import Call, Transcript, Turn
from parl.program.loop import driven_by
from parl.swarm.budget import Budget
from parl.swarm.event_loop import gather, run_to_end
from parl.swarm.loop import AgentLoop
from parl.swarm.role import Role

TOOLS: Any = [{"type": "function", "function": {"name": "ask"}}]


class Instant:
    """With tools, it asks for each word of its prompt. Without, it says the prompt in capitals."""

    async def next_turn(self, transcript: Transcript, tools: Any, sampling: Any) -> Turn:
        if not tools:
            return Turn(transcript.prompt.upper())
        if transcript.turns:
            return Turn(" ".join(call.result or "" for call in transcript.calls))
        return Turn("", [Call("ask", {"job": word}) for word in transcript.prompt.split()])


async def fans_out(task: parl.Task, rollout: parl.Rollout) -> str:
    async with AsyncOpenAI(
        base_url=rollout.url("lead"), api_key=rollout.key, max_retries=0
    ) as lead:
        workers = lead.with_options(base_url=rollout.url("worker"))

        async def say(api: AsyncOpenAI, text: str, *later: Any, **options: Any) -> Any:
            messages = [{"role": "user", "content": text}, *later]
            reply = await api.chat.completions.create(model="m", messages=messages, **options)
            return reply.choices[0].message

        async def result(call: Any) -> dict[str, str]:
            reply = await say(workers, json.loads(call.function.arguments)["job"])
            return {"role": "tool", "tool_call_id": call.id, "content": reply.content}

        plan = await say(lead, task.question, tools=TOOLS)
        results = await asyncio.gather(*map(result, plan.tool_calls))
        return (await say(lead, task.question, plan, *results, tools=TOOLS)).content


def chats(task: parl.Task, rollout: parl.Rollout) -> list[float]:
    url, messages, seconds = urlsplit(rollout.url("lead")), [], []
    line, headers = HTTPConnection(url.netloc), {"Authorization": f"Bearer {rollout.key}"}
    for _ in range(10):
        messages.append({"role": "user", "content": task.question})
        body, began = json.dumps({"messages": messages}), time.perf_counter()
        line.request("POST", f"{url.path}/chat/completions", body.encode(), headers)
        reply = line.getresponse().read()
        seconds.append(time.perf_counter() - began)
        messages.append(json.loads(reply)["choices"][0]["message"])
    line.close()
    return seconds


def run(program: Any, questions: list[str]) -> list[Transcript]:
    team = AgentLoop(Role(Instant()), Role(Instant()), Budget().lifted())
    loop = driven_by(lambda: program, ["lead"], team)
    tasks = (parl.Task("", question, None) for question in questions)
    return run_to_end(gather(loop.run_program(task, 0, None, None) for task in tasks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rollouts", type=int, default=64)
    parser.add_argument("--workers", type=int, default=16)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    trips = [1000 * s for _ in range(30) for s in json.loads(run(chats, ["word " * 200])[0].answer)]
    jobs = [[f"r{n}w{m}." for m in range(options.workers)] for n in range(options.rollouts)]
    began = time.perf_counter()
    tops = run(fans_out, list(map(" ".join, jobs)))
    in_place = (
        call.subagent.prompt == job and call.result == job.upper()
        for top, own in zip(tops, jobs, strict=True)
        for call, job in zip(top.calls, own, strict=False)
        if call.subagent
    )
    figures = {
        "seconds under load": time.perf_counter() - began,
        "requests sent": options.rollouts * (options.workers + 2),
        "requests recorded": sum(top.total_steps for top in tops),
        "workers in their place": sum(in_place),
        "rollouts of three critical steps": sum(top.critical_steps == 3 for top in tops),
        "milliseconds of a round trip": {
            "median": median(trips),
            "p95": quantiles(trips, n=20)[-1],
        },
    }
    show(figures, options.json)


if __name__ == "__main__":
    main()
