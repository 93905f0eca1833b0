"""One wide question to the reader, in process and on llama.cpp's server.

    python benchmarks/llama_server.py DATA PATH_OF_LLAMA_SERVER [--json]

DATA is what examples/prepare_reader.py wrote. Each role's adapter is merged into a GGUF file in
Q8_0, which llama-bench found faster than F16 and BF16, with a server of its own on loopback. Both
sides run the same loop on the same token ids.
"""

import argparse
import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import gguf
import httpx2
import torch
from reader import Bench, first
from report import show

from parl.config.start import start_model
from parl.evaluation.held_out import run_episodes
from parl.models.loading import merged
from parl.rollout.metrics import USAGE, measured_seconds
from parl.swarm.engine import Completion, Sampling
from parl.swarm.loop import AgentLoop, Role

# For each role, its slots and the tokens of each.
SLOTS = (1, 8192), (16, 2048)
OPTIONS = ["--flash-attn", "on", "--poll", "0", "--cache-ram", "0", "--log-disable"]
Q8 = gguf.GGMLQuantizationType.Q8_0
_GREEDY = {"temperature": 0, "top_k": 1, "samplers": ["top_k"], "return_tokens": True}


def write_gguf(adapter: Path, path: Path) -> None:
    network, tokenizer = merged(str(adapter), torch.float32)
    config, writer = network.config, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(range(config.vocab_size)))
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_token_merges([" ".join(pair) for pair in merges])
    kinds, special = gguf.TokenType, set(tokenizer.all_special_ids)
    ids = range(config.vocab_size)
    writer.add_token_types([kinds.CONTROL if id in special else kinds.NORMAL for id in ids])
    writer.add_chat_template(tokenizer.chat_template)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in network.named_parameters():
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, and not halves
            weight = (
                weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
            )
        name, values = names.get_name(name, try_suffixes=[".weight"]), weight.detach().numpy()
        if values.ndim == 2:
            writer.add_tensor(name, gguf.quantize(values, Q8), raw_dtype=Q8)
        else:
            writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@dataclass(frozen=True)
class LlamaEngine:
    url: str
    context_length: int = 8192

    async def complete(
        self, prompt_ids: Sequence[int], stop_ids: frozenset[int], sampling: Sampling
    ) -> Completion:
        body = {"prompt": list(prompt_ids), "n_predict": sampling.max_tokens}
        async with httpx2.AsyncClient(timeout=600, trust_env=False) as client:
            reply = await client.post(f"{self.url}/completion", json=body | _GREEDY)
        ids = reply.raise_for_status().json()["tokens"]
        return Completion(ids, [0.0] * len(ids), 0)


@contextmanager
def served(
    program: str, model: Path, slots: int, tokens: int, more: Sequence[str]
) -> Iterator[LlamaEngine]:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [program, "-m", model, "--host", "127.0.0.1", "--port", port, "-c", slots * tokens]
    command += ["--parallel", slots, "--threads", torch.get_num_threads(), *OPTIONS, *more]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(list(map(str, command))) as server:
        try:
            while server.poll() is None:
                with suppress(httpx2.TransportError):
                    if httpx2.get(f"{url}/health", trust_env=False).is_success:
                        break
                time.sleep(0.2)
            yield LlamaEngine(url)
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("program")
    parser.add_argument("--json", action="store_true")
    given, more = parser.parse_known_args()  # the rest is for the server
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        bench = Bench(given.data, "builtin:reader", scratch, None)
        run, engines = bench.run_context, []
        adapters = run.swarm_checkpoint, Path(start_model(run.settings, run.folder))
        for adapter, (slots, tokens) in zip(adapters, SLOTS, strict=True):
            write_gguf(adapter, model := scratch / f"{slots}.gguf")
            engines.append(stack.enter_context(served(given.program, model, slots, tokens, more)))

        def on(role: Role, engine: LlamaEngine) -> Role:
            return replace(role, engine=replace(role.engine, engine=engine))

        def on_servers() -> AgentLoop:
            swarm = bench.policies["trained"]()
            top, subagent = map(on, (swarm.orchestrator, swarm.subagent), engines)
            return replace(swarm, orchestrator=top, subagent=subagent)

        figures = {}
        for name, swarm in {"in_process": bench.policies["trained"], "llama": on_servers}.items():
            for kind in ("chain", "wide"):  # the first warms up both roles
                tasks = first(bench.test, kind, 1)
                (episode,) = run_episodes(bench.runner, swarm, tasks, 0, lambda _: None)
            figures[name] = {"rows": episode.width, "score": episode.score}
            figures[name] |= {"tokens": USAGE["output_tokens"](episode)}
            figures[name] |= {"seconds": measured_seconds(episode)}
    show(figures, given.json)


if __name__ == "__main__":
    main()
