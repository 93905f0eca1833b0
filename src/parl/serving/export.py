"""Writing a checkpoint, with all that it was trained to expect, as a folder that stands alone."""

import shutil
from pathlib import Path
from typing import Any

import torch

from parl.chat.codec import ChatCodec
from parl.config.context import RunContext
from parl.config.start import frozen_model, start_model
from parl.errors import ParlError
from parl.files import atomic
from parl.models.loading import merged
from parl.models.places import ADAPTER_CONFIG, ADAPTER_WEIGHTS, is_adapter
from parl.rollout.family import outline_of
from parl.serving.manifest import SUBAGENT_FOLDER, WORKERS, Manifest

ADAPTER_FOLDER = "adapter"


def export(run: RunContext, out: Path) -> None:
    if run.checkpoint is None:
        raise ParlError("only a run of `parl train` can be exported")
    out = out.resolve()
    with atomic.sole_writer(out.with_name(f".{out.name}.lock"), out):
        if out.is_file() or any(out.glob("*")):
            raise ParlError(f"{out} is not empty; choose another --out")
        _export(run, run.checkpoint, out)


def _export(run: RunContext, checkpoint: Path, out: Path) -> None:
    settings, subagent = run.settings, run.subagent
    family = outline_of(run)
    start = start_model(settings, run.folder)
    # Whole weights that were evaluated in bfloat16 lose nothing by it. An adapter would.
    dtype = torch.bfloat16 if settings.model.dtype == "bfloat16" else "auto"
    with atomic.new_directory(out) as folder:
        tokenizer = _write(str(checkpoint), folder, dtype, start)
        if settings.has_subagents and not (subagent.endpoint or settings.subagent.shares_policy):
            _write(
                frozen_model(subagent.model, settings, run.folder), folder / SUBAGENT_FOLDER, dtype
            )
        for name, worker in settings.chat_workers.items():
            if not worker.endpoint:
                _write(
                    frozen_model(worker.model, settings, run.folder), folder / WORKERS / name, dtype
                )
        for file in settings.memory.checkpoint_files:
            shutil.copyfile(checkpoint / file, folder / file)
        call_format = ChatCodec(tokenizer, settings.model.thinking).style or "parl"
        Manifest.of(run, family, call_format).write(folder)


def _write(name: str, folder: Path, dtype: torch.dtype | str, start: str = "") -> Any:
    network, tokenizer = merged(name, dtype, start)
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    if is_adapter(name):  # for a server that computes in bfloat16, which must not get it merged
        (folder / ADAPTER_FOLDER).mkdir()
        for file in (ADAPTER_CONFIG, ADAPTER_WEIGHTS):
            shutil.copyfile(Path(name, file), folder / ADAPTER_FOLDER / file)
    return tokenizer
