"""One scan of a field spectrometer: ASD, SVC (.sig) or Spectral Evolution (.sed)."""

import re
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from survey.core.errors import InputError
from survey.formats.names import LONGEST_NM, SHORTEST_NM
from survey.formats.text import read_text, require_file

SCAN_SUFFIXES = (".asd", ".sig", ".sed")
SCAN_LIMIT_MB = 4

_ASD_SIGNATURE = re.compile(rb"ASD|as[d2-9]")
# Kind of data, first wavelength, step, number format, channels, and the last wavelength of the first two detectors.
_ASD_HEADER = struct.Struct("<186x B 4x f f B 4x H 238x f f 32x")
# Whether a white reference was taken, two times, and the length of a description.
_ASD_REFERENCE_HEADER = struct.Struct("<H 16x H")
_ASD_NUMBERS = {0: "<f4", 1: "<i4", 2: "<f8"}
_ASD_REFLECTANCE, _ASD_LAST_CHANNELS = 1, 20
_ASD_OTHER_KINDS = {4: "irradiance", 6: "transmittance"}
_SED_REFLECTANCE = {"reflect. %": 100, "reflect. [1.0]": 1, "tgt./ref. %": 100}
_FULL_RANGE_SVC, _FULL_RANGE_NM = r"(?im)^instrument=.*HR-(1024|768|640)", 2450
_COPY_AGAIN = "Copy it again from the instrument."


class Scan(NamedTuple):
    """In the file's order, where one detector's wavelengths may overlap the next's.

    values: reflectance with 1 for 100 %; or, where the file has no white reference, radiance or counts.
    splices_nm: where one detector ends and the next begins, if the file says.
    """

    wavelengths_nm: np.ndarray
    values: np.ndarray
    is_reflectance: bool
    splices_nm: tuple[float, ...] = ()


def is_scan(path: Path) -> bool:
    """Older ASD programs number their files `leaf.000`, `leaf.001`, as do programs that split archives."""
    if not re.fullmatch(r"\.\d{3}", path.suffix):
        return path.suffix.lower() in SCAN_SUFFIXES
    require_file(path)
    with path.open("rb") as file:
        return bool(_ASD_SIGNATURE.match(file.read(3)))


def exported_from(path: Path) -> Path | None:
    """The scan that a text file is named after, as ASD's ViewSpec names `leaf.asd.txt` and `leaf.asd.ref.txt`."""
    match = re.fullmatch(r"(.+\.(?:asd|\d{3}))(?:\.[a-z]{3})*\.txt", path.name, re.IGNORECASE)
    return path.with_name(match[1]) if match else None


def read_scan(path: Path) -> Scan:
    read = {".sig": _read_svc, ".sed": _read_spectral_evolution}.get(path.suffix.lower(), _read_asd)
    scan = read(path)
    wavelengths_nm = scan.wavelengths_nm
    is_light = ((wavelengths_nm >= SHORTEST_NM) & (wavelengths_nm <= LONGEST_NM)).all()
    # Up to three detectors, so the wavelengths go back at most twice.
    if not is_light or np.count_nonzero(np.diff(wavelengths_nm) < 0) > 2 or len(np.unique(wavelengths_nm)) < 4:
        raise InputError(path, "its wavelengths are damaged or out of order", _COPY_AGAIN)
    return scan


def _read_asd(path: Path) -> Scan:
    """From version 2 a file holds the target's counts and the white reference's, whatever the screen showed."""
    require_file(path, SCAN_LIMIT_MB)
    content = path.read_bytes()
    if not _ASD_SIGNATURE.match(content):
        raise InputError(path, "its content is not that of an ASD file", _COPY_AGAIN)
    try:
        kind, first_nm, step_nm, number_format, count, *splices_nm = _ASD_HEADER.unpack_from(content)
        target = np.frombuffer(content, _ASD_NUMBERS[number_format], count, _ASD_HEADER.size)
        scan = Scan(first_nm + step_nm * np.arange(count), target.astype(float), False, tuple(splices_nm))
        if kind in _ASD_OTHER_KINDS:
            raise InputError(path, f"it holds {_ASD_OTHER_KINDS[kind]}, not reflectance", "Take it out of the folder.")
        if content.startswith(b"ASD"):
            return scan._replace(is_reflectance=kind == _ASD_REFLECTANCE)
        offset = _ASD_HEADER.size + target.nbytes
        has_reference, description_bytes = _ASD_REFERENCE_HEADER.unpack_from(content, offset)
        white = np.frombuffer(content, target.dtype, count, offset + _ASD_REFERENCE_HEADER.size + description_bytes)
    except (struct.error, ValueError, KeyError):
        raise InputError(path, "it is damaged or cut short", _COPY_AGAIN) from None
    # A copy that was broken off may be filled up with zeros, which no detector reads.
    if white.any() and not white[-_ASD_LAST_CHANNELS:].any():
        raise InputError(path, "its white reference is cut short", _COPY_AGAIN)
    return _against_white(scan, white) if has_reference or kind == _ASD_REFLECTANCE else scan


