"""From episodes to gradients."""

import asyncio
import math
from dataclasses import replace
from random import Random

import pytest
import torch
from peft import LoraConfig, get_peft_model
from tiny_models import plain_logprobs, tiny_model
from training_doubles import Spy, algorithm, learner, sampled

from parl.config.agents import ModelSettings
from parl.episode import Episode, StopReason, Transcript, Turn
from parl.errors import Outage, ParlError
from parl.method.loss import LossSettings
from parl.models.fused_lora import fuse_lora
from parl.models.loading import Loader
from parl.models.muon import Muon
from parl.models.sequences import TokenSequence, to_sequences
from parl.rollout.engine_pool import local_factory
from parl.rollout.groups import Group
from parl.rollout.runner import RolloutRunner
from parl.rollout.sampling import LocalSampler
from parl.swarm.tools import Tool
from parl.train.gradients import backpropagate
from parl.train.learners import ClippedPolicyGradient, SFTLearner, adamw
from parl.train.trainer import Trainer


def orchestrator(family, starter, *overrides):
    policy = Loader(ModelSettings(device="cpu")).policy("starter", seed=0)
    chosen = algorithm("loss.anchor=0", *overrides, policy=policy, recipe="geo")
    settings = chosen.settings
    runner = RolloutRunner(family, local_factory(starter, settings), settings)
    sampler = LocalSampler(lambda update: runner, local_factory(policy, settings))
    return Trainer(chosen, sampler)


def episode(score, turns):
    made = [Turn("", [], None, [5], [6, 7], [-1.0, -1.0], 0, True) for _ in range(turns)]
    return Episode("t", "k", Transcript("o", "", "", made, "", StopReason.ANSWERED), score)


@pytest.mark.parametrize("microbatch_tokens", [1, 25, 1000])
def test_the_gradient_is_plain_reinforce_over_all_sampled_tokens(microbatch_tokens):
    model = tiny_model()
    sequences = [sampled(model, [9] * n, a) for n, a in [(3, 0.05), (11, -0.02), (6, 0.01)]]
    spy = Spy(model)
    metrics = learner(model, [spy], microbatch_tokens).learn(sequences)

    tokens = sum(len(sequence.targets) for sequence in sequences)
    for sequence in sequences:
        logprobs = model.network(torch.tensor([sequence.ids])).logits[0].log_softmax(-1)
        total = sum(logprobs[target - 1, sequence.ids[target]] for target in sequence.targets)
        (-sequence.advantage * total / tokens).backward()
    expected = torch.cat([parameter.grad.flatten() for parameter in model.parameters()])
    assert 0.01 < metrics["gradient_norm"] < 1
    torch.testing.assert_close(spy.gradient, expected, atol=1e-6, rtol=1e-4)


def test_a_result_is_attended_to_but_never_a_target():
    def sequence(result):
        turns = [Turn("", [], None, ids, [8, 9], trainable=True) for ids in ([3, 4], result)]
        return to_sequences(Transcript("o", "", "", turns))[0]

    model, one, other = tiny_model(), sequence([20, 21]), sequence([30, 21])
    assert one.targets == other.targets == [2, 3, 6, 7]
    chunks = []
    with torch.no_grad():
        for each in (one, other):
            backpropagate(model, [each], chunks.append, 100)
    first, second = (chunk.logprobs for chunk in chunks)
    assert torch.equal(first[:2], second[:2])
    assert (first[2:] - second[2:]).abs().min() > 1e-4


def test_the_mean_is_over_targets_alone():
    model = tiny_model()
    (logprob,) = plain_logprobs(model, [3, 4], [5])
    batch = [TokenSequence([3, 4, 5, 6, 7], [2], []), TokenSequence([9] * 8, [], [])]
    metrics = SFTLearner(model, adamw(model, 1e-3), 100).learn(batch)
    assert metrics["loss"] == pytest.approx(-logprob, abs=1e-5)


def test_without_targets_there_is_no_update():
    model = tiny_model()
    assert learner(model).learn([TokenSequence([3, 4], [], [], 1.0)]) == {"trained_tokens": 0}
    assert model.version == 0


