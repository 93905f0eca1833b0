"""Running heads and feet. Only page numbers and true repeats go, and their first stays."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from parl.corpus.formats.layout.shapes import Block, Cells

_NUMBER = "\0"  # stands for a page's number
_PAGE = r"page|pg|p\.|seite|s\.|página|pagina|pág|strona|sida|sivu|стр|страница|עמוד|صفحة|第"
_NAMED_NUMBER = re.compile(
    rf"(?i)(?<![^\W\d])(?:{_PAGE})\.?:? ?\d{{1,4}}(?![\d,.]\d)(?: ?(?:/|[^\W\d]{{1,4}}) ?\d+\b)?"
)
# Alone, or set off from the rest of the line.
_BARE_NUMBER = re.compile(
    r"(?:^|(?<=[\t|•·])|(?<= [-–—]))[-–—\[( ]*(\d{1,4}|[ivx]{1,6})(?: ?(?:/|of) ?\d+)?"
    r"[-–—\]) ]*?(?=$|[\t|•·]| [-–—] )"
)
_ASKS_NUMBER = re.compile(r"(?i)(?:[:#]|\b(?:n[or]\.?|number|invoice|order|total))\s*$")
_MONEY = re.compile(r"(?<![\d.])\d[\d,]*[.,]\d\d(?![.\d])|[$€£¥] ?\d")


def without_running(pages: list[list[Block]]) -> list[list[Block]]:
    texts = [{at: _text(own) for at, own in enumerate(page) if own.edge} for page in pages]
    keys = list(_without_page_numbers(texts))
    found_on: dict[str, list[int]] = defaultdict(list)
    variants: dict[str, set[str]] = defaultdict(set)
    for number, page in enumerate(keys):
        for key in dict.fromkeys(page.values()):
            found_on[key].append(number)
            variants[_form(key)].add(key)
    # Where each page is a record of its own, two totals or two names may be the same by chance.
    are_records = any(len(own) > max(1, len(pages) / 2) for own in variants.values())
    dropped = set()
    for key, numbers in found_on.items():
        if are_records and (len(numbers) < len(pages) or _MONEY.search(key)) and key != _NUMBER:
            continue
        is_constant = len(variants[_form(key)]) == 1 and len(numbers) >= min(3, len(pages))
        if _NUMBER in key or is_constant:
            dropped |= {(key, number) for number in _repeats(key, numbers, len(pages))}
    return [
        [block for at, block in enumerate(page) if (keys[number].get(at), number) not in dropped]
        for number, page in enumerate(pages)
    ]


def _repeats(key: str, numbers: list[int], count: int) -> list[int]:
    """Of the pages that have this line, those that can do without it."""
    if _NUMBER in key and not re.search(r"\w", key):
        return numbers
    if 4 * len(numbers) > 3 * count:
        only_numbers_pages = numbers[0] > 0 and _NUMBER in key and not re.search(r"\d", key)
        return numbers if only_numbers_pages else numbers[1:]
    step = 2 if len({number % 2 for number in numbers}) == 1 else 1  # left and right may differ
    if len(numbers) * step <= 0.6 * (numbers[-1] - numbers[0]):
        return []
    return [after for last, after in pairwise(numbers) if after - last == step]


def _without_page_numbers(texts: list[dict[int, str]]) -> Iterator[dict[int, str]]:
    """A number without the word "page" is one only if it counts along with the pages."""
    offsets: dict[int, set[int]] = defaultdict(set)
    for number, page in enumerate(texts):
        for found in (found for text in page.values() for found in _BARE_NUMBER.finditer(text)):
            if found[1].isdecimal():
                offsets[int(found[1]) - number].add(number)

    def unnumbered(text: str, number: int) -> str:
        def masked(found: re.Match[str]) -> str:
            if _ASKS_NUMBER.search(text[: found.start()]):
                return found[0]
            if not found[1].isdecimal():
                return _NUMBER if len(texts) > 1 else found[0]
            value = int(found[1])
            is_counting = len(offsets[value - number]) > 1 and value <= len(texts) + 1
            return _NUMBER if is_counting else found[0]

        return _NAMED_NUMBER.sub(_NUMBER, _BARE_NUMBER.sub(masked, text))

    for number, page in enumerate(texts):
        yield {at: unnumbered(text, number) for at, text in page.items()}


def _text(block: Block) -> str:
    return "\t".join(map("\t".join, block.grid.rows)) if isinstance(block, Cells) else block.text


def _form(text: str) -> str:
    """What a line shares with the same line of another record."""
    label, colon, _ = text.partition(":")
    return re.sub(r"\d[\d.,]*", "0", label) + colon
