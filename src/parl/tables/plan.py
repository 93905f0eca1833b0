"""What an orchestrator asks for: the rows, a job for each column, and what to compute."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, PositiveInt

from parl.cells import ColumnType

ITEM = "{item}"
# Between the first and the last name of a list, it stands for all that the request has between.
THROUGH = " ... "
MOST_COLUMNS = 50
Comparison = Literal["is", "is not", "over", "under", "at least", "at most"]
ANY = "any"  # "is any" keeps the rows that have a value, and "is not any" those that have none


class Job(BaseModel, frozen=True, extra="forbid"):
    """How one column is read, and what is done with it."""

    name: Annotated[str, Field(min_length=1, description="The heading, in the user's words.")]
    type: ColumnType = "text"
    question: Annotated[str, Field(description="Asked of each row, which is {item} in it.")] = ""
    query: Annotated[str, Field(description="Words that the documents would use for it.")] = ""
    worker: Annotated[str, Field(description="By default each is tried, until one finds it.")] = ""
    where: Annotated[
        dict[Comparison, str],
        Field(description='Keeps the rows whose value meets all of these. "any" is any value.'),
    ] = {}
    sort: Literal["", "ascending", "descending"] = ""


class Plan(BaseModel, frozen=True, extra="forbid"):
    key: Annotated[str, Field(description="What a row is, such as supplier.")] = "name"
    rows: Annotated[
        list[str] | Literal["all", "previous"],
        Field(description="Names, all that the documents have, or those of the previous table."),
    ]
    via: Annotated[
        str, Field(description="A field of the named rows, whose values are the rows instead.")
    ] = ""
    columns: Annotated[list[Job], Field(max_length=MOST_COLUMNS)]
    limit: PositiveInt | None = None
    answer: Annotated[
        Literal["table", "value", "count", "later"],
        Field(description="What the user gets. With later, you see the table and go on."),
    ] = "table"
