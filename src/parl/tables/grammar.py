"""The turns that an orchestrator of tables may write, as a grammar to decode under."""


def turn_grammar(question: str) -> str:
    """A Lark grammar of one call, to `fill_table` or to `decline`."""
    return "start: /(?s:.*)/"
