"""`swarm.json`: all that an export holds beside weights. It names no code, address or key."""

import json
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError

from parl.config.agents import AgentSettings, WorkerName
from parl.config.builtin import built_in_families
from parl.config.context import RunContext
from parl.config.settings import Settings
from parl.errors import ParlError
from parl.files.text import read_text
from parl.models.places import EXPORT_FILE
from parl.runs.migrations import export_settings
from parl.runs.settings import describe_mistake, flatten, traits_of
from parl.swarm.tools import Tool
from parl.tasks.family import TaskFamily
from parl.traits import Trait

FILE = EXPORT_FILE
FORMAT = 4
SUBAGENT_FOLDER = "subagent"
WORKERS = "workers"  # a folder, with one for each worker that is not at an endpoint
CallFormat = Literal["parl", "json", "xml"]


class ToolDescription(BaseModel, frozen=True, extra="forbid"):
    name: str
    description: str
    parameters: dict[str, Any]

    @classmethod
    def of(cls, tool: Tool) -> Self:
        return cls(name=tool.name, description=tool.description, parameters=tool.schema)


class Manifest(BaseModel, frozen=True, extra="forbid"):
    format: int = FORMAT
    system_prompt: str
    call_format: CallFormat  # for readers: the chat template decides it
    tools: list[ToolDescription]
    subagent_tools: list[ToolDescription]
    built_in: str = ""  # a recipe's task family, whose tools need not be named again
    subagent_model: str = ""  # its name at an endpoint, where the export has no weights for it
    subagent_has_own_key: bool = False
    # By worker, its name at an endpoint, or else nothing.
    worker_models: dict[WorkerName, str] = {}
    workers_with_own_key: list[str] = []
    # Roles that had one. It may limit what a provider does, and may name an address too.
    with_extra_body: list[str] = []
    has_program: bool = False  # whose own code drives the models
    settings: dict[str, Any]

    def write(self, folder: Path) -> None:
        (folder / FILE).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / FILE
        if not path.is_file():
            raise ParlError(f"{folder} has no {FILE}; make one with: parl export RUN --out DIR")
        try:
            values = json.loads(read_text(path, max_mib=16))
            if values["format"] > FORMAT:
                raise ParlError(f"{path} has format {values['format']}; upgrade parl to read it")
            manifest = cls.model_validate(values)
        except ValidationError as error:
            raise ParlError(f"{path}: {describe_mistake(error.errors()[0])}") from None
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise ParlError(f"{path} is damaged: {error!r}") from None
        if manifest.built_in not in ("", *built_in_families()):
            raise ParlError(f"{path}: built_in = {manifest.built_in!r} is no family of parl's own")
        for key in (key for key in manifest.settings if not _is_kept(key)):
            raise ParlError(f"{path} sets {key}, which only you may set, when you load it")
        return manifest.model_copy(update={"settings": export_settings(manifest.settings)})

    @classmethod
    def of(cls, run: RunContext, family: TaskFamily, call_format: CallFormat) -> Self:
        settings, subagent = run.settings, run.subagent
        kept = kept_settings(settings) | {"tools.calls_per_turn": family.calls_per_turn or 0}
        kept["delegation.tools"] = settings.delegation_tools  # wherever it comes to be served
        # The checkpoint's sub-agents may be the late ones.
        kept |= {k: v for k, v in flatten(subagent.model_dump(), "subagent.").items() if k in kept}
        if not settings.pays_for(subagent):  # the cap was for a judge or a teacher
            del kept["spending.cap"]
        for name, worker in settings.table_workers.items():
            if worker.kind == "span" and worker.model:
                raise ParlError(f"an export cannot hold worker.{name}.model; set it when you load")
        built_in = {family: name for name, family in built_in_families().items()}
        workers, usual_key = settings.chat_workers.items(), AgentSettings().api_key_env
        roles = {"subagent": subagent} | {f"worker.{name}": worker for name, worker in workers}
        return cls(
            system_prompt=family.system_prompt,
            call_format=call_format,
            tools=list(map(ToolDescription.of, family.tools)),
            subagent_tools=list(map(ToolDescription.of, family.subagent_tools)),
            built_in=built_in.get(settings.task_family, ""),
            subagent_model=subagent.model if subagent.endpoint else "",
            subagent_has_own_key=subagent.api_key_env != usual_key,
            worker_models={
                name: worker.model if worker.endpoint else "" for name, worker in workers
            },
            workers_with_own_key=[
                name for name, worker in workers if worker.api_key_env != usual_key
            ],
            with_extra_body=[
                key for key, role in roles.items() if role.endpoint and role.extra_body
            ],
            has_program=bool(settings.program),
            settings=kept,
        )


def kept_settings(settings: Settings) -> dict[str, Any]:
    return {key: value for key, value in flatten(settings.model_dump()).items() if _is_kept(key)}


def _is_kept(key: str) -> bool:
    return Trait.EXPORTED in traits_of(Settings, key)
