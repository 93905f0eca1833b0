"""A choice of named sub-agents, each with its model, tools, price and speed."""

import asyncio
from pathlib import Path

import pytest
from doubles import echo, results, says, scored, worker
from own_work import double, tiny_experiment, train_to_the_last
from servers import completion, serving

import parl
from parl.config.context import find_run
from parl.config.recipes import load_settings
from parl.method.reward import Rewarder, RewardSettings
from parl.rollout.assembly import assemble, single_of
from parl.serving.export import export
from parl.swarm.call_format import write_call
from parl.swarm.scripted import ScriptedEngine

WORKERS = {
    "worker.cheap.description": "guesses",
    "worker.cheap.tools": ["echo"],
    "worker.cheap.speed": 4.0,
    "worker.cheap.output_price": 1000.0,
    "worker.thorough.system_prompt": "Check twice.",
    "worker.thorough.output_price": 5000.0,
}
FAMILY = parl.TaskFamily("", [], [parl.Tool(echo), parl.Tool(double)], None, None, None)


class Writing:
    """A hundred tokens a turn."""

    async def next_turn(self, transcript, tools, sampling):
        turn = await ScriptedEngine(worker).next_turn(transcript, tools, sampling)
        turn.sampled_ids = [1] * 100
        return turn


def to(*agents):
    return "".join(write_call("assign_task", agent=agent, prompt="a") for agent in agents)


def test_each_assignment_has_its_workers_prompt_tools_speed_and_price():
    settings = load_settings(None, WORKERS)
    swarm = assemble(settings, FAMILY, says(to("cheap", "thorough", "other"), "done"), Writing())
    top = asyncio.run(swarm.run("Go."))
    assert results(top) == ["did a", "did a", "error: the agent must be one of: cheap, thorough"]
    assert swarm.tools[-1].description.endswith("one of: cheap (guesses); thorough.")
    offered = [[tool.name for tool in tools] for _, tools in swarm.offered(top)]
    assert offered[1:] == [["echo"], ["echo", "double"]]
    assert top.subagents[1].system_prompt == "Check twice."
    assert [it.modelled_seconds for it in top.subagents] == pytest.approx([2.4, 5.4])
    assert [tool.name for tool in single_of(settings, swarm).tools] == ["echo", "double"]

    episode = scored(top, score=0.5)
    assert episode.cost == pytest.approx(0.2 + 1.0)
    (reward,) = Rewarder(RewardSettings(cost_weight=1, cost_scale=2))([episode], 0, 1)
    assert reward.terms["cost"] == pytest.approx(0.5 * (1 - 1.2 / 2))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"worker.cheap.tools": ["ecko"]}, "names 'ecko'; the sub-agents' are: echo, double"),
        ({"worker.A/B.speed": 2.0}, "should match pattern"),
        ({"subagent.shares_policy": True}, "no other sub-agents"),
        ({"worker.far.endpoint": "http://127.0.0.1:1"}, "set model"),
    ],
)
def test_a_mistake_is_named(changes, message):
    with pytest.raises(parl.ParlError, match=message):
        assemble(load_settings(None, WORKERS | changes), FAMILY, says())


def test_a_local_and_a_served_worker_are_exported_and_answer(tmp_path, tiny_folder, monkeypatch):
    with serving(lambda route, body: completion(f"from {body['model']}")) as server:
        settings = {"worker.near.model": "starter", "worker.far.model": "large"}
        address = {"worker.far.endpoint": server.url}
        train_to_the_last(tiny_experiment(tmp_path / "run", tiny_folder, settings | address))
        export(find_run(str(tmp_path / "run")), out := tmp_path / "export")
        assert [it.name for it in out.glob("workers/*")] == ["near"]
        assert server.url not in Path(out, "swarm.json").read_text()
        with pytest.raises(parl.ParlError, match=r"--set worker\.far\.endpoint=URL"):
            parl.Swarm.load(out, tools=[double])

        async def ask(source):
            async with parl.Swarm.load(
                source, tools=[double] * (source == out), settings=address
            ) as swarm:
                script = says(to("far", "near"), "done")
                monkeypatch.setattr(swarm._orchestrator, "factory", lambda engines: lambda: script)
                return (await swarm.ask("Go.")).transcript.subagents

        for far, near in map(asyncio.run, map(ask, (out, tmp_path / "run"))):
            assert (far.answer, len(near.turns[0].sampled_ids)) == ("from large", 4)
