"""Supervised learning on demonstrations."""

import logging
import time
from dataclasses import replace
from math import ceil
from pathlib import Path
from random import Random

from parl.chat.token_chat import encoded
from parl.config.builtin import STARTERS
from parl.config.context import TrainingRun
from parl.config.sections import WarmStartSettings
from parl.config.settings import Settings
from parl.errors import ParlError
from parl.models import starter
from parl.models.language_model import LanguageModel
from parl.models.loading import Loader, merged
from parl.models.sequences import TokenSequence, to_sequences
from parl.rollout.family import family_of
from parl.rollout.observer import Observer, unobserved
from parl.swarm.seeds import derive_seed
from parl.tasks.family import TaskFamily
from parl.train.learners import SFTLearner, adamw
from parl.train.resuming import holding, pick_up
from parl.train.sft import teacher
from parl.train.sft.examples import SFTDataset, SFTExample, scripted_dataset, texts_of

_TOKENIZER_EPISODES, _ADDED_TOKENS_EPISODES = 2000, 100
_WARM_UP_SHARE = 0.02
_DECAY_SHARE = 0.6
# An opening update has a third of the usual episodes, and four times as many openings.
_WHOLE_SHARE, _OPENINGS_PER_EPISODE = 1 / 3, 4
_OPENING_TOKENS = 8  # enough for a call's mark and the tool's name


def warm_start(
    run: TrainingRun, observe: Observer = unobserved, family: TaskFamily | None = None
) -> Path:
    """Train `model.name`, or a new starter if it names one. Returns the last checkpoint."""
    settings, schedule = run.settings, run.settings.warm_start
    family, keep = family or family_of(run), settings.train.keep_checkpoints
    loader = Loader(settings.model, run.folder)
    # Whatever can be wrong is found before a teacher is paid or the folder is made.
    scripts = None if settings.teacher.endpoint else scripted_dataset(family, settings)
    has_new_tokens = settings.starter.from_scratch or settings.starter.added_tokens
    is_new = settings.model.name in STARTERS and has_new_tokens
    if is_new and settings.model.lora_rank:
        raise ParlError("a new starter has no weights to adapt: set model.lora_rank=0")
    existing = None if is_new else loader.policy(settings.model.name, settings.seed)

    with holding(run, "warm-start") as folder:
        dataset = scripts or _from_teacher(run, family, observe)
        learner = _new_learner(settings, loader, existing, dataset)
        progress = pick_up(folder, learner.load_checkpoint, keep)
        observe("warm start", progress.step, schedule.all_updates, {})
        for step in range(progress.step + 1, schedule.all_updates + 1):
            started = time.monotonic()
            rng = Random(derive_seed(settings.seed, "demonstrations", step))
            sequences = _batch(step, schedule, dataset, rng, learner.model)
            learner.scale_learning_rate(_rate(step, schedule))
            metrics = learner.learn(sequences) | {"seconds": time.monotonic() - started}
            folder.append_metrics({"step": step} | metrics)
            if step % schedule.checkpoint_every == 0 or step == schedule.all_updates:
                folder.checkpoints.save(progress.after(step), learner.save_checkpoint, keep)
            observe("warm start", step, schedule.all_updates, metrics)
        return folder.checkpoints.find("last")


def _batch(
    step: int, schedule: WarmStartSettings, dataset: SFTDataset, rng: Random, model: LanguageModel
) -> list[TokenSequence]:
    if step <= schedule.updates + schedule.drill_updates:
        done = min((step - 1) / schedule.updates, 1.0)
        return _sequences(dataset(rng, schedule.episodes, done), model)
    # The first tool's name decides an episode, but is one token in hundreds of a whole one's loss.
    whole = _sequences(dataset(rng, ceil(schedule.episodes * _WHOLE_SHARE), 1.0), model)
    tops = [dataset(rng, 1, 1.0)[0] for _ in range(schedule.episodes * _OPENINGS_PER_EPISODE)]
    firsts = _sequences([replace(top, turns_taught={0}) for top in tops], model)
    return whole + [replace(one, targets=one.targets[:_OPENING_TOKENS], masks=()) for one in firsts]


def _rate(step: int, schedule: WarmStartSettings) -> float:
    """It rises, holds and falls to nothing; and the same again, half as high, in each stage."""
    count, height = schedule.updates, 1.0
    for following in (schedule.drill_updates, schedule.opening_updates):
        if step > count:
            step, count, height = step - count, following, height / 2
    left = 1 - (step - 1) / count
    return height * min(step / count / _WARM_UP_SHARE, 1.0, left / _DECAY_SHARE)


def _from_teacher(run: TrainingRun, family: TaskFamily, observe: Observer) -> SFTDataset:
    settings, total = run.settings, run.settings.teacher.episodes
    episodes = teacher.collect(run, family, lambda done: observe("teacher", done, total, {}))
    examples = teacher.successful_examples(episodes, family, settings)
    message = "%d of the teacher's %d episodes succeeded, and are learned from"
    logging.getLogger("parl").warning(message, len(examples), total)
    return teacher.dataset_of(examples)


def _sequences(examples: list[SFTExample], model: LanguageModel) -> list[TokenSequence]:
    """Those that fit the model's context."""
    sequences = [sequence for example in examples for sequence in _taught(example, model)]
    fitting = [sequence for sequence in sequences if len(sequence.ids) <= model.context_length]
    if len(fitting) < len(sequences):
        problem = (
            f"a demonstration has {max(len(sequence.ids) for sequence in sequences)} tokens, "
            f"but the model's context holds {model.context_length}"
        )
        if not fitting:
            raise ParlError(problem)
        logging.getLogger("parl").warning("%s, so it is left out", problem)
    return fitting


def _taught(example: SFTExample, model: LanguageModel) -> list[TokenSequence]:
    transcript = encoded(example.transcript, example.tools, model.codec, example.given)
    if example.turns_taught is not None:
        for number, turn in enumerate(transcript.turns):
            turn.trainable &= number in example.turns_taught
    return [sequence for sequence in to_sequences(transcript) if sequence.targets]


def _new_learner(
    settings: Settings, loader: Loader, model: LanguageModel | None, dataset: SFTDataset
) -> SFTLearner:
    rng = Random(derive_seed(settings.seed, "tokenizer"))
    if model is None and settings.starter.added_tokens:
        network, tokenizer = merged(settings.model.name, "float32")
        texts = texts_of(dataset, rng, _ADDED_TOKENS_EPISODES)
        tokenizer = starter.add_tokens(network, tokenizer, texts, settings.starter.added_tokens)
        model = loader.place(network, tokenizer)
    elif model is None:
        texts = texts_of(dataset, rng, _TOKENIZER_EPISODES)
        tokenizer = starter.new_tokenizer(
            texts, settings.starter.vocabulary, settings.starter.pieces
        )
        network = starter.new_network(tokenizer, settings.starter, settings.seed)
        model = loader.place(network, tokenizer)
    if settings.model.name in STARTERS and not settings.model.lora_rank:
        optimizers = starter.new_optimizers(model.network, settings.starter.learning_rate)
    else:
        optimizers = adamw(model, settings.warm_start.learning_rate)
    return SFTLearner(model, optimizers, settings.model.microbatch_tokens)
