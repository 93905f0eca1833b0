"""The styles that a web page gives its elements, as far as they change what a reader sees."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import cssselect2
import tinycss2

Declarations = dict[str, str]
# Style sheets raise `sup` in other ways, and hide a whole page only until a script has run.
_BROWSER = """
head, script, style, noscript, template, nav, [role=navigation], rt, rp, datalist, annotation,
annotation-xml, dialog:not([open]), [hidden]:not([hidden=until-found]) { display: none }
address, article, aside, blockquote, body, caption, center, dd, details, div, dl, dt, fieldset,
figcaption, figure, footer, form, header, hgroup, hr, legend, li, main, menu, ol, p, section,
summary, td, th, tr, ul { display: block }
button, input, select, textarea { display: inline-block }
sup { vertical-align: super !important }
sub { vertical-align: sub !important }
html, body { display: block !important; visibility: visible !important; opacity: 1 !important }
s, del, strike { text-decoration: line-through }
b, strong, th, thead { font-weight: bold }
"""
_GAPS = [f"{kind}-{side}" for kind in ("margin", "padding") for side in ("left", "right")]
_READ = {"display", "visibility", "opacity", "font-size", "font-weight", "vertical-align", *_GAPS}
_READ |= {"text-decoration", "text-decoration-line", "float", "margin", "padding"}
_READ |= {"font", "position", "top", "left"}
_SAME = {"text-decoration-line": "text-decoration", "font": "font-size"}
_INHERITED = ("visibility", "font-size", "font-weight")


def styles_of(page: Any) -> dict[Any, Declarations]:
    """By the page's own sheets and attributes. A sheet that it only links to is not fetched."""
    matcher = cssselect2.Matcher()
    own = [sheet for sheet in page.iter("style") if _is_screen(sheet.get("media", ""))]
    for origin, text in [(0, _BROWSER), *((1, sheet.text or "") for sheet in own)]:
        for rule in _rules(tinycss2.parse_stylesheet(text)):
            if declarations := _declarations(rule.content):
                with suppress(cssselect2.SelectorError):  # a browser skips such a rule too
                    for selector in cssselect2.compile_selector_list(rule.prelude):
                        matcher.add_selector(selector, (origin, declarations))
    styles: dict[Any, Declarations] = {}
    for wrapper in cssselect2.ElementWrapper.from_html_root(page).iter_subtree():
        element = wrapper.etree_element
        matches = [payload for *_, pseudo, payload in matcher.match(wrapper) if not pseudo]
        matches += [(2, _declarations(element.get("style")))] if element.get("style") else []
        given = [
            (is_important, origin or 3 * is_important, name, value)
            for origin, rule in matches
            for name, value, is_important in rule
        ]
        above = styles.get(element.getparent(), {})
        styles[element] = {name: above[name] for name in _INHERITED if name in above} | {
            name: value for *_, name, value in sorted(given, key=lambda one: one[:2])
        }
    return styles


def has_gap(style: Declarations) -> bool:
    """Whether space is kept beside an element that lies in a line."""
    sizes = (style.get(name, "0") for name in ("margin", "padding", *_GAPS))
    return not all(is_zero(part) or part[0] == "-" for size in sizes for part in size.split())


def is_zero(size: str) -> bool:
    return "0" in size and not size.strip("0.%abcdefghijklmnopqrstuvwxyz")


def is_lifted(style: Declarations) -> bool:
    """Whether it is set above the line by other means than `super`."""
    is_moved = style.get("position") == "relative" and style.get("top", "").startswith("-")
    align = style.get("vertical-align", "0")
    return is_moved or align.endswith("top") or (align[:1] in ".0123456789" and not is_zero(align))


def _rules(rules: list[Any]) -> Iterator[Any]:
    for rule in rules:
        if rule.type == "qualified-rule":
            yield rule
        elif rule.type == "at-rule" and rule.content:
            is_media = rule.lower_at_keyword == "media"
            if rule.lower_at_keyword == "layer" or (
                is_media and _is_screen(tinycss2.serialize(rule.prelude))
            ):
                yield from _rules(tinycss2.parse_rule_list(rule.content))


def _is_screen(media: str) -> bool:
    """A wide one."""
    queries = media.lower().split(",")
    return any(
        not any(word in query for word in ("print", "max-", "speech", "<")) for query in queries
    )


def _declarations(content: Any) -> list[tuple[str, str, bool]]:
    return [
        (
            _SAME.get(one.lower_name, one.lower_name),
            tinycss2.serialize(one.value).strip().lower(),
            one.important,
        )
        for one in tinycss2.parse_blocks_contents(content)
        if one.type == "declaration" and one.lower_name in _READ
    ]
