"""Noticing a server that cuts a long prompt without a word, as Ollama does.

It drops the first messages after the system's, and then the first tokens. The only trace is its
count of prompt tokens, which stays the same when the question is made longer.
"""

import json
from collections.abc import Sequence

from parl.clients.chat_messages import DENSEST_PROSE, Message, Reply
from parl.episode import Transcript

_OLLAMA = "fp_ollama"
# No window is smaller than these, of any server and by Ollama's defaults, even when halved.
_SMALLEST_WINDOW, _SMALLEST_OF_OLLAMA = 256, 1000
_PADDING = " ." * 4


class CutWatch:
    def __init__(self) -> None:
        self._most_read = 0  # the window holds at least as many tokens

    def suspects(self, transcript: Transcript, messages: Sequence[Message], reply: Reply) -> bool:
        """Whether the count leaves enough doubt to spend a short request on it."""
        read, most_read = reply.input_tokens, self._most_read
        self._most_read = max(most_read, read)
        last = transcript.turns[-1] if transcript.turns else None
        before = last.input_tokens if last and not last.kept_turns else 0
        is_ollama = reply.system_fingerprint == _OLLAMA
        if not read or not (is_ollama or max(read, before) >= _SMALLEST_WINDOW):
            return False
        characters = sum(len(" ".join(_text(message).split())) for message in messages)
        # Windows are mostly powers of two, and a cut prompt is within a few tokens of one.
        is_round = any((read + shift).bit_count() == 1 for shift in range(-3, 2))
        if read < max(before, characters / DENSEST_PROSE) or (is_round and read < characters):
            return True
        roles = [message["role"] for message in messages]
        new = messages[-1 - roles[::-1].index("assistant") :] if before else messages
        at_most = before + len(json.dumps(new, ensure_ascii=False).encode())
        may_overflow = at_most > most_read or not before
        return is_ollama and read >= _SMALLEST_OF_OLLAMA and may_overflow


def with_longer_question(messages: Sequence[Message]) -> list[Message]:
    at = [message["role"] for message in messages].index("user")
    longer = messages[at] | {"content": messages[at]["content"] + _PADDING}
    return [*messages[:at], longer, *messages[at + 1 :]]


def _text(message: Message) -> str:
    content = message.get("content")
    return content if isinstance(content, str) else ""
