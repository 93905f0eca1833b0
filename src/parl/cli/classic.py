"""The commands `rl` and `play`."""

import re
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from parl.cli.app import AsJson, Overrides, Resume, app, echo_json
from parl.display.progress import interruptible, quietly, watching
from parl.errors import ParlError, require


@app.command()
def rl(
    algorithm: Annotated[str, typer.Argument(help="Such as PPO, SAC or DQN.")],
    env_id: Annotated[str, typer.Argument(help="Gymnasium's name, such as CartPole-v1.")],
    steps: Annotated[int | None, typer.Option(min=0, help="Of the environment, in all.")] = None,
    actors: Annotated[int | None, typer.Option(min=0, help="Remote actors that collect.")] = None,
    cluster: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where the actors run. By default, here.")
    ] = "",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, a new folder in runs/.")
    ] = None,
    overrides: Overrides = None,
    resume: Resume = False,
    as_json: AsJson = False,
) -> None:
    """Train a classic algorithm on a Gymnasium environment."""
    from parl.classic.settings import RlSettings, choose_settings, find_algorithm
    from parl.runs.settings import read_overrides

    algorithm = find_algorithm(algorithm)
    changes = read_overrides(RlSettings, overrides or ())
    changes |= {key: n for key, n in {"steps": steps, "actors": actors}.items() if n is not None}
    choose_settings(algorithm, changes)
    require("gymnasium", extra="rl")
    from parl.classic.training import plan_job, resumed_job, train
    from parl.report.page import write_report

    if resume and not out:
        raise ParlError("--resume needs the run's folder in --out")
    out = out or _new_folder(f"{algorithm}-{env_id}")
    with interruptible(resumable=out), watching() as observe:
        named = algorithm, env_id, changes
        job = resumed_job(*named, out) if resume else plan_job(*named)
        lines = train(job, out, cluster, observe, resume)
    write_report([out], out / "report.html")
    last, best = lines[-1], max(line["eval_return"] for line in lines)
    if as_json:
        echo_json(last | {"best_eval_return": best, "out": out})
        return
    typer.echo(
        f"Mean return {last['eval_return']:.1f} (at best {best:.1f}) after {last['step']:,} steps "
        f"and {last['seconds']:.0f} s.\nThe best model and the report are in {out}"
    )


@app.command()
def play(
    run: Annotated[Path, typer.Argument(metavar="DIR", help="A run of `parl rl`.")],
    episodes: Annotated[int, typer.Option(min=1, max=1000)] = 20,
    seed: Annotated[int, typer.Option(min=0, help="Draws the start states.")] = 0,
    record: Annotated[
        Path | None, typer.Option(metavar="FILE.gif", help="Record an episode.")
    ] = None,
    device: Annotated[str, typer.Option(help="Such as cpu or cuda.")] = "cpu",
    as_json: AsJson = False,
) -> None:
    """Evaluate the best model of a classic run, from starts that did not choose it."""
    from parl.runs.folder import RunFolder

    if record and (record.suffix.lower() != ".gif" or record.is_dir()):
        raise ParlError(f"--record needs a file whose name ends in .gif, not {record}")
    require("gymnasium", extra="rl")
    from parl.classic import playing
    from parl.classic.actor import Actor
    from parl.classic.training import MODEL, saved_job

    with interruptible(), quietly():
        job = saved_job(RunFolder(run), {"device": device})
        if not (run / MODEL).exists():
            raise ParlError(f"{run} has no {MODEL} yet, since it has not reached an evaluation")
        playing.load_weights(agent := Actor(job).agent, run / MODEL)
        draw = seed + 1  # training's evaluations have the first
        if record:
            playing.record(job, agent, record, draw)
        returns = playing.evaluate(job, agent, episodes, draw)
    if as_json:
        echo_json({"mean_return": float(returns.mean()), "returns": returns.tolist()})
        return
    spread = f", from {returns.min():.1f} to {returns.max():.1f}" * (episodes > 1)
    typer.echo(
        f"Mean return {returns.mean():.1f} over {episodes} episode{'s' * (episodes > 1)}{spread}."
    )
    if record:
        typer.echo(f"The recording is in {record}")


def _new_folder(title: str) -> Path:
    name = re.sub(r"[^\w-]+", "-", title)
    return next(path for n in count(1) if not (path := Path("runs", f"{name}-{n}")).exists())
