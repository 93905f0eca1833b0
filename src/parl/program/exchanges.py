"""A program's requests, sorted into the conversations that they continue."""

import asyncio
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b
from operator import add
from typing import Any, NamedTuple

from parl.episode import Call, StopReason, Transcript, Turn
from parl.swarm.thinking import split_thinking
from parl.wire.chats import Chat
from parl.wire.replies import Output


class Path(NamedTuple):
    """The length of the longest chain of turns up to some point, by each measure."""

    steps: int = 0
    tokens: int = 0
    seconds: float = 0.0  # modelled

    def plus(self, other: "Path") -> "Path":
        return Path(*map(add, self, other))

    def joined(self, other: "Path") -> "Path":
        pairs: Any = zip(self, other, strict=True)
        return Path(*map(max, pairs))


@dataclass(eq=False)
class Exchange:
    """One request and its reply. `asked` and `answered` are places in the order of events."""

    role: str
    chat: Chat
    key: bytes
    asked: int
    before: Transcript  # what the model reads
    parent: "Exchange | None" = None  # the same agent's previous one
    appends: bool = False  # whether its tokens go on from the parent's
    child: "Exchange | None" = None
    is_on_top: bool = False  # whether it is one of the orchestrator's turns
    serves: "tuple[Exchange, int] | None" = None  # the call that started its agent
    is_first_for_its_call: bool = False
    served: set[int] = field(default_factory=set)  # its own calls that started an agent
    begins: Path = field(default_factory=Path)
    answered: float = math.inf
    turn: Turn | None = None
    output: Output | None = None
    refusal: StopReason | None = None
    work: "asyncio.Task[Output] | None" = None
    listeners: int = 0
    is_delivered: bool = False

    @cached_property
    def first(self) -> "Exchange":
        return self.parent.first if self.parent else self

    @cached_property
    def given(self) -> str:
        """What the client wrote that the agent has not read before."""
        opening = self.chat.opening
        texts = [] if self.parent else [opening.system_prompt, opening.prompt]
        for turn in opening.earlier[-1 if self.parent else 0 :]:
            texts += [turn.follow_up, *(call.result or "" for call in turn.calls)]
            texts += [] if self.parent else [turn.text]
        return "\n".join(texts)

    @property
    def calls(self) -> Sequence[Call]:
        return self.output.calls if self.output else ()

    @property
    def reply(self) -> str:
        return self.output.text.strip() if self.output else ""

    @property
    def ends(self) -> Path:
        assert self.turn
        return self.begins.plus(Path(1, self.turn.tokens, self.turn.modelled_seconds))

    @property
    def cut_off(self) -> StopReason | None:
        """Unless the client itself asked for no more."""
        turn = self.turn
        return turn.cut_off if turn and turn.tokens != self.chat.request.max_tokens else None

    @property
    def conversation(self) -> "list[Exchange]":
        """This one and the agent's later ones."""
        chain = [self]
        while chain[-1].child:
            chain.append(chain[-1].child)
        return chain

    def completed_by(self, sent_back: Turn | None) -> Turn:
        """Its turn as it was sampled, with the results and the message that the client added."""
        assert self.turn
        assert self.output
        delivered, calls = self.output.calls, []
        results = iter([c.result for c in sent_back.calls] if sent_back else ())
        written = delivered if self.chat.demands_a_call else self.turn.calls if delivered else ()
        ids = (call.id for call in delivered)
        for call in written:
            calls.append(call := replace(call, malformed=call.failed))
            if call.failed:
                continue
            if id := next(ids, None):
                call.id, call.result = call.id or id, next(results, None)
            else:
                call.fail("not run: the limit is 1 per turn")
        attached, follow_up = (
            self.turn.attached[: 1 + len(calls)],
            sent_back and sent_back.follow_up,
        )
        return replace(self.turn, calls=calls, attached=attached, follow_up=follow_up or "")


@dataclass
class Exchanges:
    """Those of one rollout, in the order of their arrival."""

    all: list[Exchange] = field(default_factory=list)
    _by_request: dict[bytes, list[Exchange]] = field(default_factory=lambda: defaultdict(list))
    _by_reply: dict[bytes, list[Exchange]] = field(default_factory=lambda: defaultdict(list))
    _by_call: dict[str | None, Exchange] = field(default_factory=dict)

    def of(self, role: str, chat: Chat, says_retry: bool, moment: int) -> Exchange:
        """A new one, unless it is a retry: of the same request whose client left, or of any if the
        client says so. Otherwise an equal request wants another sample."""
        reply_key, key = _keys(role, chat)
        same = self._by_request[key]
        left = [one for one in same if not (one.listeners or one.is_delivered)]
        if tries := left or same * says_retry:
            return tries[-1]
        exchange = Exchange(role, chat, key, moment, chat.transcript(role))
        self._link(exchange, self._by_reply[reply_key])
        self.all.append(exchange)
        same.append(exchange)
        return exchange

    def _link(self, exchange: Exchange, repeated: list[Exchange]) -> None:
        """`repeated` are those whose conversation and reply the request sends back."""
        before = exchange.before
        last = before.turns[-1] if before.turns else Turn("")
        named = self._by_call.get(last.calls[0].id) if last.calls else None
        parent = min(repeated, key=lambda one: (one is not named, bool(one.child)), default=None)
        if parent:
            before.turns = [*parent.before.turns, parent.completed_by(last)]
        # Its history was cut or its prompt changed, but it is the agent that made that call.
        elif named and named.role == exchange.role:
            parent = named
        if parent and not parent.child:  # a branch is another agent
            exchange.parent, exchange.appends, parent.child = parent, bool(repeated), exchange

    def equals_before(self, exchange: Exchange) -> int:
        return self._by_request[exchange.key].index(exchange)

    def note_reply(self, exchange: Exchange, turn: Turn, output: Output) -> None:
        exchange.turn, exchange.output = turn, output
        self._by_call |= {call.id: exchange for call in output.calls}
        # The client does not get a stop sequence, and so cannot send all of the turn back.
        if output.calls or output.text == turn.text:
            self._by_reply[_with_turn(exchange.key, output.text, output.calls)].append(exchange)


def _keys(role: str, chat: Chat) -> tuple[bytes, bytes]:
    """Digests of the conversation: up to the end of the model's last turn, and whole."""
    opening = chat.opening
    reply_key, key = b"", _digest(b"", role, opening.tools, opening.system_prompt, opening.prompt)
    for turn in opening.earlier:
        reply_key = _with_turn(key, turn.text, turn.calls)
        key = _digest(reply_key, [call.result for call in turn.calls], turn.follow_up)
    return reply_key, key


def _with_turn(key: bytes, text: str, calls: Sequence[Call]) -> bytes:
    """Clients drop thinking and the words before a call, and write its JSON in their own way."""
    said = [(call.name, call.arguments) for call in calls] or split_thinking(text)[1].strip()
    return _digest(key, said)


def _digest(key: bytes, *values: object) -> bytes:
    text = json.dumps(values, sort_keys=True)
    # JavaScript writes 2.0 as 2.
    plain = json.dumps(json.loads(text, parse_float=_whole_as_int))
    return blake2b(key + plain.encode(), digest_size=16).digest()


def _whole_as_int(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number
