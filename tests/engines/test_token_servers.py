"""Training with the policy sampled on a stand-in for vLLM or SGLang."""

import asyncio
from itertools import count, cycle

import pytest
import tiny_models
from openai import AsyncOpenAI
from own_work import metrics_of, tiny_experiment
from servers import TokenServerStandIn, serving

from parl import ParlError
from parl.clients.server_engine import WeightSync
from parl.config.recipes import load_settings
from parl.rollout.engine_pool import shares_server


def train(folder, model, kind, url, rank=4, temperature=0.7):
    settings = {"sampler.server": kind, "sampler.endpoint": url, "model.lora_rank": rank}
    settings["budget.subagents"] = 0  # the tools for delegating would be most of each prompt
    tiny_experiment(folder, model, settings | {"train.temperature": temperature}).train()


@pytest.mark.parametrize(("kind", "rank"), [("vllm", 4), ("sglang", 4), ("sglang", 0)])
def test_the_server_samples_from_the_latest_weights(tmp_path, tiny_folder, kind, rank):
    stand_in = TokenServerStandIn(tiny_folder)
    with serving(stand_in) as server:
        train(tmp_path / "run", tiny_folder, kind, server.url, rank)
    metrics = metrics_of(tmp_path / "run")
    # With stale weights or a truncated distribution, the second update's gap would be large.
    assert all(line["gradient_norm"] > 0 and line["logprob_gap"] < 1e-4 for line in metrics)
    assert len(set(stand_in.loaded)) == len(metrics) + 1
    assert list(stand_in.models) == [None]
    assert not (tmp_path / "run" / "served").exists()
    assert not stand_in.has_stale_cache


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "rank"), [("vllm", 4), ("sglang", 4), ("sglang", 0)])
def test_a_server_that_restarts_is_given_the_weights_again(tmp_path, tiny_folder, kind, rank):
    stand_in, samples = TokenServerStandIn(tiny_folder), count()

    def restarting(route, body):
        is_sample = "prompt" in body or "input_ids" in body
        if is_sample and len(stand_in.loaded) == 2 and next(samples) == 1:  # in the second update
            stand_in.restart()
        return stand_in(route, body)

    with serving(restarting) as server:
        train(tmp_path / "run", tiny_folder, kind, server.url, rank)
    metrics = metrics_of(tmp_path / "run")
    assert all(line["unscored"] == 0 and line["logprob_gap"] < 1e-4 for line in metrics)
    assert len(stand_in.loaded) == len(metrics) + 2


@pytest.mark.parametrize("rank", [4, 0])
def test_sglang_without_an_admin_key_is_told_to_start_with_one(tmp_path, tiny_folder, rank):
    with (
        serving(TokenServerStandIn(tiny_folder, has_admin_key=False)) as server,
        pytest.raises(ParlError, match="PARL_SAMPLER_KEY, and start SGLang with it as --admin-api"),
    ):
        train(tmp_path / "run", tiny_folder, "sglang", server.url, rank)


def test_vllm_with_raw_logprobs_is_refused_unless_the_temperature_is_one(tmp_path, tiny_folder):
    with serving(TokenServerStandIn(tiny_folder, processed_logprobs=False)) as server:
        with pytest.raises(ParlError, match="--logprobs-mode processed_logprobs"):
            train(tmp_path / "run", tiny_folder, "vllm", server.url)
        train(tmp_path / "run", tiny_folder, "vllm", server.url, temperature=1.0)
    assert metrics_of(tmp_path / "run")[-1]["logprob_gap"] < 1e-4


@pytest.mark.parametrize("kind", ["vllm", "sglang"])
def test_a_reply_without_ids_is_an_error(tmp_path, tiny_folder, kind):
    stand_in = TokenServerStandIn(tiny_folder)

    def without_ids(route, body):
        reply = stand_in(route, body | {"return_token_ids": False} if "prompt" in body else body)
        return (
            {k: v for k, v in reply.items() if k != "output_ids"} if "meta_info" in reply else reply
        )

    with serving(without_ids) as server, pytest.raises(ParlError, match="without token ids"):
        train(tmp_path / "run", tiny_folder, kind, server.url, temperature=1.0)


