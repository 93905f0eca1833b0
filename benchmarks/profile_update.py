"""Where one update of the reference work spends its time, on a CPU or a GPU.

python benchmarks/profile_update.py [--device cuda] [--model NAME] [--json]
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import parl_side
import torch
import work
from report import gigabytes, show
from torch.utils._python_dispatch import TorchDispatchMode

from parl.models.cpu import can_pack, times_float32, times_frozen
from parl.train.algorithm import local_policy

_PRODUCTS = ("mm", "addmm", "addmm_", "bmm", "matmul", "linear", "_linear_pointwise")
_PRODUCTS += ("linear_dynamic_fp16",)


def timed(action: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    result = action()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return result, time.perf_counter() - started


@torch.no_grad()
def matrix_rate(device: torch.device, dtype: torch.dtype) -> float:
    """GFLOP/s of a large square product, at best."""
    size = 2048 if device.type == "cpu" else 8192
    rows, weight = torch.randn(2, size, size, device=device, dtype=dtype)
    products = [lambda: rows @ weight.T]
    if can_pack(weight.bfloat16()):
        products += [lambda: times_frozen(rows, weight, rounds=False)]
        products += [lambda: times_float32(rows, weight)] * (dtype == torch.float32)
    return 2 * size**3 / min(timed(product)[1] for product in products * 8) / 1e9


class Stopwatch(TorchDispatchMode):
    """Each operator's time. torch.profiler would need 10 GB for an update's million calls."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds: Counter[str] = Counter()
        self.flops = 0

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result, seconds = timed(lambda: operator(*args, **kwargs or {}))
        name = operator.overloadpacket.__name__
        self.seconds[name] += seconds
        if name in _PRODUCTS:
            self.flops += 2 * result.numel() * args[name.startswith("addmm")].shape[-1]
        return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--model", default=work.MODEL)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    agent = parl_side.load_agent(1, arguments.device, arguments.dtype, arguments.model)
    model = local_policy(agent.algorithm.setup)
    device = model.network.device
    dtype = torch.bfloat16 if model.fused and model.fused.rounds else model.compute_dtype

    parl_side.update(agent, 0)
    groups, sampling = timed(lambda: agent.sample(parl_side.tasks_of(1), seed=1))
    metrics, learning = timed(lambda: agent.learn(groups, progress=0))
    memory = gigabytes() if device.type == "cpu" else torch.cuda.max_memory_allocated() / 1e9

    with Stopwatch() as stopwatch:
        parl_side.update(agent, 2)
    seconds, flops = stopwatch.seconds, stopwatch.flops
    total, rate = sampling + learning, matrix_rate(device, dtype)
    figures = {
        "seconds": {"sampling": sampling, "learning": learning},
        "memory_gb": memory,
        "logprob_gap": metrics["logprob_gap"],
        "share_of_time_in_products": sum(seconds[name] for name in _PRODUCTS) / total,
        "gflops": {
            "update": flops / total / 1e9,
            "large_product": rate,
        },
        "share_of_matrix_rate": flops / total / 1e9 / rate,
        "slowest_operators_seconds": dict(seconds.most_common(14)),
    }
    show(figures, arguments.json)


if __name__ == "__main__":
    main()
