"""PowerPoint files. Each slide is a page, with its speaker's notes."""

import re
from collections.abc import Iterator
from pathlib import Path

from parl.corpus.formats.blocks import Block, Heading, flattened
from parl.corpus.formats.drawings import graphic, is_large, paragraphs
from parl.corpus.formats.markdown import Converted, Writer, check_pages
from parl.files.office import Element, Part, attribute, child, children, is_on, main_part, tag_of


def read_pptx(path: Path) -> Converted:
    writer = Writer([])
    with main_part(path, path) as deck:
        slides = children(deck.xml, "sldIdLst/sldId")
        check_pages(len(slides))
        for number, slide in enumerate(map(deck.target, slides), start=1):
            writer.new_page()
            if slide and is_on(slide.xml.get("show", "1")):
                left_out: list[str] = []
                writer.write(_blocks(slide, child(deck.xml, "sldSz"), number == 1, left_out))
                writer.left_out += (f"slide {number} has {kind}" for kind in left_out)
            else:
                writer.left_out.append(f"slide {number} is {'hidden' if slide else 'missing'}")
    writer.pages = writer.pages or [[]]
    return writer.finish(is_paged=True)


def _blocks(slide: Part, size: Element, is_first: bool, left_out: list[str]) -> Iterator[Block]:
    shapes = (shape for shape in children(slide.xml, "cSld/spTree/*") if _is_in(shape, size))
    seen = [inner for shape in shapes for inner in _seen(shape)]
    titles = [shape for shape in seen if _role(shape) in ("title", "ctrTitle")] or _heading(seen)
    for shape in sorted(seen, key=lambda shape: shape not in titles):
        text, role = paragraphs(child(shape, "txBody")), _role(shape)
        if shape in titles:
            yield Heading(1 if is_first and role == "ctrTitle" else 2, flattened(text))
        elif role != "sldNum":
            yield from text
        yield from graphic(slide, child(shape, "graphic/graphicData"), left_out)
        if tag_of(shape) == "pic" and is_large(child(shape, "spPr/xfrm/ext")):
            left_out.append("a picture")
    for notes in slide.related("notesSlide"):
        for shape in children(notes.xml, "cSld/spTree/sp"):
            yield from paragraphs(child(shape, "txBody")) if _role(shape) == "body" else ()
    left_out += ["comments"] * bool(slide.related("comments"))


def _heading(shapes: list[Element]) -> list[Element]:
    """A few words at the top, so that the slide does not fall under the last one's title."""
    tops = [(int(off.get("y")), own) for own in shapes for off in children(own, ".//xfrm/off")]
    if len(tops) < 2:
        return []
    _, top = min(tops, key=lambda pair: pair[0])
    text = flattened(paragraphs(child(top, "txBody")))
    return [top] if re.fullmatch(r"[^\W\d][^:\n]{1,60}", text) else []


def _seen(shape: Element) -> Iterator[Element]:
    if tag_of(shape) == "AlternateContent":
        yield from (inner for chosen in shape[0] for inner in _seen(chosen))
    elif not is_on(attribute(child(shape, "*/cNvPr"), "hidden")):
        is_group = tag_of(shape) == "grpSp"
        yield from (inner for own in shape for inner in _seen(own)) if is_group else [shape]


def _role(shape: Element) -> str:
    return attribute(child(shape, "*/nvPr/ph"), "type")


def _is_in(shape: Element, slide: Element | None) -> bool:
    """Authors park drafts beside a slide, where no audience sees them."""
    box = next(iter(children(shape, "*/xfrm") + children(shape, "xfrm")), None)
    if slide is None or box is None:
        return True
    for axis in "xy":
        start = int(attribute(child(box, "off"), axis, "0"))
        length = int(attribute(child(box, "ext"), f"c{axis}", "0"))
        if start + length < 0 or start >= int(slide.get(f"c{axis}")):
            return False
    return True
