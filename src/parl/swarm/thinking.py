"""A turn's thinking, which is neither its answer nor a place for calls."""

from typing import Literal

# `auto` leaves it to the model's template or its server.
Thinking = Literal["auto", "on", "off"]
THINK, THINK_END = "<think>", "</think>"
# How each family of models opens and closes it.
MARKS = {
    THINK: THINK_END,
    "[THINK]": "[/THINK]",  # Mistral
    "<|channel>thought": "<channel|>",  # Gemma 4
    "<thought>": "</thought>",  # Gemini, EXAONE
    "<seed:think>": "</seed:think>",
    "◁think▷": "◁/think▷",  # Kimi-VL
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",  # gpt-oss
}
_END_OF_A_CHANNEL = "<|end|><|start|>assistant"


def thinking_block(reasoning: str, already_open: bool = False, mark: str = THINK) -> str:
    opening = "" if already_open else f"{mark}\n"
    return f"{opening}{reasoning}\n{MARKS[mark]}\n\n"


def split_thinking(written: str, already_open: bool = False, mark: str = THINK) -> tuple[str, str]:
    """The thinking and what follows it. Some templates open the block, with `mark`."""
    start = written.lstrip()
    mark = next(filter(start.startswith, MARKS), mark if already_open else "")
    if not mark:
        return "", written
    thinking, _, rest = start.removeprefix(mark).partition(MARKS[mark])
    return thinking.removesuffix(_END_OF_A_CHANNEL).strip(), rest.lstrip()
