"""The benchmarks' work on TRL's GRPOTrainer."""

import tempfile
from collections.abc import Callable
from typing import Any

import torch
import work
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

_CALL = '\n<tool_call>\n{"name": "search", "arguments": {"query": "river"}}\n</tool_call>'
_MOST_UPDATES = 100


def run(
    turns: int,
    name: str,
    device: str,
    dtype: str,
    options: dict[str, Any],
    before_update: Callable[[], None],
    after_update: Callable[[dict[str, float]], None],
) -> None:
    """Train until a callback ends the process. `options` are GRPOConfig's."""
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    episodes = work.PROMPTS * work.SAMPLES
    counts = {"trained_tokens": 0, "tokens": 0}

    def reward(completion_ids: list[list[int]], **_: Any) -> list[float]:
        return [work.reward(str(ids)) for ids in completion_ids]

    class Counting(GRPOTrainer):
        def compute_loss(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
            mask = inputs["completion_mask"]
            counts["trained_tokens"] += int((mask * inputs.get("tool_mask", 1)).sum())
            counts["tokens"] += int(mask.sum() + inputs["prompt_mask"].sum())
            return super().compute_loss(model, inputs, *args, **kwargs)

    class Pacing(TrainerCallback):
        def on_step_begin(self, *args: Any, **kwargs: Any) -> None:
            counts.update(trained_tokens=0, tokens=0)
            before_update()

        def on_step_end(self, *args: Any, **kwargs: Any) -> None:
            after_update(dict(counts))

    if turns == 1:
        length = {
            "max_completion_length": work.TURN_TOKENS,
            "generation_kwargs": {"min_new_tokens": work.TURN_TOKENS},
        }
    else:
        tokenizer.chat_template = work.template_with_tools()
        length = {"max_completion_length": 1024, "max_tool_calling_iterations": turns - 1}
        _script_turns(model, tokenizer, turns)
    with tempfile.TemporaryDirectory() as directory:
        config = GRPOConfig(
            directory,
            use_cpu=device == "cpu",
            bf16=False,
            num_generations=work.SAMPLES,
            gradient_accumulation_steps=episodes // options["per_device_train_batch_size"],
            learning_rate=work.LEARNING_RATE,
            beta=0.0,
            shuffle_dataset=False,
            report_to="none",
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
            **length | {"activation_checkpointing": False} | options,
        )
        prompts = [work.chat(number) for number in range(_MOST_UPDATES * work.PROMPTS)]
        Counting(
            model,
            reward,
            config,
            Dataset.from_dict({"prompt": prompts}),
            processing_class=tokenizer,
            callbacks=[Pacing()],
            peft_config=LoraConfig(
                task_type="CAUSAL_LM",
                r=work.LORA_RANK,
                lora_alpha=2 * work.LORA_RANK,
                target_modules="all-linear",
            ),
            tools=[work.search] if turns > 1 else None,
        ).train()


def _script_turns(model: Any, tokenizer: Any, turns: int) -> None:
    """While generating, make each turn end after exactly its tokens, all but the last in a call."""
    end = [tokenizer.eos_token_id]
    call = tokenizer.encode(_CALL)
    words = tokenizer.encode(" " + work.search("words"))
    place = {"turn": -1, "token": 0}

    def force(module: Any, args: Any, kwargs: dict[str, Any], output: Any) -> None:
        if torch.is_grad_enabled() or not kwargs.get("use_cache"):
            return
        if kwargs["input_ids"].shape[1] > 1:
            place.update(turn=(place["turn"] + 1) % turns, token=0)
        ending = end if place["turn"] == turns - 1 else call + end
        index = place["token"] - (work.TURN_TOKENS - len(ending))
        output.logits[:, -1] = -torch.inf
        output.logits[:, -1, words if index < 0 else ending[index]] = 0
        place["token"] += 1

    model.register_forward_hook(force, with_kwargs=True)
