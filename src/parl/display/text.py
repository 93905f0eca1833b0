"""Users' and models' text, with nothing in it that a terminal would obey."""


def printable(text: str) -> str:
    """On one line."""
    return "".join(char if char.isprintable() else " " for char in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
