"""The chat engine against `transformers serve` on loopback."""

import json
import socket
import subprocess
import sys
import time
from contextlib import suppress
from itertools import pairwise

import pytest
import templates
import tiny_models
import torch
from own_work import double
from transformers import AutoConfig, AutoModelForCausalLM

import parl

CALL = ["<tool_call>", '{"name": "double", "arguments": {"part": "A21"}}', "</tool_call>"]


def save_a_model_that_calls_once(folder):
    """Its layers pass the last token on, and the template ends in a token that cues the turn."""
    cue = "{{ 'Ω' if messages[-1].role == 'tool' else 'Ψ' }}"
    tokenizer = tiny_models.tokenizer(templates.JSON_STYLE + cue)
    tokenizer.add_tokens(["Ω", "Ψ", *CALL, "done"])
    config = AutoConfig.for_model(
        "qwen2",
        vocab_size=len(tokenizer),
        eos_token_id=tokenizer.eos_token_id,
        tie_word_embeddings=False,
        **tiny_models.ARCHITECTURES["llama"],
    )
    network = AutoModelForCausalLM.from_config(config).requires_grad_(False)
    for name, weight in network.named_parameters():
        weight.fill_("norm" in name)
    steps = [*pairwise(["Ψ", *CALL, "<|im_end|>"]), *pairwise(["Ω", "done", "<|im_end|>"])]
    for unit, pair in enumerate(steps):
        seen, following = tokenizer.convert_tokens_to_ids(list(pair))
        network.model.embed_tokens.weight[seen, unit] = 1
        network.lm_head.weight[following, unit] = 10
    network.to(torch.float32).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


@pytest.fixture
def address(tmp_path):
    save_a_model_that_calls_once(tmp_path / "model")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", tmp_path / "model"]
    with subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)]) as server:
        try:
            deadline = time.monotonic() + 180
            while server.poll() is None and time.monotonic() < deadline:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


@pytest.mark.slow
def test_a_native_call_and_its_result_go_through_a_real_server(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"model.endpoint": address, "model.name": str(tmp_path / "model")}
    experiment = parl.Experiment("run", tools=[double], settings=settings)
    result = experiment.run("Double A21")
    experiment.close()
    (call,) = result.transcript.calls
    assert (call.name, call.arguments, call.result) == ("double", {"part": "A21"}, "42")
    # The server gives the template's cue back as the start of the message.
    assert (result.answer, result.stop_reason, result.critical_steps) == ("Ωdone", "answered", 2)
    assert json.loads(result.trace.read_text())["orchestrator"]["turns"][0]["reported_tokens"] > 0
