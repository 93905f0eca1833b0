"""Keeping a turn to a grammar, by llguidance."""

from functools import lru_cache

from llguidance import LLMatcher, LLParserLimits, LLTokenizer

# The usual limits refuse a question of a few thousand names.
_LIMITS = LLParserLimits(initial_lexer_fuel=1 << 30, step_lexer_fuel=1 << 30, verbose_errors=False)


class Guide:
    """One turn's place in its grammar. Once that is complete, only the end of turn may follow."""

    def __init__(self, vocabulary: LLTokenizer, grammar: str) -> None:
        self._matcher = LLMatcher(vocabulary, grammar, log_level=0, limits=_LIMITS)
        self._look_ahead()

    def advance(self, token: int) -> None:
        self._matcher.consume_token(token)
        self._look_ahead()

    def admitted(self, draft: list[int]) -> list[int]:
        """As much of a draft as could come next."""
        return draft[: self._matcher.validate_tokens(draft)]

    @property
    def forced(self) -> int | None:
        """The next token, if there is no choice."""
        bits = int.from_bytes(self.mask, "little")
        return None if bits & (bits - 1) else bits.bit_length() - 1

    def _look_ahead(self) -> None:
        # A bit for each token, lowest first, set if it may come next.
        self.mask = _shared(self._matcher.compute_bitmask())
        if self._matcher.is_error():
            raise ValueError(f"the turn's grammar failed: {self._matcher.get_error()}")


@lru_cache(maxsize=1024)
def _shared(mask: bytes) -> bytes:
    """Turns keep their masks for the learner, and most of those are equal."""
    return mask