def test_a_prompt_beyond_the_servers_context_is_the_episodes_own_stop(tmp_path, tiny_folder):
    stand_in, refusals = TokenServerStandIn(tiny_folder), cycle([True, False])

    def with_a_short_context(route, body):
        if "prompt" in body and next(refusals):
            return 400, "This model's maximum context length is 64 tokens", {}
        return stand_in(route, body)

    with serving(with_a_short_context) as server:
        train(tmp_path / "run", tiny_folder, "vllm", server.url, temperature=1.0)
    first = metrics_of(tmp_path / "run")[0]
    assert (first["stop/context_full"] > 0, first["unscored"]) == (True, 0)


def test_full_weights_on_vllm_are_refused_before_any_work(tmp_path):
    with pytest.raises(ParlError, match=r"set model\.lora_rank"):
        train(tmp_path, "starter", "vllm", "http://127.0.0.1:1", rank=0)


@pytest.mark.parametrize(
    ("changes", "is_shared"),
    [
        ({}, True),
        ({"subagent.model": "Qwen/Qwen3-8B"}, True),
        ({"subagent.model": "Qwen/Qwen3-4B"}, False),
        ({"subagent.model": "Qwen/Qwen3-8B", "subagent.endpoint": "http://127.0.0.1:1/v1"}, False),
        ({"model.lora_rank": 0, "cluster.staleness": 0}, False),  # the server's own weights change
        ({"warm_start.before_rl": True}, False),  # the sub-agents have its adapter
        ({"cluster.subagent_workers": 1}, False),
        ({"sampler.server": "local"}, False),
    ],
)
def test_which_sub_agents_are_the_servers_own_model(changes, is_shared):
    settings = load_settings("qwen3-8b", changes)
    assert [shares_server(agent, settings) for agent in settings.frozen_agents] == [is_shared]


@pytest.mark.parametrize("kind", ["sglang", "vllm"])
def test_sub_agents_are_sampled_on_the_server_without_the_adapter(tmp_path, tiny_folder, kind):
    async def program(task, rollout):
        for role in ("worker", "lead"):
            async with AsyncOpenAI(base_url=rollout.url(role), api_key=rollout.key) as client:
                messages = [{"role": "user", "content": f"You are the {role}."}]
                reply = await client.chat.completions.create(model="any", messages=messages)
        return reply.choices[0].message.content

    stand_in, tokenizer = TokenServerStandIn(tiny_folder), tiny_models.tokenizer()
    with serving(stand_in) as server:
        settings = {"sampler.server": kind, "sampler.endpoint": server.url, "model.lora_rank": 2}
        settings |= {"train.updates": 1, "train.temperature": 1.0}
        tiny_experiment(tmp_path, tiny_folder, settings, tools=[], program=program).train()
    asked = {(bool(name), "the lead" in tokenizer.decode(ids)) for name, ids in stand_in.sampled}
    assert asked == {(False, False), (True, True)}


@pytest.mark.parametrize("staleness", [0, 1, 2])
def test_a_server_keeps_the_adapters_that_may_still_be_sampled(tmp_path, staleness):
    class Server:
        def __init__(self):
            self.weights_name, self.held = None, []

        async def serve(self, weights):
            self.weights_name = weights.name
            self.held.append(weights.name)
            assert len(self.held) <= 1 + staleness

        async def release(self, name):
            self.held.remove(name)

    sync, names = WeightSync(Server(), tmp_path / "served", staleness), []
    for _ in range(5):
        weights = sync.saved(lambda folder: folder.mkdir(parents=True))
        asyncio.run(sync.serve(weights))
        names.append(weights.name)
        assert sync.server.held == names[-1 - staleness :]
        assert {each.name for each in weights.parent.iterdir()} == set(sync.server.held)
    asyncio.run(sync.close())
    assert not sync.server.held
