"""A task family in one file: tasks that are made up as they are needed, a tool and a score.

parl train --out runs/weekdays --set task_family=task_family.py:weekdays --set model.name=MODEL
"""

from datetime import date, timedelta

import parl

# Each split has a century of its own, so training never draws a held-out task.
FIRST_DAYS = {"train": date(1900, 1, 1), "validation": date(2000, 1, 1), "test": date(2100, 1, 1)}


def weekday(day: str) -> str:
    """The weekday of a date, such as 1969-07-20."""
    return date.fromisoformat(day).strftime("%A")


def draw(split, rng, width):
    days = [str(FIRST_DAYS[split] + timedelta(rng.randrange(36_500))) for _ in range(width)]
    question = f"Give the weekday of each date, in order, with commas between: {', '.join(days)}"
    return parl.Task(" ".join(days), question, list(map(weekday, days)), width=width)


def score(task, response):
    given = [name.strip() for name in response.split(",")]
    right = sum(one == other for one, other in zip(given, task.answer, strict=False))
    return right / max(len(given), len(task.answer))


def weekdays():
    tools = [parl.Tool(weekday)]
    return parl.TaskFamily(
        system_prompt="Answer with the help of your tools.",
        tools=tools,
        subagent_tools=tools,
        # The lists grow from 2 dates to 10 as training goes on.
        training_task=lambda rng, progress: draw("train", rng, 2 + round(8 * progress)),
        held_out_tasks=lambda split, rng, count: [draw(split, rng, 10) for _ in range(count)],
        score=score,
    )
