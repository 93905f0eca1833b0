"""Supervised learning on a task family's demonstrations."""

import time
from functools import partial
from pathlib import Path
from random import Random

from parl.engines.token_chat import EncodedChat
from parl.errors import ParlError
from parl.swarm.seeds import derive_seed
from parl.tasks.family import TaskFamily, load_family
from parl.train import starter
from parl.train.demonstrations import demonstrate, demonstration_texts
from parl.train.learners import Imitation, adamw
from parl.train.lifecycle import Observer, claimed, pick_up, unobserved
from parl.train.loading import load_policy, place
from parl.train.recipe import Plan
from parl.train.sequences import to_sequence
from parl.train.settings import STARTER, Settings

_WARM_UP_SHARE = 0.02
_DECAY_SHARE = 0.6


def warm_start(plan: Plan, observe: Observer = unobserved) -> Path:
    """Train `model.name`, or a new starter if that is `starter`. Returns the last checkpoint."""
    settings, schedule = plan.settings, plan.settings.warm_start
    family = load_family(settings.task_family)
    learner = _new_learner(settings, family)
    model, keep = learner.model, settings.train.keep_checkpoints
    encoded = partial(EncodedChat, codec=model.codec)
    with claimed(plan, "warm-start") as folder:
        progress = pick_up(folder, learner, keep)
        observe("warm start", progress.step, schedule.updates, {})
        for step in range(progress.step + 1, schedule.updates + 1):
            started = time.monotonic()
            done = (step - 1) / schedule.updates
            rng = Random(derive_seed(settings.seed, "demonstrations", step))
            transcripts = demonstrate(family, rng, schedule.episodes, done, encoded)
            sequences = [to_sequence(transcript) for transcript in transcripts]
            if (longest := max(len(s.ids) for s in sequences)) > model.context_length:
                raise ParlError(
                    f"a demonstration has {longest} tokens, but the model's context holds "
                    f"{model.context_length}"
                )
            warming_up = step / schedule.updates / _WARM_UP_SHARE
            learner.scale_learning_rate(min(warming_up, 1.0, (1 - done) / _DECAY_SHARE))
            metrics = learner.learn(sequences) | {"seconds": time.monotonic() - started}
            folder.append_metrics({"step": step} | metrics)
            if step % schedule.checkpoint_every == 0 or step == schedule.updates:
                folder.checkpoints.save(progress.after(step), learner.save_checkpoint, keep)
            observe("warm start", step, schedule.updates, metrics)
        return folder.checkpoints.find("last")


def _new_learner(settings: Settings, family: TaskFamily) -> Imitation:
    if settings.model.name == STARTER:
        if settings.model.lora_rank:
            raise ParlError("a new starter has no weights to adapt: set model.lora_rank=0")
        texts = demonstration_texts(family, Random(derive_seed(settings.seed, "tokenizer")))
        tokenizer = starter.new_tokenizer(texts, settings.starter.vocabulary)
        network = starter.new_network(tokenizer, settings.starter, settings.seed)
        model = place(network, tokenizer, settings.model)
        optimizers = starter.new_optimizers(model.network, settings.starter.learning_rate)
    else:
        model = load_policy(settings.model.name, settings.model, settings.seed)
        optimizers = adamw(model, settings.warm_start.learning_rate)
    return Imitation(model, optimizers, settings.model.microbatch_tokens)
