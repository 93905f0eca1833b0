"""Keys in a message that a model will read or a run folder will keep."""

import os
import re

_HIDDEN = "***"
_SHORTEST = 8  # a shorter value may as well be an ordinary word
_SECRET_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD)$", re.IGNORECASE)
_NAMED = r"(?:api[-_]?key|access[-_]?key|token|secret|password)"
# Each has the words before the secret as its group. `$NAME` only names one.
_WRITTEN_OUT = [
    re.compile(r"(://[^\s/:@]{0,128}:)(?!\$)[^\s/@]{1,256}(?=@)"),
    re.compile(
        rf"((?:[?&](?:key|sig|signature)|{_NAMED})=|--[\w-]{{0,32}}{_NAMED} |Bearer )"
        rf"(?!\$)[^\s&'\"]{{{_SHORTEST},}}",
        re.IGNORECASE,
    ),
]


def without_secrets(text: str) -> str:
    """Hides the values of the environment's keys, and what an address or a flag calls a key."""
    values = (os.environ[name].strip() for name in os.environ if _SECRET_VARIABLE.search(name))
    for value in sorted(values, key=len, reverse=True):
        text = text.replace(value, _HIDDEN) if len(value) >= _SHORTEST else text
    for pattern in _WRITTEN_OUT:
        text = pattern.sub(rf"\1{_HIDDEN}", text)
    return text
