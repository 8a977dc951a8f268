"""Which filter a three-channel camera had, where the mosaic or the files beside it say so."""

import re
from pathlib import Path

from survey.formats.images.camera_tags import camera_text
from survey.formats.images.image import Image
from survey.formats.names import words
from survey.formats.text import read_text

MAX_CAMERAS_MB = 16
_FILTERS = {"rgn", "grn", "ocn", "ngb", "nrg", "cir"}
# MAPIR's models end in their filter, as `Survey3W_RGN` does.
_MAPIR_MODEL = re.compile(r"survey ?\d[wn]?[_ ](rgb|rgn|ocn|ngb)", re.IGNORECASE)


def filter_of_camera(image: Image, files: list[Path]) -> str | None:
    """By the model in the file's tags, or in OpenDroneMap's list of cameras. None if they differ."""
    lists = [path for path in files if path.name == "cameras.json" and image.path.is_relative_to(path.parent)]
    texts = [camera_text(image), *(read_text(path, MAX_CAMERAS_MB) for path in lists)]
    named = {name.lower() for text in texts for name in _MAPIR_MODEL.findall(text)}
    return named.pop() if len(named) == 1 and named <= _FILTERS else None


def filter_in_name(path: Path) -> str | None:
    """A hint only: such a word may also be a field's code."""
    return next((word for word in words(path.stem) if word in _FILTERS), None)
