"""What the episode loop adds when engines and tools do nothing but wait 100 ms.

python benchmarks/swarm_overhead.py [--blocking | --tree] [--json]
"""

import argparse
import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from statistics import median

import psutil
from report import gigabytes, show

from parl.episode import Transcript, Turn
from parl.swarm.budget import Budget
from parl.swarm.call_format import read_calls, write_call
from parl.swarm.delegation import START_TASK, WAIT_FOR
from parl.swarm.engine import Sampling
from parl.swarm.event_loop import run_to_end
from parl.swarm.loop import AgentLoop
from parl.swarm.role import Role
from parl.swarm.tools import Tool

WAIT = 0.1
SUBAGENTS, CALLS, ROUNDS = 300, 4000, 3
FAN_OUTS = 10, 9, 10


async def fetch(page: int) -> str:
    await asyncio.sleep(WAIT)
    return f"page {page}"


def fetch_blocking(page: int) -> str:
    time.sleep(WAIT)
    return f"page {page}"


class WaitingEngine:
    """As the orchestrator it spreads the calls over sub-agents; as one of those it makes them."""

    def __init__(self, subagents: int, calls: int) -> None:
        self._shares = [len(range(agent, calls, subagents)) for agent in range(subagents)]

    async def next_turn(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> Turn:
        await asyncio.sleep(WAIT)
        text, turn = "done", len(transcript.turns)
        if transcript.name == "orchestrator" and not turn:
            text = write_call("create_subagent", name="reader", system_prompt="Read.") + "".join(
                write_call("assign_task", agent="reader", prompt=str(n)) for n in self._shares
            )
        elif transcript.name == "reader" and turn < int(transcript.prompt):
            text = write_call(tools[0].name, page=turn)
        return Turn(text, read_calls(text))


def measure(scale: int, blocking: bool) -> dict[str, float]:
    subagents, calls = SUBAGENTS * scale, CALLS * scale
    role = Role(WaitingEngine(subagents, calls), [Tool(fetch_blocking if blocking else fetch)])
    memory = psutil.Process().memory_info().rss
    cpu, started = time.process_time(), time.perf_counter()
    episode = run_to_end(AgentLoop(role, role, Budget().lifted()).run("Read it all."))
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    memory = gigabytes() * 1e9 - memory
    made = [sum(not call.failed for call in agent.calls) for agent in episode.subagents]
    assert (len(made), sum(made)) == (subagents, calls)
    return {
        "seconds": seconds,
        "over_critical_path": seconds / ((episode.critical_steps + max(made)) * WAIT),
        "cpu_microseconds_per_call": cpu / calls * 1e6,
        "bytes_per_call": memory / calls,
    }


class TreeEngine:
    """Ten sub-agents each have nine, and those ten: 1,000 in all. The last make three calls."""

    async def next_turn(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> Turn:
        await asyncio.sleep(WAIT)
        level, turn, text = transcript.prompt.count("."), len(transcript.turns), "done"
        if level == len(FAN_OUTS) and turn < 3:
            text = write_call("fetch", page=turn)
        elif level < len(FAN_OUTS) and not turn:
            prompts = (f"{transcript.prompt}.{number}" for number in range(FAN_OUTS[level]))
            text = "".join(write_call("start_task", agent="w", prompt=part) for part in prompts)
        elif level < len(FAN_OUTS) and turn == 1:
            text = write_call("wait_for")
        return Turn(text, read_calls(text))


def measure_tree() -> dict[str, float]:
    role, shape = Role(TreeEngine(), [Tool(fetch)]), {"delegation": [START_TASK, WAIT_FOR]}
    swarm = AgentLoop(role, role, Budget().lifted(), depth=len(FAN_OUTS), **shape)
    started = time.perf_counter()
    top = run_to_end(swarm.run("top"))
    seconds = time.perf_counter() - started
    assert [agent.answer for agent in top.descendants] == ["done"] * 1000
    return {"seconds": seconds, "over_critical_path": seconds / ((top.critical_steps + 3) * WAIT)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocking", action="store_true", help="a plain function as the tool")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--tree", action="store_true", help="1,000 sub-agents over three levels")
    arguments = parser.parse_args()
    if arguments.tree:
        trees = [measure_tree() for _ in range(ROUNDS)]
        show({name: median(tree[name] for tree in trees) for name in trees[0]}, arguments.json)
        return
    runs: dict[int, list[dict[str, float]]] = {1: [], 10: []}
    for _ in range(ROUNDS):
        for scale, results in runs.items():
            with ProcessPoolExecutor(1) as fresh_process:
                results.append(fresh_process.submit(measure, scale, arguments.blocking).result())
    small, large = (
        {name: median(run[name] for run in results) for name in results[0]}
        for results in runs.values()
    )
    growth = {n: large[n] / small[n] - 1 for n in ("cpu_microseconds_per_call", "bytes_per_call")}
    show({"300_subagents": small, "3000_subagents": large, "growth": growth}, arguments.json)


if __name__ == "__main__":
    main()
