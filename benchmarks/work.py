"""The work that every side of a comparison does in one update."""

import zlib
from importlib.metadata import distribution
from pathlib import Path
from random import Random
from typing import Any

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LORA_RANK = 16
LEARNING_RATE = 1e-5
PROMPTS, SAMPLES, TURN_TOKENS = 4, 8, 48
TURNS = {"reference": 1, "tools": 3}
SYSTEM_PROMPT = "You answer questions about a list of words."

# Each is one token, so that a rendered prompt has 195.
_WORDS = "river stone light water house green cloud field north paper glass bread winter".split()  # noqa: SIM905
_PROMPT_WORDS, _RESULT_WORDS = 167, 80


def question(number: int) -> str:
    return f"List {number % 10}: {_words(number, _PROMPT_WORDS)}"


def search(query: str) -> str:
    """Search the list.

    Args:
        query: What to look for.
    """
    return _words(query, _RESULT_WORDS)


def template_with_tools() -> str:
    """SmolLM2's own drops tools. Qwen2.5's, which TRL ships, has the same turn markers."""
    return Path(distribution("trl").locate_file("trl/chat_templates/qwen2_5.jinja")).read_text()


def reward(text: str) -> float:
    """Differs from text to text, so that no group is tied."""
    return zlib.crc32(text.encode()) / 2**32


def prompt_ids(tokenizer: Any, number: int) -> list[int]:
    return list(tokenizer.apply_chat_template(chat(number), add_generation_prompt=True).input_ids)


def chat(number: int) -> list[dict[str, str]]:
    return [
        {"role": "system", "content": SYSTEM_PROMPT},
        {"role": "user", "content": question(number)},
    ]


def _words(seed: int | str, count: int) -> str:
    return " ".join(Random(seed).choices(_WORDS, k=count))
