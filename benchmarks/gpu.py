"""What to run first on a GPU, offline and within 8 minutes: python benchmarks/gpu.py --out DIR

It runs the GPU tests, geo's training, and the reference work on random weights of Qwen3-4B's
shape: a profile, transformers' `generate`, and TRL if it is installed. Each stage writes a log to
DIR, and one that fails or runs out of time does not stop the others. --shrunk is for a CPU.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import work
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast, Qwen3Config

ROOT = Path(__file__).parents[1]
SECONDS = 470
# A stage may use this many of the seconds, and what earlier ones have left over.
SHARES = {"tests": 110, "demo": 110, "profile": 80, "generate": 50, "trl": 80}
QWEN3_4B = {"vocab_size": 151_936, "hidden_size": 2560, "intermediate_size": 9728}
QWEN3_4B |= {"num_hidden_layers": 36, "num_attention_heads": 32, "num_key_value_heads": 8}
TINY = {"vocab_size": 512, "hidden_size": 16, "intermediate_size": 16, "head_dim": 8}
TINY |= {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1}
SHORT_DEMO = ["train.updates=1", "train.tasks=1", "train.validation_tasks=1"]
SHORT_DEMO += ["budget.critical_steps=2", "budget.turn_tokens=8"]
END = "<|end|>"
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}assistant\n{% endif %}"
)


def save_random_model(folder: Path, shape: dict[str, int], device: str) -> None:
    """Its tokenizer has a token for each of the work's words."""
    words = ByteLevelBPETokenizer()
    texts = [message["content"] for number in range(2) for message in work.chat(number)]
    words.train_from_iterator(texts, TINY["vocab_size"], show_progress=False, special_tokens=[END])
    PreTrainedTokenizerFast(
        tokenizer_object=words._tokenizer, eos_token=END, pad_token=END, chat_template=TEMPLATE
    ).save_pretrained(folder)
    with torch.device(device):
        config = Qwen3Config(**shape, tie_word_embeddings=True, eos_token_id=0)
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    torch.cuda.empty_cache()


def commands(scratch: Path, device: str, is_shrunk: bool) -> dict[str, list[str]]:
    same_work = ["--model", str(scratch / "model"), "--device", device, "--json"]
    demo = [f"--set={setting}" for setting in [f"model.device={device}", *SHORT_DEMO * is_shrunk]]
    gpu_tests = ["tests/train/test_gpu.py", "tests/train/test_learning.py"]
    gpu_tests += ["tests/engines/test_flash_cache.py", "-k", "gpu or cuda"]
    stages = {
        "tests": ["-m", "pytest", *gpu_tests],
        "demo": ["-m", "parl", "train", "geo", "--no-eval", f"--out={scratch / 'demo'}", *demo],
        "profile": ["benchmarks/profile_update.py", *same_work],
        "generate": ["benchmarks/samplers.py", *same_work, "--only", "parl", "generate"],
    }
    if find_spec("trl"):  # its options for a GPU are a guess: `versus_trl.py --tune` finds better
        options = ["--rounds=1", '--trl-options={"per_device_train_batch_size": 16}']
        stages["trl"] = ["benchmarks/versus_trl.py", *same_work, *options]
    return stages


def run_stage(command: list[str], log: Path, seconds: float) -> dict[str, Any]:
    started, offline = time.monotonic(), os.environ | {"HF_HUB_OFFLINE": "1"}
    with log.with_suffix(".out").open("w") as out, log.open("w") as err:
        try:
            done = subprocess.run(
                [sys.executable, *command], cwd=ROOT, env=offline, stdout=out, stderr=err,
                timeout=seconds,
            )  # fmt: skip
            outcome = "failed" if done.returncode else "passed"
        except subprocess.TimeoutExpired:
            outcome = "out of time"
    result = {"outcome": outcome, "seconds": time.monotonic() - started}
    if outcome == "passed" and "--json" in command:
        result["figures"] = json.loads(log.with_suffix(".out").read_text())
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--shrunk", action="store_true")
    arguments = parser.parse_args()
    if not (arguments.shrunk or torch.cuda.is_available()):
        parser.error("there is no GPU: pass --shrunk")
    arguments.out.mkdir(parents=True, exist_ok=True)
    device, deadline = "cpu" if arguments.shrunk else "cuda", time.monotonic() + SECONDS
    results: dict[str, Any] = {name: {"outcome": "not run"} for name in SHARES}
    with tempfile.TemporaryDirectory() as scratch:
        save_random_model(Path(scratch, "model"), TINY if arguments.shrunk else QWEN3_4B, device)
        stages = commands(Path(scratch), device, arguments.shrunk)
        for number, (name, command) in enumerate(stages.items(), start=1):
            seconds = deadline - time.monotonic() - sum(map(SHARES.get, list(stages)[number:]))
            results[name] = run_stage(command, arguments.out / f"{name}.log", seconds)
            (arguments.out / "results.json").write_text(json.dumps(results, indent=2))
            print(name, json.dumps(results[name]), flush=True)
    sys.exit(any(results[name]["outcome"] != "passed" for name in stages))


if __name__ == "__main__":
    main()
