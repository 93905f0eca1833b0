"""Pictures of text, read by the models that come with the `ocr` extra."""

import math
import os
import re
import time
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from parl.corpus.formats import MAX_SECONDS
from parl.corpus.formats.layout.document import document_of
from parl.corpus.formats.layout.page import blocks_of
from parl.corpus.formats.layout.shapes import Block, Box, Glyph, Sheet
from parl.corpus.formats.markdown import Converted, check_pages
from parl.errors import MissingExtra, ParlError, require

LONGEST_SIDE = 2000  # in pixels
NO_TEXT, UNSURE = " in which OCR found no text", "lines that OCR could not read"
_SURE, _UPRIGHT = 0.85, 0.9  # the confidence of a line, and of a page that is the right way up
_BODY_SIZE, _HEADING_SCALE = 10.0, 1.4
_MODELS = {"Det": "PP-OCRv6_det_small.onnx", "Rec": "PP-OCRv6_rec_small.onnx"}


class _Line(NamedTuple):
    text: str
    confidence: float
    corners: np.ndarray  # clockwise from the top left
    words: Sequence[tuple[str, float, Any]]

    @property
    def sides(self) -> tuple[float, float]:
        return math.dist(*self.corners[:2]), math.dist(*self.corners[1:3])

    @property
    def is_tall(self) -> bool:
        return self.sides[1] > 1.5 * self.sides[0] and len(self.text) > 1


def read_picture(path: Path) -> Converted:
    """A TIFF file's pictures are its pages."""
    end, pages, left_out = deadline(), list[list[Block]](), []
    with Image.open(path) as file:
        frames = ImageSequence.Iterator(file) if file.format == "TIFF" else [file]
        check_pages(getattr(file, "n_frames", 1))
        for number, frame in enumerate(frames, start=1):
            if reason := obstacle(end):
                if not pages:
                    raise ParlError(f"is a picture{reason}")
                left_out.append(f"pages from {number}: a picture{reason}")
                break
            blocks, is_whole = recognise(_on_white(frame), pages[-1] if pages else [])
            pages.append(blocks)
            if not (blocks and is_whole):
                left_out.append(f"page {number}: {UNSURE if blocks else f'a picture{NO_TEXT}'}")
    if not any(pages):
        raise ParlError(f"is a picture{NO_TEXT}")
    return document_of(pages, left_out)


def deadline() -> float:
    """OCR stops before the converter would be stopped, so that the pages read so far are kept."""
    return time.monotonic() + 0.8 * MAX_SECONDS


def obstacle(end: float) -> str:
    """Why a picture cannot be read now, as the rest of a sentence about it."""
    try:
        _library()
    except MissingExtra as error:
        return f"; {error}"
    return ", past the time that OCR may take; split the file" * (time.monotonic() > end)


def recognise(picture: Image.Image, before: Sequence[Block] = ()) -> tuple[list[Block], bool]:
    """A grey picture's blocks, and whether every line of it was legible."""
    if not np.ptp(np.asarray(picture)):
        return [], True
    picture, lines = _upright(picture)
    sure = [line for line in lines if line.confidence >= _SURE]
    if not sure:
        return [], not lines
    slopes = [line.corners[1] - line.corners[0] for line in sure if len(line.text) > 10]
    skew = median(math.atan2(dy, dx) for dx, dy in slopes) if slopes else 0.0
    # Boxes are about 1.3 letter sizes high. Lengths are scaled to give text its usual size.
    scale = _BODY_SIZE * 1.3 / median(line.sides[1] for line in sure)
    sheet = Sheet(Box(0, 0, picture.width * scale, picture.height * scale))
    cos, sin, centre = math.cos(skew), math.sin(skew), np.array(picture.size) / 2
    turn = np.array([[cos, -sin], [sin, cos]])

    def placed(corners: Any) -> Box:
        return Box.around((((np.array(corners) - centre) @ turn + centre) * scale).tolist())

    for line in sorted(sure, key=lambda line: placed(line.corners).centre[1]):
        box, size = placed(line.corners), min(line.sides) * scale / 1.3
        if line.is_tall:
            box = box.turned(90)
            sheet.glyphs.append(Glyph(line.text, box.x0, box.x1, box.bottom, _BODY_SIZE, 90))
        else:
            boxes = [placed(corners) for _, _, corners in line.words]
            sheet.glyphs += _glyphs(line, box, boxes, size)
    level = picture.rotate(math.degrees(skew), Image.Resampling.BILINEAR, fillcolor=255)
    sheet.strokes = list(_strokes(level, scale))
    is_whole = all(line.confidence >= _SURE or len(line.text) < 3 for line in lines)
    return blocks_of(sheet, before), is_whole


