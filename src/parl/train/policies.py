"""The policies that an evaluation or a trial sets side by side."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache

from parl.engines.token_chat import EncodedChat
from parl.errors import ParlError
from parl.swarm.engine import ChatEngine
from parl.swarm.loop import Role, Swarm
from parl.swarm.scripted import Script, ScriptedEngine
from parl.train.players import Players, codec_of
from parl.train.rollout import Arena
from parl.train.subject import Subject
from parl.train.swarms import serial_of, single_of

MULTI_CALL = "scripted_multi_call"
SINGLE_SEARCH = "single_search"
NAMES = ("trained", "start", "single", "serial", MULTI_CALL, SINGLE_SEARCH)

# Each makes a swarm with empty caches. A model loads only once a policy needs it.
Policies = Mapping[str, Callable[[], Swarm]]


def policies_of(subject: Subject, arena: Arena, players: Players, temperature: float) -> Policies:
    family, start, load = arena.family, cache(players.start), cache(players.trained)
    own, rival = subject.swarm_checkpoint, subject.single_checkpoint

    def trained() -> Swarm:
        assert own
        return arena.delegating(load(own), temperature, gate=players.gate(subject))

    def untrained() -> Swarm:
        return arena.delegating(start(), temperature)

    @cache
    def check_rival() -> None:
        if subject.folder and subject.settings.train.policy == "both":
            done = subject.folder.rival.checkpoints.progress().step
            if done < subject.folder.checkpoints.progress().step:
                message = "single has had only %d updates, fewer than the swarm: resume the run"
                logging.getLogger("parl").warning(message, done)

    def single() -> Swarm:
        check_rival()
        swarm = arena.delegating(load(rival), temperature) if rival else untrained()
        return single_of(subject.settings, swarm)

    def scripted(script: Script) -> Swarm:
        alone = serial_of(untrained())
        engine: ChatEngine = ScriptedEngine(script)
        engine = EncodedChat(engine, codec) if (codec := codec_of(start())) else engine
        return replace(alone, orchestrator=Role(engine, alone.orchestrator.tools))

    def after_one_search() -> Swarm:
        alone = serial_of(untrained())
        one_turn = alone.budget.model_copy(update={"critical_steps": 1})
        return replace(alone, orchestrator=replace(alone.orchestrator, tools=()), budget=one_turn)

    policies: dict[str, Callable[[], Swarm]] = {"trained": trained} if own else {}
    policies |= {"start": untrained, "single": single, "serial": lambda: serial_of(untrained())}
    if script := family.multi_call_script:
        policies[MULTI_CALL] = lambda: scripted(script)
    if family.after_one_search:
        policies[SINGLE_SEARCH] = after_one_search
    return policies


def check_names(names: Sequence[str]) -> None:
    for name in names:
        if name not in NAMES:
            raise ParlError(f"there is no policy {name!r}; choose from {', '.join(NAMES)}")


def chosen(policies: Policies, names: Sequence[str]) -> Policies:
    """Those that are named, or all."""
    check_names(names)
    if lacking := [name for name in names if name not in policies]:
        problem = f"there is no policy {lacking[0]} here, only {', '.join(policies)}"
        if len(lacking) == len(names):
            raise ParlError(problem)
        logging.getLogger("parl").warning(problem)
    return {name: policy for name, policy in policies.items() if name in (names or policies)}
