"""Running a scripted plan over a few documents."""

import asyncio
from pathlib import Path

from parl.config.recipes import load_settings
from parl.corpus.documents import Document
from parl.swarm.loop import AgentLoop
from parl.swarm.role import Role
from parl.swarm.scripted import ScriptedEngine
from parl.tables.collection import Collection
from parl.tables.filling import Reader
from parl.tables.lookup import LookupWorker
from parl.tables.plain import plain_script
from parl.tables.plan import Plan
from parl.tables.tool import SHEET, FillTable

EXAMPLES = Path(__file__).parents[1] / "examples"


SETTINGS = load_settings(None, {"task_family": ""})


def collection_of(files):
    if isinstance(files, Path):
        return Collection(files)
    return Collection([Document(name, Path(name).stem, text) for name, text in files.items()])


def planned(files, rows, *columns, workers=(), request="?", adapted=(), sheet=None, **more):
    collection = collection_of(files)
    workers = LookupWorker(collection.has_label), *workers
    readers = [Reader(f"w{at}", worker, SETTINGS.latency) for at, worker in enumerate(workers)]
    jobs = [{"name": column} if isinstance(column, str) else column for column in columns]
    script = plain_script({request: Plan(rows=rows, columns=jobs, **more)})
    role = Role(ScriptedEngine(script), [FillTable(collection, readers, 1000, adapted)])
    swarm = AgentLoop(role, None, SETTINGS.budget.lifted())
    return asyncio.run(swarm.run(request, context={SHEET: sheet}))


def fill(*arguments, **more):
    return planned(*arguments, **more).calls[0]


def values(*arguments, **more):
    return [cell.why_empty or cell.value for cell in fill(*arguments, **more).table.cells]


FIRMS = {
    "A.txt": "Lead time: 2 weeks\nFounded: 3 May 1990\nCity: New York\nAudited: yes",
    "B.txt": "Lead time: 9 days\nFounded: 1990\nCity: York\nAudited: no",
    "C.txt": "Lead time: 100 days\nFounded: 2001-01-31\nCity: Yorkton",
    "D.txt": "Lead time: 3 kg\nCity: Graz",
    "E.txt": "City: Graz",
}
