"""Writing a checkpoint, with all that it was trained to expect, as a folder that stands alone."""

import shutil
from pathlib import Path
from typing import Any, get_args

import torch

from parl.engines.chat_codec import ChatCodec
from parl.errors import ParlError
from parl.runs import atomic
from parl.runs.settings import flatten
from parl.serving.manifest import SUBAGENT_FOLDER, BuiltIn, Manifest, ToolDescription, kept_settings
from parl.train.equipment import family_of
from parl.train.gate import GATE_FILE
from parl.train.loading import merged
from parl.train.settings import AgentSettings
from parl.train.start import own_copy, start_model
from parl.train.subject import Subject


def export(subject: Subject, out: Path) -> None:
    if subject.checkpoint is None:
        raise ParlError("only a run of `parl train` can be exported")
    out = out.resolve()
    with atomic.sole_writer(out.with_name(f".{out.name}.lock"), out):
        if out.is_file() or any(out.glob("*")):
            raise ParlError(f"{out} is not empty; choose another --out")
        _export(subject, subject.checkpoint, out)


def _export(subject: Subject, checkpoint: Path, out: Path) -> None:
    settings, subagent = subject.settings, subject.subagent
    family = family_of(subject, with_tasks=False)
    kept = kept_settings(settings) | {"tools.calls_per_turn": family.calls_per_turn or 0}
    # The checkpoint's sub-agents may be the late ones.
    kept |= {k: v for k, v in flatten(subagent.model_dump(), "subagent.").items() if k in kept}
    built_in: Any = settings.task_family.removeprefix("parl.tasks.geo:")
    start = start_model(settings, subject.folder)
    with atomic.new_directory(out) as folder:
        # In float32, since bfloat16 would round much of a small adapter away.
        tokenizer = _write(str(checkpoint), folder, torch.float32, start)
        if not (subagent.endpoint or settings.subagent.shares_policy):
            name = own_copy(subagent.model, subject.folder) or start
            _write(name, folder / SUBAGENT_FOLDER, "auto")
        if settings.memory.admit == "learned":
            shutil.copyfile(checkpoint / GATE_FILE, folder / GATE_FILE)
        Manifest(
            system_prompt=family.system_prompt,
            call_format=ChatCodec(tokenizer, settings.model.thinking).style or "parl",
            tools=list(map(ToolDescription.of, family.tools)),
            subagent_tools=list(map(ToolDescription.of, family.subagent_tools)),
            built_in=built_in if built_in in get_args(BuiltIn) else "",
            subagent_model=subagent.model if subagent.endpoint else "",
            subagent_has_own_key=subagent.api_key_env != AgentSettings().api_key_env,
            settings=kept,
        ).write(folder)


def _write(name: str, folder: Path, dtype: torch.dtype | str, start: str = "") -> Any:
    network, tokenizer = merged(name, dtype, start)
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return tokenizer