def test_the_anchors_loss_and_gradient_equal_a_plain_divergences():
    model, start = tiny_model(), tiny_model().requires_grad_(False)
    for parameter in start.parameters():
        parameter.mul_(1.5)
    batch = [sampled(model, prompt, 0.0) for prompt in ([3, 4, 5], [3, 4, 5, 6], [9, 8])]
    plain = []
    for sequence in batch:
        before = [target - 1 for target in sequence.targets]
        ours, theirs = (
            each.network(input_ids=torch.tensor([sequence.ids])).logits[0, before].log_softmax(-1)
            for each in (model, start)
        )
        plain.append((theirs.exp() * (theirs - ours)).sum(-1))
    divergence = torch.cat(plain).mean()
    gradient = torch.cat([g.flatten() for g in torch.autograd.grad(divergence, model.parameters())])

    spy = Spy(model)
    anchored = ClippedPolicyGradient(model, [spy], 2048, LossSettings(anchor=0.1), 1.0, start)
    assert anchored.learn(batch)["divergence"] == pytest.approx(divergence.item(), rel=1e-3)
    assert 0 < gradient.norm() < 10  # so that nothing is clipped
    torch.testing.assert_close(spy.gradient, 0.1 * gradient, atol=1e-5, rtol=1e-3)


def test_a_nan_never_reaches_the_weights():
    model = tiny_model()
    with pytest.raises(ParlError, match="gradient is not finite"):
        learner(model).learn([sampled(model, [3, 4], math.nan)])
    assert all(parameter.isfinite().all() for parameter in model.parameters())


def test_an_episode_counts_once_in_the_baseline_and_every_turn_gets_its_advantage(family, starter):
    agent, seen = orchestrator(family, starter, "reward.steps_weight=0"), []
    accumulate = agent.algorithm.setup.learner.accumulate
    agent.algorithm.setup.learner.accumulate = lambda own: accumulate(seen.extend(own) or own)
    groups = [
        [episode(1, turns=1), episode(None, turns=1), episode(0, turns=5)],
        [episode(1, turns=1), episode(1, turns=2)],
        [episode(1, turns=1), episode(None, turns=1)],
    ]
    metrics = agent.learn([Group(None, group) for group in groups], progress=0)
    assert [(s.advantage, len(s.targets)) for s in seen] == [(0.5, 2), (-0.5, 10)]
    assert metrics["groups_with_signal"] == 1 / 3


def test_each_task_gets_one_random_budget_for_its_whole_group(family, starter):
    agent = orchestrator(family, starter, "train.random_steps=[1, 3]", "train.group_size=2")
    wide = family.held_out_tasks("validation", Random(0), 12)[:12]
    groups = agent.sample(wide, seed=0)
    assert all(first.step_budget == second.step_budget for first, second in groups)
    assert {group[0].step_budget for group in groups} == {1, 2, 3}
    assert all(e.orchestrator.critical_steps == e.step_budget for group in groups for e in group)


@pytest.mark.parametrize("shares_policy", [True, False])
def test_children_that_share_the_policy_learn_with_their_episodes_advantage(
    family, starter, shares_policy
):
    overrides = [f"subagent.shares_policy={str(shares_policy).lower()}", "train.group_size=32"]
    agent, seen = orchestrator(family, starter, *overrides), []
    accumulate = agent.algorithm.setup.learner.accumulate
    agent.algorithm.setup.learner.accumulate = lambda own: accumulate(seen.extend(own) or own)
    (group,) = agent.sample(family.held_out_tasks("validation", Random(0), 1)[:1], seed=0)
    assert agent.learn([group], progress=0)["logprob_gap"] < 1e-4
    assert any(episode.orchestrator.subagents for episode in group)
    mean = sum(episode.reward for episode in group) / len(group)
    expected = [
        episode.reward - mean
        for episode in group
        for _ in range(1 + shares_policy * len(episode.orchestrator.subagents))
    ]
    assert [sequence.advantage for sequence in seen] == pytest.approx(expected)


def test_tied_groups_change_no_weight_and_still_log_the_gap(family, starter):
    agent = orchestrator(family, starter)
    metrics = agent.learn([Group(None, [episode(1, turns=1), episode(1, turns=1)])], progress=0)
    assert (metrics["trained_tokens"], agent.algorithm.setup.learner.version) == (0, 0)
    assert metrics["logprob_gap"] > 0.1  # these episodes' log-probs are made up


def test_log_probs_agree_between_sampler_and_learner_at_any_temperature(family, starter):
    agent = orchestrator(family, starter, "train.temperature=0.6", "train.minibatches=2")
    tasks = family.held_out_tasks("validation", Random(0), 1)
    for seed in range(2):
        groups = agent.sample(tasks, seed)
        for group in groups:
            group[0].score = 0.5  # so that every group has signal
        assert agent.learn(groups, progress=0)["logprob_gap"] < 1e-4
    assert agent.algorithm.setup.learner.version == 4


def test_dropout_stays_off():
    model = tiny_model("gpt2").train()
    assert learner(model).logprob_gap(sampled(model, [3] * 9, 0)) < 1e-4


