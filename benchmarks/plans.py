"""How many requests the orchestrator plans rightly, in wordings that it never learned from.

    python benchmarks/plans.py --part validation|test [--run RUN] [--mistakes] [--json]

plan_marking.py says what the requests are, and when a plan is right.
"""

import argparse
import json
import tempfile
from collections import defaultdict
from pathlib import Path

from plan_marking import is_planned_rightly, write_packages
from report import share, show

from parl.ask.answering import Answerer
from parl.rollout.engine_pool import EnginePool
from parl.serving.finding import find_swarm
from parl.swarm.event_loop import gather, run_to_end
from parl.swarm.settings import FILL_TABLE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=["validation", "test"], required=True)
    parser.add_argument("--run", default="builtin:reader")
    parser.add_argument("--mistakes", action="store_true", help="list the wrong plans")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    text = (Path(__file__).parent / f"requests/{options.part}.jsonl").read_text(encoding="utf-8")
    lines = list(map(json.loads, text.splitlines()))

    with tempfile.TemporaryDirectory() as folder:
        write_packages(Path(folder))
        # Only plans are marked, so no model need read the cells.
        run = find_swarm(options.run, None, {"tools.corpus": folder, "worker.span.kind": "lookup"})
        with EnginePool.of(run, only_answers=True) as engines:
            swarm = Answerer(run, engines).new_swarm()
            tops = run_to_end(gather(swarm.run(line["request"]) for line in lines))
        tool = next(tool for tool in swarm.tools if tool.name == FILL_TABLE)
        marks, malformed = defaultdict(list), 0
        for line, top in zip(lines, tops, strict=True):
            call = top.calls[0] if top.calls else None
            is_whole = call and not call.malformed and not top.turns[0].cut_off
            is_plan = is_whole and call.name == FILL_TABLE
            plan = tool.plan_of(call.arguments, top.prompt) if is_plan else None
            malformed += not is_whole
            is_right = bool(is_whole) and is_planned_rightly(plan, line["plan"])
            for kind in (line["kind"], "all"):
                marks[kind].append(is_right)
            if options.mistakes and not is_right:
                print(f"{top.prompt}\n  {top.turns[0].text}\n  {json.dumps(line['plan'])}")
    rightly = {kind: share(own) for kind, own in marks.items()}
    show({"planned rightly": rightly, "malformed": malformed}, options.json)


if __name__ == "__main__":
    main()