def _read_svc(path: Path) -> Scan:
    """Its columns are wavelength, reference, target, and reflectance in percent."""
    header, lines = _header_and_lines(path, r"data\s*=")
    rows = _rows(lines, 4, path)
    wavelengths_nm, white, target, percent = rows.T
    if re.search(_FULL_RANGE_SVC, header) and wavelengths_nm.max() < _FULL_RANGE_NM:
        raise InputError(path, f"it is cut short at {wavelengths_nm.max():g} nm", _COPY_AGAIN)
    units = re.search(r"(?im)^units=\s*(\w+),\s*(\w+)", header)
    if not _is_reference(white) or (units and units[1] != units[2]):
        return Scan(wavelengths_nm, target, False)
    return Scan(wavelengths_nm, percent / 100, True)


def _read_spectral_evolution(path: Path) -> Scan:
    """Its own reflectance comes first, since that has the detectors matched and the panel allowed for."""
    header, lines = _header_and_lines(path, r"data\s*:")
    names = [" ".join(name.lower().split()) for name in lines.pop(next(iter(lines))).split("\t")]
    columns = dict(zip(names, _rows(lines, len(names), path).T, strict=True))
    channels = re.search(r"(?im)^channels:\s*(\d{1,9})", header)
    if channels and int(channels[1]) != len(lines):
        raise InputError(path, f"it has {len(lines)} rows for its {channels[1]} channels", _COPY_AGAIN)
    stated = next((name for name in names if name in _SED_REFLECTANCE), None)
    target = next((name for name in names if name.endswith("(target)")), None)
    if "wvl" not in columns or not (stated or target):
        raise InputError(path, "it lacks the column `Wvl`, or both reflectance and the target", _COPY_AGAIN)
    white = columns.get(target.replace("(target)", "(ref.)")) if target else None
    if stated and (white is None or _is_reference(white)):
        return Scan(columns["wvl"], columns[stated] / _SED_REFLECTANCE[stated], True)
    scan = Scan(columns["wvl"], columns[str(target)], False)
    return scan if white is None else _against_white(scan, white)


def _header_and_lines(path: Path, data_mark: str) -> tuple[str, dict[int, str]]:
    """The text above the mark, and the filled lines below it by their numbers."""
    header, *below = re.split(rf"(?im)^[ \t]*{data_mark}[ \t]*$", read_text(path, SCAN_LIMIT_MB), maxsplit=1)
    numbered = enumerate("".join(below).split("\n"), header.count("\n") + 1)
    lines = {number: line for number, line in numbered if line.strip()}
    if len(lines) < 2:
        raise InputError(path, f"it holds no spectrum, or is not a spectrometer's {path.suffix} file", _COPY_AGAIN)
    return header, lines


def _rows(lines: dict[int, str], width: int, path: Path) -> np.ndarray:
    """(lines, width). The instruments' programs write the computer's decimal mark, and no thousands mark."""
    rows = np.empty((len(lines), width))
    for row, (number, line) in zip(rows, lines.items(), strict=True):
        try:
            row[:] = np.array(line.replace(",", ".").split(), float).reshape(width)
        except ValueError:
            raise InputError(path, f"line {number} is not {width} numbers: {line[:40]!r}", _COPY_AGAIN) from None
    return rows


def _is_reference(white: np.ndarray) -> bool:
    """Where none was taken, its place is filled with one value."""
    return bool((white != white[:1]).any())


def _against_white(scan: Scan, white: np.ndarray) -> Scan:
    if not (white > 0).any() or (white == 1).all():
        return scan
    with np.errstate(all="ignore"):
        return scan._replace(values=np.where(white > 0, scan.values / white, np.nan), is_reflectance=True)