@pytest.mark.parametrize("lora_rank", [0, 4])
def test_frozen_agents_do_not_move(lora_rank):
    settings = ModelSettings(device="cpu", lora_rank=lora_rank)
    loader = Loader(settings)
    policy, frozen = loader.policy("starter", seed=0), loader.frozen("starter")
    prompt, completion = [1, 40, 41, 2], [50, 51]
    before = plain_logprobs(frozen, prompt, completion)
    assert plain_logprobs(policy, prompt, completion) == pytest.approx(before, abs=1e-5)
    learner(policy).learn([TokenSequence(prompt + completion, [4, 5], before, 1.0)])
    assert sum(plain_logprobs(policy, prompt, completion)) > sum(before) + 0.01
    assert plain_logprobs(frozen, prompt, completion) == before


def test_an_outage_is_left_unscored_and_a_total_one_stops_the_run(family, starter):
    tasks = [t for t in family.held_out_tasks("validation", Random(0), 2) if t.kind == "narrow"]

    async def lookup(name: str, field: str) -> str:
        if name in tasks[0].question:
            raise Outage("HTTP 500")
        return await family.tools[0].run({"name": name, "field": field})

    lookup.__doc__ = family.tools[0].description
    agent = orchestrator(
        replace(family, tools=[Tool(lookup)], subagent_tools=[Tool(lookup)]), starter
    )
    assert [episode.score for episode in agent.predict(tasks, seed=0)] == [None, 1]
    with pytest.raises(ParlError, match="no episode could be scored: HTTP 500"):
        agent.predict(tasks[:1], seed=0)


def test_a_bfloat16_checkpoint_runs_in_float32_on_a_cpu(tmp_path):
    model = tiny_model()
    model.network.to(torch.bfloat16)
    model.save_pretrained(tmp_path)
    assert Loader(ModelSettings(device="cpu")).frozen(str(tmp_path)).network.dtype == torch.float32


@pytest.mark.parametrize("lora_rank", [0, 4])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_learning_in_bfloat16_keeps_what_learns_in_float32(tmp_path, device, lora_rank):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    tiny_model().save_pretrained(tmp_path)
    norms = []
    for checkpointing in ("off", "on"):
        settings = ModelSettings(
            device=device,
            dtype="bfloat16",
            lora_rank=lora_rank,
            activation_checkpointing=checkpointing,
        )
        model = Loader(settings).policy(str(tmp_path), seed=0)
        branches = [sampled(model, [3] * 20 + [last], 1.0) for last in (4, 5)]
        metrics = learner(model).learn(branches)
        assert model.compute_dtype == torch.bfloat16
        assert metrics["logprob_gap"] < 0.2
        assert {p.dtype for p in model.parameters() if p.requires_grad} == {torch.float32}
        norms.append(metrics["gradient_norm"])
    assert norms[0] == pytest.approx(norms[1], rel=0.02)


@pytest.mark.parametrize("lora_rank", [0, 4])
def test_weights_cast_once_for_sampling_give_the_same_logits(tmp_path, lora_rank):
    tiny_model(tie_word_embeddings=True).save_pretrained(tmp_path)
    settings = ModelSettings(device="cpu", dtype="bfloat16", lora_rank=lora_rank)
    model, ids = Loader(settings).policy(str(tmp_path), seed=0), torch.arange(2, 30)[None]
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.01
    cast = model.sampling_network()
    layers = [layer for layer in cast.modules() if isinstance(layer, torch.nn.Linear)]
    assert {layer.weight.dtype for layer in layers} == {torch.bfloat16}
    assert {p.dtype for p in model.parameters() if p.requires_grad} == {torch.float32}
    with torch.no_grad(), model.autocast():
        assert torch.equal(cast(input_ids=ids).logits, model.network(input_ids=ids).logits)


def test_fused_lora_in_bfloat16_gives_pefts_gradients():
    def gradients(fuses):
        config = LoraConfig(r=4, lora_alpha=8, target_modules=["0"], init_lora_weights=False)
        torch.manual_seed(0)
        network = get_peft_model(torch.nn.Sequential(torch.nn.Linear(64, 32)).bfloat16(), config)
        if fuses:
            fuse_lora(network)
        output = network.eval()(torch.randn(2, 9, 64).bfloat16())
        output.float().square().sum().backward()
        learned = [p.grad.flatten() for p in network.parameters() if p.requires_grad]
        return output.float(), torch.cat(learned)

    for fused, plain in zip(gradients(True), gradients(False), strict=True):
        assert 0 < (fused - plain).norm() < 0.02 * plain.norm()


