"""An engine in one file: transformers' own `generate`, for a model with Qwen's tool calls.

parl run "Who founded Acme?" --endpoint python:engine.py:complete --model MODEL --corpus FOLDER
"""

import json
import re
import threading
from functools import cache

from transformers import AutoModelForCausalLM, AutoTokenizer, set_seed

CALL = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)
ONE_AT_A_TIME = threading.Lock()  # parl calls a plain function from many threads


@cache
def load(name):
    return AutoModelForCausalLM.from_pretrained(name), AutoTokenizer.from_pretrained(name)


def complete(model, messages, max_tokens, temperature, seed, tools=None, **other_fields):
    """Takes the fields of an OpenAI chat completion request, and returns its response."""
    for call in (call for message in messages for call in message.get("tool_calls", ())):
        # OpenAI's form has the arguments as text, and chat templates take them as a dict.
        call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    with ONE_AT_A_TIME:
        network, tokenizer = load(model)
        inputs = tokenizer.apply_chat_template(
            messages, tools=tools, add_generation_prompt=True, return_tensors="pt"
        )
        set_seed(seed)
        sampling = {"do_sample": True, "temperature": temperature} if temperature else {}
        options = {"do_sample": False, "max_new_tokens": max_tokens} | sampling
        read = inputs["input_ids"].shape[1]
        written = network.generate(**inputs, **options)[0, read:]
        text = tokenizer.decode(written, skip_special_tokens=True)
    calls = [{"function": read_call(call)} for call in CALL.findall(text)]
    return {
        "choices": [
            {
                "message": {"content": CALL.sub("", text), "tool_calls": calls},
                "finish_reason": "length" if len(written) == max_tokens else "stop",
            }
        ],
        "usage": {"prompt_tokens": read, "completion_tokens": len(written)},
    }


def read_call(text):
    """A garbled call is passed on without a name, so that the model is told and can try again."""
    try:
        call = json.loads(text)
        return {"name": str(call["name"]), "arguments": call.get("arguments")}
    except (ValueError, KeyError, TypeError):
        return {"name": ""}
