"""A wheel and a git URL, each installed in a new environment and run outside the checkout.

python benchmarks/release.py [--json]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from report import show

ROOT = Path(__file__).resolve().parents[1]


def install_and_run(requirement: str, home: Path) -> dict[str, float]:
    def run(program: str, *words: str | Path) -> float:
        started = time.monotonic()
        subprocess.run(
            [home / "venv/bin" / program, *words], cwd=home, stdout=sys.stderr, check=True
        )
        return time.monotonic() - started

    subprocess.run([sys.executable, "-m", "venv", home / "venv"], check=True)
    run("pip", "install", "--quiet", "--constraint", ROOT / "constraints.txt", requirement)
    figures = {"help_seconds": median(run("parl", "--help") for _ in range(5))}
    figures["train_seconds"] = run("parl", "train", "--out", "run")
    run("parl", "export", "run", "--out", "swarm")
    assert (home / "run/report.html").stat().st_size
    wide = json.loads((home / "run/evaluation.json").read_text())["policies"]["trained"]["wide"]
    return figures | {name: wide[name] for name in ("score", "critical_steps")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ROOT]
        subprocess.run(build, check=True)
        sources = {"wheel": str(next(Path(folder).glob("*.whl"))), "git": f"git+{ROOT.as_uri()}"}
        figures = {
            name: install_and_run(source, Path(folder, name)) for name, source in sources.items()
        }
    show(figures, arguments.json)


if __name__ == "__main__":
    main()
