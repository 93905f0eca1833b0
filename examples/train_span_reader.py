"""Tune the span reader to take a column's heading as its question, and to pass over absent facts.

python examples/train_span_reader.py DATA --out DIR [--steps 500] [--seed 0]

DATA holds clones of infotabs, Text2KGBench, TAT-QA, squad and squad-du-split.
benchmarks/calibrate.py then fits the confidence of the reader in DIR.
"""

import argparse
import time
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from span_lessons import Lesson, Lessons
from torch import Tensor
from torch.nn import functional

from parl.models.bert import Bert, Linear
from parl.models.span_model import ADAPTER, SETTINGS, ReaderSettings, SpanReader
from parl.tables.marks import Asked
from parl.tables.wording import question_of

RANK, BATCH, RATE = 16, 12, 5e-4
FROZEN_LAYERS = 2
HELD_OUT_LESSONS = 700


def is_held_out(lesson: Lesson) -> bool:
    return zlib.crc32(lesson.topic.encode()) % 8 == 0


def add_adapter(network: Bert) -> dict[str, Tensor]:
    def adapted(frozen: Linear, down: Tensor, up: Tensor, states: Tensor) -> Tensor:
        return torch.addmm(frozen(states), states @ down.T, up.T)

    adapter = {}
    for name, frozen in network.linears.items():
        if int(name.split(".")[2]) >= FROZEN_LAYERS:
            outputs, inputs = network.weights[f"{name}.weight"].shape
            down = adapter[f"{name}.down"] = (
                torch.randn(RANK, inputs) / inputs**0.5
            ).requires_grad_()
            up = adapter[f"{name}.up"] = torch.zeros(outputs, RANK, requires_grad=True)
            network.linears[name] = partial(adapted, frozen, down, up)
    return adapter


def loss_of(model: SpanReader, lessons: list[Lesson]) -> Tensor:
    asked = [Asked(question_of(one.job, one.subject), one.passage, one.title) for one in lessons]
    pairs, losses = [*map(model.encode, asked)], []
    for lesson, pair, states in zip(lessons, pairs, model.reader.read(pairs), strict=True):
        logits, target = model.reader.dense("qa_outputs", states), [0, 0]  # no answer
        if lesson.answer:
            start = lesson.passage.index(lesson.answer)
            firsts, ends = np.array(pair.offsets).T
            target = [1 + sum(ends <= start), sum(firsts < start + len(lesson.answer))]
        choices = torch.cat([logits[:1], logits[pair.second]]).T
        losses.append(functional.cross_entropy(choices, torch.tensor(target)))
    return torch.stack(losses).mean()


def train(lessons: Iterator[Lesson], steps: int) -> dict[str, Tensor]:
    model = SpanReader(ReaderSettings(), packs=False)
    adapter, losses, began = add_adapter(model.reader), [], time.perf_counter()
    optimizer = torch.optim.AdamW(adapter.values(), RATE, weight_decay=0)
    for step in range(1, steps + 1):
        optimizer.param_groups[0]["lr"] = RATE * min(step / 15, 1) * (1 - (step - 1) / steps)
        loss = loss_of(model, list(islice(lessons, BATCH)))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(adapter.values(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        if step % 20 == 0:
            seconds = time.perf_counter() - began
            print(f"step {step}: loss {sum(losses[-20:]) / 20:.3f}, {seconds:.0f} s", flush=True)
    return {name: weight.detach().half() for name, weight in adapter.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    torch.manual_seed(options.seed)
    lessons = Lessons(options.data, options.seed)
    held_out = list(islice(filter(is_held_out, lessons), HELD_OUT_LESSONS))
    options.out.mkdir(parents=True, exist_ok=True)
    adapter = train((lesson for lesson in lessons if not is_held_out(lesson)), options.steps)
    save_file(adapter, options.out / ADAPTER)
    (options.out / SETTINGS).write_text(ReaderSettings().model_dump_json(indent=2) + "\n")
    model = SpanReader(ReaderSettings(), options.out / ADAPTER, packs=False)
    with torch.no_grad():
        print(f"loss on lessons with other headings: {loss_of(model, held_out):.3f}")


if __name__ == "__main__":
    main()
