"""Episodes of the real loop with one fault planted in each, and the cause that the report names."""

import asyncio
from collections import Counter
from dataclasses import dataclass, replace
from itertools import product
from random import Random

import pytest
from doubles import CREATE, scored, swarm

from parl import Outage, Task
from parl.episode import StopReason
from parl.report.causes import Cause, Diagnosis
from parl.swarm.call_format import write_call
from parl.swarm.delegation import BLOCKING
from parl.swarm.scripted import ScriptedEngine
from parl.tasks.scoring import Table, checks_of, default_score

NAMES = ["York", "New York", "Graz", "Lyon", "Port Said", "Turku", "Cusco", "Pune", "Leeds"]
# So few that another row nearly always has the right value too.
ZONES, SIZES = ["north", "south", "east"], ["12", "1,500", "120"]
FAULTS = {
    "search misses": Cause.NOT_RETRIEVED,
    "search finds another row": Cause.NOT_RETRIEVED,
    "misreads": Cause.MISREAD,
    "swaps its values": Cause.MISREAD,
    "orchestrator swaps rows": Cause.LOST,
    "orchestrator swaps values": Cause.LOST,
    "orchestrator drops the row": Cause.LOST,
    "never assigned": Cause.LOST,
    "out of steps": Cause.OVER_BUDGET,
    "garbled call": Cause.MALFORMED,
    "no such tool": Cause.MALFORMED,
    "wrong heading": Cause.MALFORMED,
    "tool crashes": Cause.ERROR,
    "outage": Cause.OUTAGE,
    "miscounts": Cause.UNKNOWN,
}
# Alone, an agent has no reply to change and nobody to assign a row to.
NEEDS_SUBAGENTS = ("orchestrator swaps rows", "orchestrator swaps values", "never assigned")


@dataclass
class World:
    facts: dict
    fault: str
    row: str
    other: str  # which differs from it in every value
    twin: str  # which has all its values

    def has(self, fault, name):
        return (fault, name) == (self.fault, self.row)

    async def look_up(self, name: str) -> str:
        """Give a city's facts."""
        if self.has("tool crashes", name):
            raise KeyError(name)
        if self.has("outage", name):
            raise Outage("the index is down")
        if self.has("search misses", name):
            return "no such city"
        name = self.twin if self.has("search finds another row", name) else name
        await asyncio.sleep(0.001)
        return f"{name}: zone {self.facts[name][0]}, size {self.facts[name][1]}"

    def read(self, names):
        """Each name's line of the table."""
        lines = []
        for name in names:
            call = write_call("search" if self.has("no such tool", name) else "look_up", name=name)
            yield call.replace("}", "") if self.has("garbled call", name) else call
            while self.has("out of steps", name):
                yield write_call("look_up", name=self.other)
            zone, size, letters = self.facts[name]
            if name == self.row and FAULTS[self.fault] not in (Cause.LOST, Cause.UNKNOWN):
                zone = "not found" if self.fault != "misreads" else self.facts[self.other][0]
            if self.has("swaps its values", name):
                zone, size = size, self.facts[name][0]
            letters = "99" if self.has("miscounts", name) else letters
            lines.append([name, zone, size, letters])
        return lines

    def subagent(self, prompt):
        names = prompt.removeprefix("Look up ").split("; ")
        lines = yield from self.read(names)
        yield "\n".join(" | ".join(line if names[1:] else line[1:]) for line in lines)

    def orchestrator(self, per_agent):
        def script(prompt):
            names = [name for name in self.facts if not self.has("never assigned", name)]
            if not per_agent:
                lines = yield from self.read(names)
            else:
                parts = [names[at : at + per_agent] for at in range(0, len(names), per_agent)]
                prompts = [f"Look up {'; '.join(part)}" for part in parts]
                calls = (write_call("assign_task", agent="w", prompt=own) for own in prompts)
                _, *replies = yield CREATE + "".join(calls)
                lines = [
                    [name, *line.split(" | ")[-3:]]
                    for part, reply in zip(parts, replies, strict=True)
                    if not reply.startswith("error")
                    for name, line in zip(part, reply.splitlines(), strict=True)
                ]
            rows = {name: values for name, *values in lines}
            if self.fault == "orchestrator swaps rows":
                rows[self.row], rows[self.other] = rows[self.other], rows[self.row]
            if self.fault == "orchestrator swaps values":
                rows[self.row][:2] = reversed(rows[self.row][:2])
            if self.fault == "orchestrator drops the row":
                del rows[self.row]
            heading = "area" if self.fault == "wrong heading" else "zone"
            table = [["city", heading, "size", "code"], *([name, *rows[name]] for name in rows)]
            yield "\n".join(map(" | ".join, table))

        return script


