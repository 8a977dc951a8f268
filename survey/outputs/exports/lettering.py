"""Text on a PDF page, in whatever alphabet the user wrote it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from arabic_reshaper import ArabicReshaper
from bidi import get_display
from reportlab.lib.colors import HexColor, white
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFError, TTFont
from reportlab.pdfgen.canvas import Canvas

from survey.core.notes import Notes
from survey.outputs.legends import INK_COLOUR

INK = HexColor(INK_COLOUR)
# Wide fonts of Linux, Windows and macOS. Every PDF viewer has Helvetica, but only for Western Europe's letters.
_FONT_FILES = (
    "DejaVuSans.ttf",
    "Garuda.ttf",
    "wqy-microhei.ttc",
    "tahoma.ttf",
    "msyh.ttc",
    "malgun.ttf",
    "Arial Unicode.ttf",
)
# Few fonts have the ligature.
_ARABIC = ArabicReshaper({"delete_harakat": False, "ARABIC LIGATURE ALLAH": False})
_NO_FONT = "This computer has no font for some letters in your names, so the PDF gives their codes, such as \\u0e01."


class Pen:
    def __init__(self, canvas: Canvas, notes: Notes) -> None:
        self.canvas = canvas
        self._notes = notes

    def write(
        self, x: float, y: float, text: str, size: float, width: float = 1e4, bold: bool = False, halo: bool = False
    ) -> None:
        """One line, cut short where it is wider than `width`. With a `halo` it reads on a picture."""
        text, font = self._in_a_font(" ".join(text[:300].split()), bold)
        while len(text) > 1 and pdfmetrics.stringWidth(text, font, size) > width:
            text = text[:-2] + "\N{HORIZONTAL ELLIPSIS}"
        canvas = self.canvas
        canvas.saveState()
        canvas.setFont(font, size)
        if halo:
            canvas.setFillColor(white, 0.85)
            canvas.rect(x - 0.6, y - 0.2 * size, pdfmetrics.stringWidth(text, font, size) + 1.2, size * 1.1, 0, 1)
        canvas.setFillColor(INK, 1)
        canvas.drawString(x, y, text)
        canvas.restoreState()

    def _in_a_font(self, text: str, bold: bool) -> tuple[str, str]:
        western = text.encode("cp1252", "backslashreplace").decode("cp1252")
        if western != text:
            drawn = _left_to_right(text)
            for font in _wide_fonts():
                if all(ord(letter) in font.face.charToGlyph for letter in drawn):
                    return drawn, font.fontName
            self._notes.warn(_NO_FONT)
        return western, "Helvetica-Bold" if bold else "Helvetica"


def _left_to_right(text: str) -> str:
    """A PDF sets letters as they come, so Arabic is joined first, and it and Hebrew are turned around."""
    # Phrase by phrase, or a count or date after a name would turn around with it.
    phrases = re.split(r"([.,:] )", _ARABIC.reshape(text))
    return "".join(get_display(phrase, base_dir="L") for phrase in phrases)


def _wide_fonts() -> Iterator[TTFont]:
    return filter(None, map(_installed, _FONT_FILES))


@cache
def _installed(file_name: str) -> TTFont | None:
    with suppress(TTFError):
        font = TTFont(file_name, file_name)
        pdfmetrics.registerFont(font)
        return font
    return None
