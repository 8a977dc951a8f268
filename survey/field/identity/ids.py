"""Short codes that name one plant, flight or camera, and can't be mistaken for another."""

import hashlib
import re
from collections.abc import Sequence
from itertools import islice

import numpy as np
import pandas as pd

from survey.core.bands import Bands
from survey.core.grid import Window
from survey.scene.base import Scene

# No I, L, O or U, which are misread on paper. With a letter first, no spreadsheet takes a code for a number or date.
ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
CODE_LENGTH = 8
PLANT_ID = re.compile(f"P[{ALPHABET}]{{{CODE_LENGTH}}}")


def imagery_id(scene: Scene) -> str:
    """A code for a scene's pixels and their place, whatever the file format, value scale or settings."""
    grid = scene.grid
    corners = np.round(grid.to_lonlat([0, grid.height], [0, grid.width]), 7)
    digest = hashlib.sha256(repr((grid.height, grid.width, corners.tolist())).encode())
    spots = (0.5 + np.outer(np.arange(40), [0.755, 0.570])) % 1 * [grid.height, grid.width]
    patches = (scene.read(Window(int(row), int(col), 8, 64), [scene.bands.colour[1]]) for row, col in spots)
    brighter_to_the_right = (np.diff(patch.reflectance()[0]) > 0 for patch in patches)
    # Spots that are empty or flat say nothing.
    for pattern in islice(filter(np.any, brighter_to_the_right), 3):
        digest.update(np.packbits(pattern).tobytes())
    return "M" + digest.hexdigest()[:10].upper()


def sensor_id(bands: Bands) -> str:
    """A code that two flights share if their spectra can be compared."""
    described = repr((np.round(bands.wavelengths_nm).tolist(), bands.is_reflectance))
    return hashlib.sha256(described.encode()).hexdigest()[:12]


def new_ids(lon: np.ndarray, lat: np.ndarray, imagery: str, taken: Sequence[str] = ()) -> np.ndarray:
    """An id for each plant, hashed from the imagery and the place where it is first seen.

    An id from other imagery, or of a plant that other settings put elsewhere, therefore matches nothing.
    """
    east, north = (np.round(np.asarray(degrees) * 1e7).astype(np.int64).view(np.uint64) for degrees in (lon, lat))
    hashes = _mix(_mix(_salt(imagery) ^ east) ^ north)
    ids = pd.Series(_spell(hashes), dtype=object)
    while (clashes := ids.duplicated() | ids.isin(taken)).any():
        hashes[clashes] = _mix(hashes[clashes])
        ids[clashes] = _spell(hashes[clashes])
    return ids.to_numpy(copy=True)


def lottery_numbers(ids: np.ndarray, imagery: str) -> np.ndarray:
    """A number for each id that says nothing about its plant: sorting by it gives a repeatable random order."""
    codes = np.fromiter((_sixteen_bytes(name.encode()) for name in ids), "S16", len(ids))
    return _mix(codes.view("<u8").reshape(-1, 2).sum(axis=1) ^ _salt(imagery))


def _sixteen_bytes(name: bytes) -> bytes:
    """A plot or cell may have a name of any length."""
    return name if len(name) <= CODE_LENGTH + 1 else hashlib.sha256(name).digest()[:16]


def _salt(imagery: str) -> np.ndarray:
    return np.frombuffer(hashlib.sha256(imagery.encode()).digest()[:8], "<u8")


def _mix(values: np.ndarray) -> np.ndarray:
    """SplitMix64."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def _spell(hashes: np.ndarray) -> np.ndarray:
    digits = hashes.astype("<u8").view(np.uint8).reshape(-1, CODE_LENGTH) % len(ALPHABET)
    letters = np.full((len(hashes), CODE_LENGTH + 1), ord("P"), np.uint8)
    letters[:, 1:] = np.frombuffer(ALPHABET.encode(), np.uint8)[digits]
    return np.fromiter(map(bytes.decode, letters.view(f"S{CODE_LENGTH + 1}").ravel()), object, len(hashes))
