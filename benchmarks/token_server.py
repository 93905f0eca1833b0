"""Train geo on a running vLLM or SGLang: python benchmarks/token_server.py KIND URL --out DIR

The server must serve the package's starter model, src/parl/recipes/starter. A long request is
cancelled before each update's weights are sent. Restart the server meanwhile to try that too.
"""

import argparse
import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from statistics import median

from report import show

from parl.config.context import find_run, plan_run
from parl.errors import Outage
from parl.evaluation.held_out import evaluate
from parl.rollout.engine_pool import EnginePool
from parl.swarm.engine import Sampling
from parl.swarm.event_loop import run_to_end
from parl.train.stages import train

RETRIES = 12  # about three minutes, for a server to come back


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["vllm", "sglang"])
    parser.add_argument("url")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args()
    settings = [f"sampler.server={given.kind}", f"sampler.endpoint={given.url}"]
    settings += [f"endpoints.retries={RETRIES}", *given.set]
    run, updates = plan_run("train", "geo", settings, given.out, resume=False), []

    async def cancel_a_request() -> None:
        endless = engines.token_server().sample([1], frozenset(), Sampling(4000, 1.0, 0))
        with suppress(TimeoutError, Outage):
            await asyncio.wait_for(endless, 0.5)

    def observe(phase: str, done: int, total: int, metrics: Mapping[str, float]) -> None:
        if "logprob_gap" in metrics:
            updates.append(metrics)
            run_to_end(cancel_a_request())

    started = time.monotonic()
    with EnginePool.of(run) as engines:
        train(run, observe)
    seconds = time.monotonic() - started
    wide = evaluate(find_run(str(given.out)), only="trained").summary()["policies"]["trained"][
        "wide"
    ]
    figures = {
        "seconds": {"in_all": seconds, "update": median(update["seconds"] for update in updates)},
        "largest_logprob_gap": max(update["logprob_gap"] for update in updates),
        "most_unscored": max(update["unscored"] for update in updates),
        "wide": {name: wide[name] for name in ("score", "critical_steps")},
    }
    show(figures, given.json)


if __name__ == "__main__":
    main()
