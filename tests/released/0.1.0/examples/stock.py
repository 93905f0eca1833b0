"""Train a swarm on your own tool, tasks and score: python examples/stock.py [FILE.toml]"""

import sys
from pathlib import Path

import parl

STOCK = {f"A{number}": number * 37 % 90 + 10 for number in range(100, 300)}


def stock(part: str) -> int:
    """How many of a part are in the warehouse."""
    return STOCK[part]


def tasks() -> list[dict]:
    return [{"question": f"How many {part} are left?", "answer": STOCK[part]} for part in STOCK]


def score(task: parl.Task, response: str) -> float:
    return float(response.strip() == str(task.answer))


if __name__ == "__main__":
    recipe = sys.argv[1] if sys.argv[1:] else Path(__file__).with_name("stock.toml")
    swarm = parl.Experiment("runs/stock", tasks=tasks(), tools=[stock], score=score, recipe=recipe)
    swarm.train(resume=True)
    print(swarm.run("How many A123 are left?").answer)
