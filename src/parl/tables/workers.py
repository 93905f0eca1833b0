"""What a frozen worker is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from parl.cells import Source
from parl.episode import Turn
from parl.swarm.engine import ChatEngine, Sampling
from parl.tables.plan import Job

# A value with a lower confidence is held back as doubtful.
LEAST_CONFIDENCE = 0.5


@dataclass(frozen=True)
class Field:
    """A labelled value of a passage: a line such as `City: Graz`, or a table's cell."""

    label: str
    span: tuple[int, int]


@dataclass(frozen=True)
class Excerpt:
    """A paragraph, labelled line, list item or table row."""

    source: Source
    fields: tuple[Field, ...] = ()


@dataclass(frozen=True)
class Row:
    """A row's name, and all that a worker may read about it, in the documents' order."""

    name: str
    excerpts: Sequence[Excerpt]
    # What a question may call it. Empty where the name is only a file's, such as scan_0042.
    subject: str = ""


@dataclass(frozen=True)
class Finding:
    """A worker's best passage for a cell. Without a `span`, it found no value."""

    source: Source | None = None
    span: tuple[int, int] | None = None  # in `source.passage`
    confidence: float = 0.0
    verdict: bool | None = None  # for yes/no, what the span says, unless it is itself a yes or no
    doubt: str = ""  # why the value is held back, whatever its confidence
    turn: Turn | None = None  # a generative worker's, with its tokens and cost
    input_tokens: int = 0  # that another kind of model read


@dataclass(frozen=True)
class WorkerSetup:
    """What the function that makes a worker is given."""

    model: str  # these two are from its `[worker.NAME]` table
    system_prompt: str
    has_label: Callable[[str], bool]  # whether any document has a labelled value of that name
    engine: ChatEngine | None  # a generative worker's
    sampling: Sampling


class Worker(ABC):
    """It finds a column's values. Each worker gets the rows that those before it left empty."""

    # A look-up gets all rows at once. Where it is sure of a label, no later worker reads the row,
    # even if the value is blank, and the values may correct the column's guessed type.
    is_lookup = False
    # If so, each row is a call of `read`, side by side with others, and a stop loses no finding.
    reads_rows_apart = False

    @abstractmethod
    async def read(self, job: Job, rows: Sequence[Row]) -> list[Finding]:
        """One for each row. Every row has an excerpt."""
