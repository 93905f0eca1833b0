"""Converts the files named on standard input, with limits on its own memory and time."""

import json
import resource
import sys
import time
from importlib import import_module
from pathlib import Path

from parl.corpus.formats import MAX_MEMORY_MIB, MAX_SECONDS, READERS, TOO_DEMANDING
from parl.errors import ParlError


def convert(path: Path) -> dict[str, object]:
    module, function = READERS[path.suffix.lower()]
    read = getattr(import_module(f"parl.corpus.formats.{module}"), function)
    try:
        return dict(read(path)._asdict())
    except ParlError as error:
        return {"problem": str(error).removeprefix(str(path)).lstrip(":, ")}
    except Exception as error:  # a damaged file can make these libraries raise anything
        is_large = MemoryError in (type(error), type(error.__context__))
        return {"problem": TOO_DEMANDING if is_large else f"cannot be read: {error!r:.200}"}


def limit(kind: int, most: int) -> None:
    hard = resource.getrlimit(kind)[1]
    resource.setrlimit(kind, (most if hard == resource.RLIM_INFINITY else min(most, hard), hard))


if __name__ == "__main__":
    replies, sys.stdout = sys.stdout, sys.stderr
    limit(resource.RLIMIT_CORE, 0)
    limit(resource.RLIMIT_DATA, MAX_MEMORY_MIB << 20)
    for line in sys.stdin:
        limit(resource.RLIMIT_CPU, int(time.process_time()) + MAX_SECONDS)
        print(json.dumps(convert(Path(json.loads(line)))), file=replies, flush=True)
