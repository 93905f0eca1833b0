"""What parl asks of transformers' tokenizers, for the plainest of them, without that import."""

import json
from pathlib import Path
from typing import Any

from jinja2.meta import find_undeclared_variables
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer, pre_tokenizers


class QuickTokenizer:
    def __init__(self, folder: Path) -> None:
        """Raises `ValueError` for one that transformers might read otherwise."""
        config = json.loads((folder / "tokenizer_config.json").read_bytes())
        self.name_or_path = str(folder)
        self.backend_tokenizer = backend = Tokenizer.from_file(str(folder / "tokenizer.json"))
        if config["tokenizer_class"] == "GPT2Tokenizer":
            # transformers gives this class GPT-2's way of splitting, whatever the file says.
            spaced = config.get("add_prefix_space", False)
            backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=spaced)
        elif config["tokenizer_class"] not in ("TokenizersBackend", "PreTrainedTokenizerFast"):
            raise ValueError("its class builds a tokenizer of its own")

        self._names = {k: v for k, v in config.items() if k.endswith("_token") and v}
        named = [*self._names.values(), *config.get("extra_special_tokens", ())]
        named += [token["content"] for token in config.get("added_tokens_decoder", {}).values()]
        added = [token.content for token in backend.get_added_tokens_decoder().values()]
        if not all(token in added for token in named):
            raise ValueError("its configuration adds tokens")
        self.eos_token_id = backend.token_to_id(self._names["eos_token"])

        file = folder / "chat_template.jinja"
        self.chat_template = file.read_text("utf-8") if file.exists() else config["chat_template"]
        jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        jinja.globals.clear()
        parsed = jinja.parse(self.chat_template)
        known = {"messages", "add_generation_prompt", *self._names}
        if find_undeclared_variables(parsed) - known or "tojson" in self.chat_template:
            raise ValueError("its chat template needs more than the messages")
        self._template = jinja.from_string(parsed, self._names)

    def apply_chat_template(self, messages: Any, add_generation_prompt: bool, **_: Any) -> str:
        return self._template.render(messages=messages, add_generation_prompt=add_generation_prompt)

    def encode(self, text: str, add_special_tokens: bool) -> Any:
        return self.backend_tokenizer.encode(text, add_special_tokens=add_special_tokens).ids

    def decode(self, ids: list[int]) -> Any:
        return self.backend_tokenizer.decode(ids, skip_special_tokens=False)
