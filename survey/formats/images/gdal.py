"""The one door to GDAL for users' images.

Left to itself GDAL picks a reader by content and opens any sidecar (`.ovr`, `.msk`, `.aux`) the same way, and some
readers fetch URLs or run Python. Here it gets only readers of self-contained formats, and sees no sidecars.
"""

import logging
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from survey.core.errors import InputError, require_utf8
from survey.core.grid import Window

DRIVERS = ("GTiff", "PNG", "JPEG", "JP2OpenJPEG", "WEBP", "BMP", "HFA", "GPKG", "MBTiles", "netCDF", "NITF", "AAIGrid")
CACHE_BYTES = 64 << 20
OPEN_FILES_PER_THREAD = 16

_OPTIONS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_PAM_ENABLED": "NO",
    "GDAL_VRT_ENABLE_PYTHON": "NO",
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "YES",
}
# GDAL only warns of these, and hands back grey or zeros for what it could not decode.
_DAMAGE = ("corrupt jpeg", "premature end", "tifffetchdirectory", "tiffreaddirectory:failed", "io error")
_LOGGERS = ("rasterio._env", "rasterio._err", "tifffile")
_thread = threading.local()


class _Borrowed:
    """Settings of the whole process, which are ours while any thread works with GDAL and the caller's again after."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._undo = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                # GDAL's own default is a twentieth of the machine's memory, which a large mosaic fills.
                self._undo.callback(set_gdal_config, "GDAL_CACHEMAX", get_gdal_config("GDAL_CACHEMAX"))
                set_gdal_config("GDAL_CACHEMAX", CACHE_BYTES)
                for name in _LOGGERS:
                    self._listen_to(logging.getLogger(name))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()

    def _listen_to(self, logger: logging.Logger) -> None:
        """Collect what is logged on a thread that is inside `guarded`, and keep that off the terminal."""
        wanted_level = logger.getEffectiveLevel()

        def is_passed_on(record: logging.LogRecord) -> bool:
            complaints = getattr(_thread, "complaints", None)
            if complaints is None:
                return record.levelno >= wanted_level
            complaints.append(record.getMessage())
            return False

        self._undo.callback(logger.removeFilter, is_passed_on)
        self._undo.callback(logger.setLevel, logger.level)
        logger.addFilter(is_passed_on)
        # rasterio logs GDAL's errors as information.
        logger.setLevel(min(wanted_level, logging.INFO))


# Any work with large rasters goes inside this. rasterio.Env cannot bound the cache safely while other threads do.
small_cache = _Borrowed()


@contextmanager
def guarded(path: Path) -> Iterator[None]:
    """The surroundings for every GDAL call on a user's file. A failure or a sign of damage is bad input."""
    require_utf8(path)
    outer, _thread.complaints = getattr(_thread, "complaints", None), []
    try:
        with small_cache, rasterio.Env(**_OPTIONS):
            yield
        fault = next((text for text in _thread.complaints if any(sign in text.lower() for sign in _DAMAGE)), None)
    except (RasterioError, CPLE_BaseError, UnicodeError) as error:
        fault = str(error.__cause__ or error)
    finally:
        _thread.complaints = outer
    if fault is None:
        return
    if "not recognized as" in fault:
        cause = "its content is not a GeoTIFF or another image format that is read"
        raise InputError(path, cause, "Copy or export it again as GeoTIFF, or move it out of the flight folder.")
    raise InputError(path, f"it is damaged or cut short ({fault[-200:]})", "Copy or export the file again.")


class _Reader(DatasetReader):
    def _has_gcps_or_rpcs(self) -> bool:
        """Stops rasterio's warning about a missing position. A warnings filter would hold for the whole process."""
        return True


def open_dataset(path: Path, vrt: str | None = None, overview: int | None = None) -> DatasetReader:
    """Call inside `guarded`. `vrt` is vetted XML to open in place of the file, and `overview` one of its levels."""
    level = {} if overview is None else {"overview_level": overview}
    dataset = _Reader(vrt or path.absolute(), driver=["VRT"] if vrt else list(DRIVERS), sharing=False, **level)
    if dataset.tags(ns="OVERVIEWS"):
        dataset.close()
        cause = "it points to another file for its overviews, which is not allowed in a flight folder"
        raise InputError(path, cause, "Export it again as a plain GeoTIFF.")
    return dataset


class OpenFiles:
    """The files that each thread has open. GDAL's handles cannot be shared by threads or sent to workers."""

    def __init__(self) -> None:
        self._local = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return OpenFiles, ()

    @property
    def open(self) -> Callable[[Path, str | None], DatasetReader]:
        if not hasattr(self._local, "open"):
            self._local.open = lru_cache(OPEN_FILES_PER_THREAD)(open_dataset)
            if threading.current_thread() is threading.main_thread():
                # Files that are still open when Python has shut down make rasterio print an error.
                weakref.finalize(self, self._local.open.cache_clear)
        return self._local.open


@dataclass(frozen=True, eq=False)
class GdalPixels:
    """A file's pixels, or with `is_mask` its own mask. Without `open_files` it is opened for each read."""

    path: Path
    vrt: str | None = None
    open_files: OpenFiles | None = None
    is_mask: bool = False

    def read(self, window: Window, bands: Sequence[int]) -> np.ndarray:
        with guarded(self.path), ExitStack() as opened:
            if self.open_files:
                dataset = self.open_files.open(self.path, self.vrt)
            else:
                dataset = opened.enter_context(open_dataset(self.path, self.vrt))
            read = dataset.read_masks if self.is_mask else dataset.read
            return read([band + 1 for band in bands], window=window.ranges)
