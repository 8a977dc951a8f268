"""Named arrays on disk, a file for each tile: what stages hand on, and what a resumed run keeps.

A file is a line of JSON, the arrays' bytes and a checksum. Unlike .npz it can be mapped, so that reading a
window touches only that window.
"""

import json
import mmap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from isal.isal_zlib import crc32

from survey.core.files import whole_file
from survey.core.grid import Window

Arrays = dict[str, np.ndarray]

ALIGNMENT_BYTES = 64
CHECKSUM_BYTES = 4


@dataclass(frozen=True, slots=True)
class TileStore:
    folder: Path

    def has(self, tile: Window) -> bool:
        """Whether the tile is stored and sound. A power cut can leave a file whose data never reached the disk."""
        path = self._path(tile)
        if not path.exists():
            return False
        content = memoryview(path.read_bytes())
        return content[-CHECKSUM_BYTES:] == crc32(content[:-CHECKSUM_BYTES]).to_bytes(CHECKSUM_BYTES)

    def save(self, tile: Window, arrays: Mapping[str, np.ndarray]) -> None:
        header = json.dumps({name: (array.dtype.str, array.shape) for name, array in arrays.items()}).encode() + b"\n"
        parts = [np.frombuffer(header, np.uint8), *(np.ravel(array).view(np.uint8) for array in arrays.values())]
        checksum = 0
        with whole_file(self._path(tile)) as draft, draft.open("wb") as file:
            for part in parts:
                for piece in (part.data, bytes(-len(part) % ALIGNMENT_BYTES)):
                    file.write(piece)
                    checksum = crc32(piece, checksum)
            file.write(checksum.to_bytes(CHECKSUM_BYTES))

    def load(self, tile: Window) -> Arrays:
        """Read-only views of the file. Copy what must be kept, so that the file can be let go."""
        with self._path(tile).open("rb") as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        layout, arrays = json.loads(content.readline()), {}
        offset = content.tell()
        for name, (dtype, shape) in layout.items():
            offset += -offset % ALIGNMENT_BYTES
            arrays[name] = np.ndarray(shape, dtype, content, offset)
            offset += arrays[name].nbytes
        return arrays

    def _path(self, tile: Window) -> Path:
        return self.folder / f"{tile.row}_{tile.col}_{tile.height}_{tile.width}"