def planted(fault, per_agent, seed):
    rng = Random(seed)
    row, other, twin, *_ = names = rng.sample(NAMES, len(NAMES))
    facts = {name: [rng.choice(ZONES), rng.choice(SIZES)] for name in rng.sample(names, len(names))}
    facts[twin] = list(facts[row])
    facts[other] = [rng.choice(sorted({*own} - {*facts[row]})) for own in (ZONES, SIZES)]
    facts = {name: [*own, str(len(name))] for name, own in facts.items()}  # which is computed
    world = World(facts, fault, row, other, twin)
    engines = map(ScriptedEngine, (world.orchestrator(per_agent), world.subagent))
    team = swarm(*engines, tools=[world.look_up], critical_steps=30, subagent_steps=6, subagents=20)
    top = asyncio.run(replace(team, delegation=BLOCKING).run(f"Facts of {', '.join(facts)}?"))
    columns = "city", "zone", "size", "code"
    gold = [dict(zip(columns, [name, *own], strict=True)) for name, own in facts.items()]
    task = Task("t", "?", Table(["city"], gold))
    score = default_score(task, top.answer or "")
    return world, scored(top, score, checks=checks_of(task, top.answer, score))


def test_of_the_causes_that_are_named_at_least_95_in_100_are_right():
    outcomes, mistakes = Counter(), Counter()
    for (fault, cause), per_agent, seed in product(FAULTS.items(), (0, 1, 3), range(6)):
        if fault in NEEDS_SUBAGENTS and not per_agent:
            continue
        _, episode = planted(fault, per_agent, seed)
        findings = Diagnosis(episode).findings
        assert findings
        for check, finding in findings.items():
            is_named = finding.cause is not Cause.UNKNOWN
            outcomes["right" if finding.cause is cause else "wrong" if is_named else "unknown"] += 1
            mistakes[fault, per_agent, check.column, finding.cause] += finding.cause is not cause
    print(outcomes, +mistakes)
    assert outcomes["wrong"] <= 0.05 * (outcomes["right"] + outcomes["wrong"]), +mistakes
    assert outcomes["unknown"] <= 0.1 * outcomes.total(), +mistakes


@pytest.mark.parametrize("per_agent", [1, 3])
@pytest.mark.parametrize("fault", FAULTS)
def test_an_episode_counts_under_its_own_fault(fault, per_agent):
    assert Diagnosis(planted(fault, per_agent, seed=0)[1]).cause is FAULTS[fault]


@pytest.mark.parametrize("fault", ["orchestrator swaps rows", "orchestrator swaps values"])
def test_no_sub_agent_is_blamed_for_a_right_reply(fault):
    _, episode = planted(fault, 1, seed=0)
    assert {own.agent.name for own in Diagnosis(episode).findings.values()} == {"orchestrator"}


def test_one_outage_cancels_the_healthy_siblings_and_is_laid_at_its_own_agent():
    world, episode = planted("outage", 1, seed=0)
    stops = Counter(agent.stop_reason for agent in episode.orchestrator.subagents)
    assert stops == {StopReason.OUTAGE: 1, StopReason.CANCELLED: 8}
    blamed = {(own.agent.prompt, own.detail) for own in Diagnosis(episode).findings.values()}
    assert blamed == {(f"Look up {world.row}", "the index is down")}


def test_a_wrong_heading_and_a_crash_are_named():
    details = {own.detail for own in Diagnosis(planted("wrong heading", 1, 0)[1]).findings.values()}
    assert details == {
        "The answer's headings are “city”, “area”, “size”, “code”, "
        "and “zone” cannot be read from them."
    }
    world, episode = planted("tool crashes", 3, seed=0)
    (finding,) = Diagnosis(episode).findings.values()
    assert finding.detail == f"look_up: error: KeyError: {world.row!r}"
