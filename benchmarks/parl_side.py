"""The benchmarks' work on parl's own sampler and learner, at their default settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import work

from parl.chat.codec import ChatCodec
from parl.config.context import RunContext
from parl.config.settings import Settings
from parl.episode import Call, Transcript, Turn
from parl.method.reward import Rewarder
from parl.models.language_model import LanguageModel
from parl.models.loading import Loader
from parl.rollout.engine_pool import EnginePool, local_factory
from parl.rollout.runner import RolloutRunner
from parl.rollout.sampling import LocalSampler
from parl.swarm.engine import ChatEngine, Sampling
from parl.swarm.loop import AgentLoop
from parl.swarm.tools import Tool
from parl.tasks.family import Task, TaskFamily
from parl.train.algorithm import Setup, SwarmAlgorithm
from parl.train.learners import ClippedPolicyGradient, adamw
from parl.train.trainer import Trainer


@dataclass(frozen=True)
class AlwaysSearches:
    """Every turn but the last makes a call, whatever was sampled, so that the work is fixed."""

    engine: ChatEngine
    turns: int

    async def next_turn(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> Turn:
        turn = await self.engine.next_turn(transcript, tools, sampling)
        is_last = len(transcript.turns) + 1 == self.turns
        turn.calls = [] if is_last else [Call("search", {"query": "river"})]
        return turn


@dataclass(frozen=True)
class SingleAgentRunner(RolloutRunner):
    turns: int = 1

    def swarm(self, *args: Any, **kwargs: Any) -> AgentLoop:
        swarm = super().swarm(*args, **kwargs)
        engine = AlwaysSearches(swarm.orchestrator.engine, self.turns)
        return replace(
            swarm, orchestrator=replace(swarm.orchestrator, engine=engine), subagent=None
        )


def new_agent(
    model: LanguageModel, settings: Settings, turns: int, search: Callable[[str], Any] = work.search
) -> Trainer:
    model.codec.stop_ids = frozenset()  # so that every turn has all its tokens
    family = TaskFamily(
        work.SYSTEM_PROMPT,
        tools=[Tool(search)] if turns > 1 else [],
        subagent_tools=[],
        training_task=lambda rng, progress: task(rng.randrange(1 << 30)),
        held_out_tasks=lambda split, rng, count: [],
        score=lambda task, answer: work.reward(answer),
    )
    learner = ClippedPolicyGradient(
        model,
        adamw(model, work.LEARNING_RATE),
        settings.model.microbatch_tokens,
        settings.loss,
        settings.train.temperature,
    )
    factory = local_factory(model, settings)
    runner = SingleAgentRunner(family, factory, settings, turns=turns)
    engines = EnginePool.of(RunContext(settings))
    algorithm = SwarmAlgorithm(Setup(settings, family, Rewarder(settings.reward), learner, engines))
    return Trainer(algorithm, LocalSampler(lambda update: runner, factory))


def load_agent(
    turns: int = 1, device: str = "cpu", dtype: str = "auto", name: str = work.MODEL
) -> Trainer:
    settings = Settings.model_validate(
        {
            "model": {"lora_rank": work.LORA_RANK, "device": device, "dtype": dtype},
            "budget": {"turn_tokens": work.TURN_TOKENS},
            "train": {"group_size": work.SAMPLES},
        }
    )
    model = Loader(settings.model).policy(name, seed=0)
    if turns > 1:
        model.tokenizer.chat_template = work.template_with_tools()
        model.codec = ChatCodec(model.tokenizer)
    return new_agent(model, settings, turns)


def task(number: int) -> Task:
    return Task(str(number), work.question(number), answer=None)


def tasks_of(update: int) -> list[Task]:
    return [task(update * work.PROMPTS + n) for n in range(work.PROMPTS)]


def update(agent: Trainer, number: int) -> dict[str, float]:
    groups = agent.sample(tasks_of(number), seed=number)
    metrics = agent.learn(groups, progress=0)
    return {
        "trained_tokens": metrics["trained_tokens"],
        "tokens": sum(len(episode.orchestrator.token_ids) for g in groups for episode in g),
    }