def test_pickled_weights_are_refused(tmp_path):
    model = tiny_model()
    model.save_pretrained(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    torch.save(model.network.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(ParlError, match="safetensors"):
        Loader(ModelSettings()).frozen(str(tmp_path))


def test_muon_matches_torchs():
    torch.manual_seed(0)
    ours = [torch.randn(shape, requires_grad=True) for shape in [(8, 24), (24, 8), (8, 24)]]
    theirs = [matrix.detach().clone().requires_grad_() for matrix in ours]
    optimizers = [
        Muon(ours, lr=0.1, weight_decay=0.05),
        torch.optim.Muon(theirs, lr=0.1, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
    ]
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs, atol=5e-3, rtol=0)


def test_bonuses_and_weights_give_the_plain_weighted_gradient():
    model = tiny_model()
    short, long = sampled(model, [9] * 2, 0.05), sampled(model, [9] * 3, -0.02)
    batch = [replace(short, weight=0.5), replace(long, weight=0.1, bonuses=[0.03, 0, -0.01])]
    learner(model, [spy := Spy(model)]).learn(batch)
    for sequence, factors in zip(batch, ([0.025, 0.025], [0.001, -0.002, -0.003]), strict=True):
        logprobs = model.network(torch.tensor([sequence.ids])).logits[0].log_softmax(-1)
        own = torch.stack([logprobs[at - 1, sequence.ids[at]] for at in sequence.targets])
        (-own @ torch.tensor(factors) / 1.3).backward()
    expected = torch.cat([parameter.grad.flatten() for parameter in model.parameters()])
    torch.testing.assert_close(spy.gradient, expected, atol=1e-6, rtol=1e-4)


def plain_gradient(model, sequences, factors):
    """Of minus the sum of each target's log-prob times its sequence's factor."""
    for sequence, factor in zip(sequences, factors, strict=True):
        logprobs = model.network(torch.tensor([sequence.ids])).logits[0].log_softmax(-1)
        (-factor * sum(logprobs[at - 1, sequence.ids[at]] for at in sequence.targets)).backward()
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


def test_tied_groups_stay_in_the_denominator(family, starter):
    def norm(*tied):
        agent = orchestrator(family, starter, "reward.steps_weight=0")
        groups = [[episode(1, turns=1), episode(0, turns=2)], *tied]
        return agent.learn([Group(None, group) for group in groups], progress=0)["gradient_norm"]

    # 6 tokens alone, and 6 of 18 beside a tied group of 12.
    assert norm([episode(1, turns=3), episode(1, turns=3)]) == pytest.approx(norm() / 3, rel=1e-5)


@pytest.mark.parametrize(("gap", "weight"), [(0.5, math.exp(0.5)), (-1, math.exp(-1)), (3, 2)])
def test_the_samplers_gap_is_a_bounded_weight_and_clips_nothing(gap, weight):
    model = tiny_model()
    exact = sampled(model, [9] * 3, 0.01)
    rounded = replace(exact, sampler_logprobs=[own - gap for own in exact.sampler_logprobs])
    metrics = learner(model, [spy := Spy(model)]).learn([rounded])
    assert metrics["clipped_share"] == 0
    assert metrics["logprob_gap"] == pytest.approx(abs(gap), abs=1e-4)
    expected = plain_gradient(model, [exact], [0.01 * weight / 3])
    torch.testing.assert_close(spy.gradient, expected, atol=1e-6, rtol=1e-3)


def test_a_later_step_is_clipped_against_the_learner_before_the_first():
    def clipped_share(learning_rate):
        model = tiny_model()
        exact = sampled(model, [9] * 4, 1.0)
        rounded = replace(exact, sampler_logprobs=[own - 1 for own in exact.sampler_logprobs])
        steps = learner(model, adamw(model, learning_rate)).learn_in_steps([[rounded]] * 2)
        return steps["clipped_share"]

    # The mean of two steps. The first never clips, and after a large one the second always does.
    assert (clipped_share(1e-7), clipped_share(0.05)) == (0, 0.5)


def test_an_episode_that_the_clock_stopped_is_left_out(family, starter):
    tasks = [t for t in family.held_out_tasks("validation", Random(0), 2) if t.kind == "narrow"]

    async def lookup(name: str, field: str) -> str:
        await asyncio.sleep(3600)

    lookup.__doc__ = family.tools[0].description
    stuck = replace(family, tools=[Tool(lookup)], subagent_tools=[Tool(lookup)])
    with pytest.raises(ParlError, match=r"no episode could be scored: .*budget\.seconds"):
        orchestrator(stuck, starter, "budget.seconds=0.05").sample(tasks[:1], seed=0)
