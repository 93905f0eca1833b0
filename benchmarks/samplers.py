"""The reference work's sampling: ours against transformers' continuous batching and `generate`.

python benchmarks/samplers.py [--rounds N] [--json]

All run the same model object, so only batching and caching differ.
"""

import argparse
import time
from functools import partial
from statistics import median

import parl_side
import torch
import work
from report import show
from transformers import ContinuousBatchingConfig, GenerationConfig

from parl.inference.architecture import without_wrapper
from parl.train.algorithm import local_policy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--model", default=work.MODEL)
    parser.add_argument("--only", nargs="+", metavar="SAMPLER")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    dtype = "float32" if arguments.device == "cpu" else "auto"
    agent = parl_side.load_agent(1, arguments.device, dtype, arguments.model)
    model = local_policy(agent.algorithm.setup)
    network, tokenizer = without_wrapper(model.network), model.tokenizer
    network.generation_config.eos_token_id = None
    config = {"max_new_tokens": work.TURN_TOKENS, "do_sample": True, "top_k": 0}

    def prompts(update: int) -> list[list[int]]:
        numbers = [int(task.id) for task in parl_side.tasks_of(update)]
        return [work.prompt_ids(tokenizer, n) for n in numbers for _ in range(work.SAMPLES)]

    def ours(update: int) -> int:
        groups = agent.sample(parl_side.tasks_of(update), seed=update)
        return sum(episode.orchestrator.total_tokens for group in groups for episode in group)

    def generate(update: int, **options: str) -> int:
        ids = torch.tensor(prompts(update), device=network.device)
        output = network.generate(ids, attention_mask=torch.ones_like(ids), **config, **options)
        return int(output.numel() - ids.numel())

    def continuous_batching(update: int) -> int:
        outputs = network.generate_batch(
            prompts(update),
            GenerationConfig(**config, eos_token_id=-1),
            ContinuousBatchingConfig(
                page_size=16, num_blocks=1024, max_batch_tokens=256, return_logprobs=True
            ),
        )
        return sum(len(output.generated_tokens) for output in outputs.values())

    samplers = {
        "parl": ours,
        "generate": generate,
        "generate_static_cache": partial(generate, cache_implementation="static"),
        "continuous_batching": continuous_batching,
    }
    samplers = {name: samplers[name] for name in arguments.only or samplers}
    seconds: dict[str, list[float]] = {name: [] for name in samplers}
    for update in range(arguments.rounds):
        for name, sample in samplers.items():
            started = time.perf_counter()
            tokens = sample(update)
            seconds[name].append(time.perf_counter() - started)
            assert tokens == work.PROMPTS * work.SAMPLES * work.TURN_TOKENS, (name, tokens)
    show({"seconds": {name: median(times) for name, times in seconds.items()}}, arguments.json)


if __name__ == "__main__":
    main()
