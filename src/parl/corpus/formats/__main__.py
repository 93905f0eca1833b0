"""Converts the files named on standard input, with limits on its own memory and time."""

import faulthandler
import json
import sys
from importlib import import_module
from pathlib import Path

from parl.corpus.formats import MAX_SECONDS, READERS, TOO_DEMANDING
from parl.corpus.formats.memory import limit_memory
from parl.errors import ParlError

_DEEPEST_CALLS = 20_000  # a page that never closes its tags nests some thousands deep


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


if __name__ == "__main__":
    sys.setrecursionlimit(_DEEPEST_CALLS)
    replies, sys.stdout = sys.stdout, sys.stderr
    limit_memory()
    for line in sys.stdin:
        faulthandler.dump_traceback_later(MAX_SECONDS, exit=True)  # even from inside a library
        print(json.dumps(convert(Path(json.loads(line)))), file=replies, flush=True)
        faulthandler.cancel_dump_traceback_later()
