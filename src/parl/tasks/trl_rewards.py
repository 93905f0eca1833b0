"""A reward function written for TRL's GRPOTrainer, as a score."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from parl.episode import Episode
from parl.tasks.family import Task
from parl.tasks.task_files import read_tasks


@dataclass(frozen=True)
class BatchScore:
    """`function(prompts, completions, completion_ids, **columns)` gives a reward for each."""

    function: Callable[..., Any]

    @staticmethod
    def fits(function: Callable[..., Any]) -> bool:
        try:
            return "completions" in inspect.signature(function).parameters
        except (TypeError, ValueError):
            return False

    async def __call__(self, task: Task, response: str, episode: Episode) -> object:
        return (await self.of_group(task, [episode]))[0]

    async def of_group(self, task: Task, episodes: Sequence[Episode]) -> list[object]:
        tops, prompt = [episode.orchestrator for episode in episodes], task.fields.get("prompt")
        completions: list[Any] = [top.answer or "" for top in tops]
        if isinstance(prompt, list):  # TRL answers a conversation with one
            completions = [[{"role": "assistant", "content": text}] for text in completions]
        columns = {name: value for name, value in task.fields.items() if name != "prompt"}
        columns["prompts"] = prompt or task.question
        given = {name: [value] * len(tops) for name, value in columns.items()}
        ids = [[id for turn in top.turns for id in turn.sampled_ids] for top in tops]
        given |= {"completions": completions, "completion_ids": ids}
        slots = inspect.signature(self.function).parameters
        if not any(slot.kind is slot.VAR_KEYWORD for slot in slots.values()):
            given = {name: values for name, values in given.items() if name in slots}
        rewards = self.function(**given)
        rewards = list(await rewards if inspect.isawaitable(rewards) else rewards)
        if len(rewards) != len(tops):
            raise ValueError(f"it gave {len(rewards)} rewards for {len(tops)} completions")
        return rewards


def asked_as_in_trl(task: Task) -> Task:
    """TRL's model reads `prompt`, though a mapped data set often keeps a `question` beside it."""
    prompt = task.fields.get("prompt")
    if not prompt:
        return task
    (asked,) = read_tasks([{"prompt": prompt}], f"task {task.id}", scored=False)
    return replace(task, question=asked.question)
