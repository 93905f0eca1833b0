"""Servers on loopback: a chat endpoint that can misbehave, and a stand-in for vLLM and SGLang."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM


@contextmanager
def serving(answer):
    """`answer(route, body)` gives a reply, or (status, reply, headers). None drops the line."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply({"data": [{"id": name} for name in server.models]})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.seen.append((time.monotonic(), dict(self.headers), body))
            self.reply(answer(self.path, body))

        def reply(self, reply):
            if reply is None:
                return
            status, reply, headers = reply if isinstance(reply, tuple) else (200, reply, {})
            data = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(data)}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *args):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 1024

    with Server(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        server.models = ["m"]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def in_turn(*replies):
    """Gives these replies, and the last one for ever."""
    queue = list(replies)
    return lambda route, body: queue.pop(0) if len(queue) > 1 else queue[0]


def completion(content=None, *calls, finish_reason="stop"):
    """Each call is (name, arguments)."""
    tool_calls = [
        {
            "id": f"call_{number}",
            "type": "function",
            "function": {"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)},
        }
        for number, (name, a) in enumerate(calls)
    ]
    message = {"role": "assistant", "content": content, "tool_calls": tool_calls or None}
    choice = {"message": message, "finish_reason": finish_reason}
    return {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 7}}


def delegating_model(tool, parameter):
    """Gives each capitalised word with a digit to a sub-agent, which calls the tool on it."""

    def answer(route, body):
        prompt = body["messages"][1]["content"]
        results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
        if results:
            return completion(" ".join(result for result in results if result != "created"))
        if "assign_task" not in json.dumps(body.get("tools")):
            return completion(None, (tool, {parameter: prompt}))
        words = [word for word in prompt.split() if word[0].isupper() and word[-1].isdigit()]
        create = ("create_subagent", {"name": "w", "system_prompt": "Work."})
        return completion(
            None, create, *(("assign_task", {"agent": "w", "prompt": w}) for w in words)
        )

    return answer


class TokenServerStandIn:
    """A real model behind the documented routes, sampled in the plainest way.

    Like the real servers, it takes unset sampling fields from a generation config that truncates.
    As SGLang, it acts as if a cancelled request were always still winding down.
    """

    ADMIN_ROUTES = ("/load_lora_adapter", "/unload_lora_adapter", "/update_weights_from_disk")

    def __init__(self, base, processed_logprobs=True, has_admin_key=True, most_adapters=1):
        self.base, self.processed_logprobs = str(base), processed_logprobs
        self.has_admin_key, self.most_adapters = has_admin_key, most_adapters
        self.loaded, self.sampled = [], []
        self.lock = threading.RLock()
        self.restart()

    def restart(self):
        with self.lock:
            self.models = {None: AutoModelForCausalLM.from_pretrained(self.base)}
            self.weight_version, self.has_stale_cache = "default", False

    def __call__(self, route, body):
        route, _, query = route.partition("?")
        if route in self.ADMIN_ROUTES and not self.has_admin_key:
            return 403, {"error": "Forbidden"}, {}
        with self.lock, torch.no_grad():
            return getattr(self, route.strip("/").replace("/", "_"))(**body, **parse_qs(query))

    def v1_load_lora_adapter(self, lora_name, lora_path):
        if lora_name in self.loaded or len(self.models) > self.most_adapters:
            return 400, "a name was used twice, or there is no room", {}
        base = AutoModelForCausalLM.from_pretrained(self.base)
        self.models[lora_name] = PeftModel.from_pretrained(base, lora_path)
        self.loaded.append(lora_name)
        return f"Success: LoRA adapter '{lora_name}' added successfully."

    def v1_unload_lora_adapter(self, lora_name):
        if self.models.pop(lora_name, None) is None:
            return 404, f"The lora adapter '{lora_name}' cannot be found.", {}
        return "Success"

    def v1_completions(self, model, prompt, max_tokens=16, return_token_ids=False, **options):
        if model not in self.models:
            return 404, f"The model `{model}` does not exist.", {}
        ids, logprobs = self.sample(model, prompt, max_tokens, self.processed_logprobs, **options)
        choice = {"text": "", "finish_reason": "stop", "logprobs": {"token_logprobs": logprobs}}
        return {"choices": [choice | {"token_ids": ids if return_token_ids else None}]}

    def load_lora_adapter(self, lora_name, lora_path):
        return {"success": isinstance(self.v1_load_lora_adapter(lora_name, lora_path), str)}

    def unload_lora_adapter(self, lora_name):
        if self.models.pop(lora_name, None) is None:
            problem = f"LoRA with name {lora_name} does not exist."
            return 400, {"success": False, "error_message": problem}, {}
        return {"success": True}

    def update_weights_from_disk(self, model_path, weight_version=None, flush_cache=True):
        if flush_cache:
            return 400, {"success": False, "message": "Cache flush failed"}, {}
        self.weight_version, self.has_stale_cache = weight_version or self.weight_version, True
        self.models[None] = AutoModelForCausalLM.from_pretrained(model_path)
        self.loaded.append(model_path)
        return {"success": True}

    def flush_cache(self, timeout=None):
        if not timeout:
            return 400, "Flush cache failed.", {}
        self.has_stale_cache = False
        return "Cache flushed."

    def generate(self, input_ids, sampling_params, return_logprob, lora_path=None):
        if lora_path not in self.models:
            problem = f"Got LoRA adapter that has never been loaded: {lora_path}"
            return 400, {"error": {"message": problem}}, {}
        most = sampling_params.pop("max_new_tokens")
        ids, logprobs = self.sample(lora_path, input_ids, most, True, **sampling_params)
        triples = [(logprob, id, None) for logprob, id in zip(logprobs, ids, strict=True)]
        about = {"output_token_logprobs": triples, "finish_reason": {"type": "stop"}}
        about["weight_version"] = self.weight_version
        return {"text": "", "output_ids": ids, "meta_info": about}

    def sample(self, name, prompt, most, processed, temperature=0.7, top_k=5, **options):
        ids, logprobs = [], []
        self.sampled.append((name, prompt))
        while len(ids) < most and not set(ids) & set(options["stop_token_ids"]):
            raw = self.models[name](input_ids=torch.tensor([prompt + ids])).logits[0, -1]
            logits = raw / (temperature or 1)
            if top_k > 0:
                logits[logits < logits.topk(top_k).values[-1]] = -torch.inf
            ids.append(int(logits.softmax(-1).multinomial(1) if temperature else logits.argmax()))
            logprobs.append((logits if processed else raw).log_softmax(-1)[ids[-1]].item())
        return ids, logprobs
