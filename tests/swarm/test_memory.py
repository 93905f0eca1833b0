"""The sub-agents' shared memory, and its learned gate."""

import asyncio
from dataclasses import replace
from random import Random

import pytest
from doubles import CREATE, assign, says, scored, swarm

from parl.episode import Call, Episode, Note, Transcript, Turn
from parl.papers.learning_to_share import LearnedGate, MemorySettings
from parl.swarm.budget import Budget
from parl.swarm.call_format import write_call
from parl.swarm.loop import AgentLoop
from parl.swarm.memory import admit_all
from parl.swarm.role import Role
from parl.swarm.scripted import ScriptedEngine
from parl.toys.geo import scripts
from parl_studies.geo import geo_overlapping


def quoting(prompt):
    """Echoes its words, the later ones later, and ends with all that it was told."""
    told = []
    for word in prompt.split():
        told += yield write_call("echo", text=word, wait=0.05 * (word > "m"))
    yield " / ".join(told)


def play(gate, *prompts, **budget):
    playing = swarm(says(CREATE + assign(*prompts), "done"), ScriptedEngine(quoting), **budget)
    return asyncio.run(replace(playing, gate=gate).run("Go."))


def test_admitted_results_reach_the_other_subagents_once_and_quotes_count_as_reads():
    top = play(lambda call, turn, seed: call.result != "bee", "ant bee", "yak ant zebu")
    early, late = top.subagents
    assert [call.result for call in early.calls] == ["ant", "bee"]
    assert [call.result for call in late.calls] == ["yak\nShared: ant", "ant", "zebu"]
    assert [call.note for call in early.calls] == [Note("ant", True, reads=1), Note("bee", False)]
    assert [call.note for call in late.calls] == [Note("yak", True), None, Note("zebu", True)]
    assert Episode.from_json(scored(top).to_json()) == scored(top)


def test_notes_that_do_not_fit_in_a_result_wait_for_the_next():
    late = play(admit_all, "ant bee cat", "yak zebu", result_chars=7).subagents[1]
    results = ["yak\nShared: ant\nShared: bee", "zebu\nShared: cat"]
    assert [call.result for call in late.calls] == results


def test_without_a_gate_nothing_is_shared():
    top = play(None, "ant", "yak")
    assert [(call.result, call.note) for call in top.subagents[1].calls] == [("yak", None)]


def test_an_episode_sees_no_other_episodes_notes():
    playing = replace(swarm(says(CREATE + assign("ant"), "done")), gate=admit_all)
    first, second = (asyncio.run(playing.run("Go.")) for _ in range(2))
    assert first.subagents[0].calls == second.subagents[0].calls


def test_on_overlapping_tasks_a_memory_saves_look_ups_and_changes_no_answer():
    family = geo_overlapping()

    def calls(task, gate):
        top, helper = (
            Role(ScriptedEngine(script), family.tools, calls_per_turn=1)
            for script in (scripts.delegating, scripts.serial)
        )
        transcript = asyncio.run(AgentLoop(top, helper, Budget(), gate=gate).run(task.question))
        assert family.score(task, transcript.answer) == 1
        return sum(len(agent.calls) for agent in transcript.subagents)

    tasks = family.held_out_tasks("test", Random(0), 10)
    apart, sharing = (sum(calls(task, gate) for task in tasks) for gate in (None, admit_all))
    assert apart == sum(4 * task.width for task in tasks)
    assert sharing < 0.95 * apart


def offered(score, **notes):
    calls = [Call("look", {"field": field}, note=note) for field, note in notes.items()]
    agent = Transcript("w", "", "", [Turn("", calls)])
    top = Transcript("top", "", "", [Turn("", [Call("assign_task", subagent=agent)])])
    return scored(top, score)


def test_one_step_of_the_gate_by_hand():
    gate = LearnedGate(MemorySettings(cost=0.1, learning_rate=1))
    notes = {"a": Note("", True, reads=2), "b": Note("", True), "c": Note("", False)}
    gate.learn([offered(0.5, **notes)])
    # The two admitted earn 0.4 and −0.1. Each of their three features moves by a quarter of that.
    logits = [gate.logit(Call("look", {"field": field}), 1).item() for field in "abc"]
    assert logits == pytest.approx([0.15 + 0.1, 0.15 - 0.025, 0.15])


def test_the_gate_learns_to_admit_what_is_read_and_is_saved(tmp_path):
    gate = LearnedGate(MemorySettings())
    calls = {field: Call("look", {"field": field}) for field in ("useful", "useless")}
    for update in range(20):
        episodes = []
        for seed in range(8 * update, 8 * update + 8):
            admitted = {field: gate.sample(call, 1, seed) for field, call in calls.items()}
            notes = {f: Note("", yes, reads=f == "useful") for f, yes in admitted.items()}
            notes["useful"].reads *= seed % 3 == 0
            episodes.append(offered(1, **notes))
        gate.learn(episodes)
    gate.save_checkpoint(tmp_path)
    loaded = LearnedGate(MemorySettings())
    loaded.load_checkpoint(tmp_path)
    assert [loaded.predict(call, 1, 0) for call in calls.values()] == [True, False]
