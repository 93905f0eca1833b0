"""What earlier releases stored, as this one would have written it."""

import re
from collections.abc import Mapping
from typing import Any

_TOYS = re.compile(r"^parl\.tasks\.(?=(?:geo|demo|countdown)\b)")


def migrated(values: Mapping[str, Any]) -> dict[str, Any]:
    """Settings by their dotted keys."""
    return {
        key: _TOYS.sub("parl.toys.", value) if isinstance(value, str) else value
        for key, value in values.items()
    }