def _upright(picture: Image.Image) -> tuple[Image.Image, list[_Line]]:
    """Turned so that its text reads best. The library turns a tall line to the left itself."""

    def confidence(lines: list[_Line]) -> float:
        letters = sum(len(line.text) for line in lines)
        return sum(line.confidence * len(line.text) for line in lines) / (letters + 1)

    lines = _lines(picture)
    is_sideways = sum(len(line.text) * (1 if line.is_tall else -1) for line in lines) > 0
    is_sure = sum(line.confidence >= _UPRIGHT for line in lines) >= 0.7 * len(lines)
    if is_sure and not is_sideways:
        return picture, lines
    angles = [180] if not is_sideways else [90] if is_sure else [90, 270]
    turned = (picture.rotate(angle, expand=True) for angle in angles)
    readings = [(picture, lines)] * (not is_sideways) + [(own, _lines(own)) for own in turned]
    return max(readings, key=lambda reading: confidence(reading[1]))


def _lines(picture: Image.Image) -> list[_Line]:
    found = _engine()(np.asarray(picture.convert("RGB")))
    if not getattr(found, "txts", None):
        return []
    words = found.word_results if len(found.word_results) == len(found) else [()] * len(found)
    parts = zip(found.txts, found.scores, found.boxes, words, strict=True)
    return [_Line(*part) for part in parts]


def _glyphs(line: _Line, box: Box, words: list[Box], size: float) -> Iterator[Glyph]:
    """One for each stretch of the line without a wide gap, since one line may cross cells."""
    size = round(size) if size > _HEADING_SCALE * _BODY_SIZE else _BODY_SIZE
    base, pad = box.centre[1] + 0.3 * size, 0.15 * size
    starts = [found.start() for found in re.finditer(r"\S+", line.text)]
    text_at, x0 = 0, box.x0 + pad
    for at in range(1, len(words)) if len(words) == len(starts) else ():
        if words[at].x0 - words[at - 1].x1 > size:
            yield Glyph(line.text[text_at : starts[at]].strip(), x0, words[at - 1].x1, base, size)
            text_at, x0 = starts[at], words[at].x0
    yield Glyph(line.text[text_at:].strip(), x0, box.x1 - pad, base, size)
    yield Glyph(" ", box.x1 - pad, box.x1, base, size)


def _strokes(picture: Image.Image, scale: float) -> Iterator[Box]:
    """Long thin lines of ink, such as a table's rules."""
    cv2 = require("cv2", "ocr")
    ink = cv2.adaptiveThreshold(
        np.asarray(picture), 255, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY_INV, 31, 20
    )
    length = max(round(2.2 * _BODY_SIZE / scale), 3)
    for shape in ((1, length), (length, 1)):
        kept = cv2.morphologyEx(ink, cv2.MORPH_OPEN, np.ones(shape, np.uint8))
        for x, y, width, height, area in cv2.connectedComponentsWithStats(kept)[2][1:].tolist():
            if area / max(width, height) * scale < 3:
                yield Box(x * scale, y * scale, (x + width) * scale, (y + height) * scale)


def _on_white(frame: Image.Image) -> Image.Image:
    picture = ImageOps.exif_transpose(frame)
    if picture.mode.startswith("I"):
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    picture = picture.convert("LA" if picture.has_transparency_data else "L")
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    ground = Image.new("L", picture.size, 255)
    ground.paste(picture, mask=picture if picture.mode == "LA" else None)
    return ground


def _library() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or ONNX Runtime reports its use to its makers
    return require("rapidocr", "ocr")


@cache
def _engine() -> Any:
    rapidocr = _library()
    require("onnxruntime", "ocr").disable_telemetry_events()
    # Without a model's path, the library may download one.
    models = Path(rapidocr.__file__).parent / "models"
    settings: dict[str, object] = {
        f"{part}.model_path": str(models / name) for part, name in _MODELS.items()
    }
    settings |= {"Global.use_cls": False, "Global.text_score": 0.0, "Global.log_level": "error"}
    settings |= {"Global.return_word_box": True, "Rec.rec_batch_num": 1}
    # Files are converted side by side, and each thread reserves memory.
    settings["EngineConfig.onnxruntime.intra_op_num_threads"] = 1
    return rapidocr.RapidOCR(params=settings)
