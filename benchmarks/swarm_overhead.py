"""What the episode loop adds when engines and tools do nothing but wait 100 ms.

python benchmarks/swarm_overhead.py [--blocking] [--json]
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
from parl.swarm.engine import Sampling
from parl.swarm.event_loop import run_to_end
from parl.swarm.loop import AgentLoop
from parl.swarm.role import Role
from parl.swarm.tools import Tool

WAIT = 0.1
SUBAGENTS, CALLS, ROUNDS = 300, 4000, 3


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocking", action="store_true", help="a plain function as the tool")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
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
