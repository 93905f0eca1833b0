"""A task whose score comes from a database's state: restock every part that is low.

    parl train --out runs/warehouse --set model.name=MODEL \
      --set task_family=examples/warehouse.py:warehouse
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from random import Random

import parl

LOW, FULL = 5, 20
Database = parl.Environment[sqlite3.Connection]


@contextmanager
def open_database(task: parl.Task) -> Iterator[sqlite3.Connection]:
    # It is opened in a thread, and the tools below use it on the event loop.
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as database:
        database.execute("CREATE TABLE stock (part TEXT PRIMARY KEY, count INTEGER)")
        database.executemany("INSERT INTO stock VALUES (?, ?)", task.fields["stock"].items())
        yield database


async def count(part: str, database: Database) -> int:
    """How many of a part are in stock."""
    found = database.execute("SELECT count FROM stock WHERE part = ?", [part]).fetchone()
    if not found:
        raise LookupError(f"there is no part {part}")
    return int(found[0])


async def order(part: str, amount: int, database: Database) -> int:
    """Order more of a part, and see the new count."""
    database.execute("UPDATE stock SET count = count + ? WHERE part = ?", [amount, part])
    return await count(part, database)


def score(task: parl.Task, response: str, environment: sqlite3.Connection) -> float:
    """The low parts that are now full, less the others that were touched. No text is read."""
    before, now = task.fields["stock"], dict(environment.execute("SELECT part, count FROM stock"))
    low = [part for part in before if before[part] < LOW]
    touched = sum(now[part] != before[part] for part in before if part not in low)
    return max(sum(now[part] == FULL for part in low) - touched, 0) / len(low)


def draw(rng: Random, letter: str) -> parl.Task:
    parts = [f"{letter}{number}" for number in rng.sample(range(100, 1000), rng.randint(3, 8))]
    stock = {part: rng.randrange(2 * LOW) for part in parts} | {rng.choice(parts): 0}
    question = f"Fill up to {FULL} each part of which under {LOW} are left: {', '.join(parts)}"
    return parl.Task("-".join(parts), question, None, fields={"stock": stock})


def warehouse() -> parl.TaskFamily:
    tools, letters = [parl.Tool(count), parl.Tool(order)], {"validation": "V", "test": "T"}
    return parl.TaskFamily(
        system_prompt="You keep a warehouse stocked. Say when you are done.",
        tools=tools,
        subagent_tools=tools,
        training_task=lambda rng, progress: draw(rng, "A"),
        held_out_tasks=lambda split, rng, n: [draw(rng, letters[split]) for _ in range(n)],
        score=score,
        environment=open_database,
    )
