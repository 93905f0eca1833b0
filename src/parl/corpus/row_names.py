"""Which columns name a table's rows where the first does not, as in Region, City, Population."""

from collections import Counter
from collections.abc import Sequence

_MOST_COLUMNS = 5
# With this share of its rows in groups, a table is laid out by them, and a row that happens to be
# alone in its group is named like the others.
_GROUPED_SHARE = 0.25


def naming_columns(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[tuple[int, ...]]:
    """For each row, the next columns that it takes to tell it from those with its first value."""
    firsts = Counter(row[0] for row in rows)
    grouped = [row for row in rows if firsts[row[0]] > 1]
    is_form = len(header) == 2 and header[1].casefold() in ("", "value")
    columns, alike, distinct = list[int](), grouped, len({row[0] for row in grouped})
    for column in range(1, 0 if is_form else min(len(header), _MOST_COLUMNS)):
        if not alike:
            break
        # Figures are what is asked for. Right after the first column, they may be a year or an id.
        is_worded = 2 * sum(any(map(str.isalpha, row[column])) for row in grouped) >= len(grouped)
        if not (is_worded or (column == 1 and len(header) > 2)):
            continue
        keys = [(row[0], row[column], *(row[at] for at in columns)) for row in grouped]
        if len(counts := Counter(keys)) > distinct:
            alike = [key for key in keys if counts[key] > 1]
            columns, distinct = [*columns, column], len(counts)
    naming, is_grouped = tuple(columns), len(grouped) >= _GROUPED_SHARE * len(rows)
    return [naming if is_grouped or firsts[row[0]] > 1 else () for row in rows]
