"""ENVI cubes: a text header and a flat binary file."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from survey.core.errors import InputError
from survey.core.files import find_beside
from survey.core.grid import Window
from survey.core.notes import Notes
from survey.formats.dates import date_in_text
from survey.formats.images.envi_header import Header, map_crs, map_transform, read_header, split_list
from survey.formats.images.image import MAX_BANDS, MAX_SIDE, Image, StoredBand
from survey.formats.images.uncompressed import Layout
from survey.formats.text import require_file

INTERLEAVES = ("bil", "bip", "bsq")
DATA_SUFFIXES = (".raw", ".dat", ".img", ".bil", ".bip", ".bsq", ".bin", ".hyspex", ".cue", ".cal", ".envi", ".flt")

_DATA_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
_NANOMETRES_PER_UNIT = {"nm": 1.0, "nanom": 1.0, "um": 1e3, "micro": 1e3, "angst": 0.1}
_BAND_KEYS = ("wavelength", "fwhm", "bbl", "band names", "default bands", "data ")
_DATE_KEYS = ("acquisition date", "acquisition time", "timestamp", "date")


def read_envi(header_or_data: Path) -> Image:
    """Open a cube by either of its files, and check that they agree. No pixels are kept."""
    header, data = _header_and_data(header_or_data)
    image = _stored_cube(header, data)
    if "byte order" not in header.fields and image.dtype.itemsize > 1:
        image = _with_likely_byte_order(image)
    return with_header_facts(image, header)


def with_header_facts(image: Image, header: Header) -> Image:
    """With the position, nodata value, scale and date that the header states, where the image has none."""
    transform, crs = image.transform, image.crs
    if map_info := header.text("map info"):
        transform = map_transform(map_info, header.path) if transform is None else transform
        crs = crs or map_crs(map_info, header.text("coordinate system string"), header.path, image.notes)
    scale = header.number("reflectance scale factor") or 0
    dates = (date_in_text(header.text(key)) for key in _DATE_KEYS)
    return replace(
        image,
        transform=transform,
        crs=crs,
        nodata=header.number("data ignore value") if image.nodata is None else image.nodata,
        scale=image.scale or (scale if 0 < scale < math.inf else None),
        date=image.date or next(filter(None, dates), None),
    )


def header_bands(header: Header, count: int, dtype: np.dtype) -> tuple[tuple[StoredBand, ...], str | None]:
    """The bands, and what is wrong with their wavelengths. That is no refusal yet, as flight.toml may list them."""
    on_bands = {key: value for key, value in header.fields.items() if key.startswith(_BAND_KEYS)}
    return _stored_bands(Header(header.path, on_bands), count, dtype)


def header_of(data: Path) -> Path | None:
    return find_beside(data.parent, (f"{data.name}.hdr", f"{data.stem}.hdr"))


def data_of(header: Path) -> Path | None:
    """The data file of a header: `x` or `x.raw` and the like for `x.hdr`, unless that has a header of its own."""
    for suffix in ("", *DATA_SUFFIXES):
        data = find_beside(header.parent, [header.stem + suffix])
        if data and not (suffix and find_beside(header.parent, [f"{data.name}.hdr"])):
            return data
    return None


def envi_headers(files: Iterable[Path]) -> list[Path]:
    """The headers among a folder's files, one for each cube."""
    return [path for path in files if path.suffix.lower() == ".hdr"]


def to_nanometres(values: Sequence[float], unit: str) -> tuple[float, ...] | None:
    """Wavelengths in nanometres, or None if they cannot be those of light. Values below 100 are micrometres."""
    unit = unit.strip().lower()
    factor = _NANOMETRES_PER_UNIT.get(unit[:5])
    # The µ of µm comes in many encodings.
    if factor is None and unit.isascii() and unit not in ("", "unknown", "<unspecified>"):
        return None
    if factor != 0.1:
        factor = 1e3 if max(values) < 100 else 1.0
    converted = tuple(round(value * factor, 6) for value in values)
    return converted if 200 <= max(converted) <= 20_000 and min(converted) >= 0 else None


def _header_and_data(path: Path) -> tuple[Header, Path]:
    require_file(path)
    is_header = path.suffix.lower() == ".hdr"
    header_path = path if is_header else header_of(path)
    if header_path is None:
        raise InputError(path, "it has no ENVI header", f"Put {path.stem}.hdr beside it.")
    header = read_header(header_path)
    if "spectral library" in header.text("file type").lower():
        raise InputError(header.path, "it is a spectral library, not an image", "Export its spectra as a CSV table.")
    if header.fields.get("file compression", "0") != "0":
        remedy = "Unpack it with gunzip and remove `file compression` from the header."
        raise InputError(header.path, "its data file is compressed, so it cannot be read by window", remedy)
    if re.search("[1-9]", header.text("minor frame offsets")):
        raise InputError(header.path, "`minor frame offsets` are not supported", "Export the cube without padding.")
    data = data_of(path) if is_header else path
    if data is None:
        remedy = f"Put {path.stem} (with no extension, or .raw, .dat, .img, .bil and the like) beside it."
        raise InputError(path, "its data file is missing", remedy)
    require_file(data)
    return header, data


def _stored_cube(header: Header, data: Path) -> Image:
    """The pixels that the header describes, once the data file's size bears it out."""
    samples = header.whole_number("samples", 1, MAX_SIDE)
    band_count = header.whole_number("bands", 1, MAX_BANDS)
    code = header.whole_number("data type", 1, 15)
    if code not in _DATA_TYPES:
        cause = f"`data type = {code}` is not a type of real number"
        raise InputError(header.path, cause, "Export integers or floats.")
    dtype = np.dtype("<>"[header.whole_number("byte order", 0, 1, default=0)] + _DATA_TYPES[code])
    offset = header.whole_number("header offset", 0, 1 << 40, default=0)
    notes = Notes()
    interleave = _interleave(header, band_count, data, notes)

    paddings = [int(text) for text in re.findall(r"[0-9]{1,9}", header.text("major frame offsets"))]
    before, after = [*paddings, 0, 0][:2]
    if interleave == "bsq" and band_count > 1 and before + after:
        cause = "`major frame offsets` are not supported in BSQ"
        raise InputError(header.path, cause, "Export the cube without padding.")
    size = data.stat().st_size - offset
    row_bytes = samples * dtype.itemsize
    line_bytes = band_count * row_bytes + before + after
    if "lines" in header.fields or interleave == "bsq" or size % line_bytes or size <= 0:
        lines = header.whole_number("lines", 1, MAX_SIDE)
    else:
        lines = size // line_bytes
        notes.assume(f"{header.path.name} gives no `lines`: took {lines} from the size of {data.name}.")
    strides = {
        "bsq": (lines * (row_bytes + before + after), row_bytes + before + after, dtype.itemsize),
        "bil": (row_bytes, line_bytes, dtype.itemsize),
        "bip": (dtype.itemsize, line_bytes, band_count * dtype.itemsize),
    }
    bands, wavelength_fault = header_bands(header, band_count, dtype)
    image = Image(
        path=data,
        format_name=f"ENVI {interleave.upper()}",
        files=(header.path, data),
        height=lines,
        width=samples,
        dtype=dtype.newbyteorder("="),
        bands=bands,
        block_shape=(1, samples),
        pixels=Layout(data, dtype, offset + before, strides[interleave]),
        fields=header.fields,
        interleave=interleave,
        wavelength_fault=wavelength_fault,
        notes=notes,
    )
    _check_size(image, header, size, lines * line_bytes)
    return image


def _interleave(header: Header, band_count: int, data: Path, notes: Notes) -> str:
    stated, extension = header.text("interleave").lower(), data.suffix.lower()[1:]
    if stated in INTERLEAVES:
        return stated
    if band_count == 1:
        return "bil"
    if not stated and extension in INTERLEAVES:
        notes.assume(f"{header.path.name} gives no `interleave`: took {extension} from the name of {data.name}.")
        return extension
    cause = f"`interleave = {stated[:20]}` is unknown" if stated else "it has no `interleave`"
    raise InputError(header.path, cause, "Add `interleave = bil`, `bip` or `bsq`, whichever the cube was written in.")


def _check_size(image: Image, header: Header, size: int, expected: int) -> None:
    if size == expected:
        return
    shape = f"{image.width} samples x {image.height} lines x {image.band_count} bands of {image.dtype}"
    mismatch = f"it holds {max(size, 0):,} bytes where {header.path.name} describes {expected:,} ({shape})"
    if size < expected:
        remedy = "Copy the file again if it was cut short; otherwise correct the header."
        raise InputError(image.path, f"it is shorter than its header says: {mismatch}", remedy)
    # Surplus bytes are harmless at the end, but not if they could as well be a preamble or another band or column.
    counts = [image.width, image.band_count] + ([image.height] if image.interleave == "bsq" else [])
    fits_another_shape = any(size * count % expected == 0 for count in counts)
    if fits_another_shape or "header offset" not in header.fields or size >= 2 * expected:
        remedy = "Correct `samples`, `lines`, `bands`, `data type` or `header offset` in the header."
        raise InputError(image.path, f"it is longer than its header says: {mismatch}", remedy)
    surplus = size - expected
    image.notes.warn(f"{image.path.name} ends in {surplus:,} bytes that its header does not describe: left out.")


def _with_likely_byte_order(image: Image) -> Image:
    """Little-endian, as nearly every camera writes, unless the values are far smoother the other way round."""
    width = min(image.width, 512)
    rows = sorted({image.height * step // 8 for step in range(8)})
    bands = sorted({image.band_count * step // 8 for step in range(8)})
    values = np.stack([image.read(Window(row, (image.width - width) // 2, 1, width), bands) for row in rows])
    # As integers, floats too change little from pixel to pixel when their bytes are in the right order.
    as_read = values.ravel().view(f"i{image.dtype.itemsize}")
    little, big = (np.log1p(np.abs(np.diff(order.astype(float)))).sum() for order in (as_read, as_read.byteswap()))
    is_big = big < 0.9 * little
    image.notes.assume(f"{image.files[0].name} gives no `byte order`: took {'big' if is_big else 'little'}-endian.")
    assert isinstance(image.pixels, Layout)
    return replace(image, pixels=replace(image.pixels, dtype=image.dtype.newbyteorder(">" if is_big else "<")))


@lru_cache(8)
def _stored_bands(header: Header, count: int, dtype: np.dtype) -> tuple[tuple[StoredBand, ...], str | None]:
    """All the cubes of one camera share the result, which keeps a flight of thousands quick to open and small."""
    try:
        (centres_nm, widths_nm), fault = _spectral_ranges(header, count), None
    except InputError as error:
        centres_nm, widths_nm, fault = (), (), error.cause
    quantity = "data reflectance" if header.text("data reflectance gain values") else "data"
    gains, offsets = (header.per_band(f"{quantity} {kind} values", count) for kind in ("gain", "offset"))
    names, colours = split_list(header.text("band names")), [""] * count
    # In an 8-bit picture, the bands that `default bands` shows as red, green and blue are those colours.
    shown = re.findall("[0-9]+", header.text("default bands"))
    if dtype == np.uint8 and count in (3, 4) and sorted(shown) == ["1", "2", "3"]:
        for number, colour in zip(shown, ("red", "green", "blue"), strict=True):
            colours[int(number) - 1] = colour
    unknown: Sequence[float | None] = [None] * count
    bands = map(
        StoredBand,
        names if len(names) == count else [""] * count,
        colours,
        centres_nm or unknown,
        widths_nm or unknown,
        gains or [1.0] * count,
        offsets or [0.0] * count,
        map(bool, header.per_band("bbl", count) or [1] * count),
    )
    return tuple(bands), fault


def _spectral_ranges(header: Header, band_count: int) -> tuple[Sequence[float], Sequence[float]]:
    """The bands' centres and widths in nanometres. Either is empty where the header has no usable list."""
    written = header.per_band("wavelength", band_count)
    unit = header.text("wavelength units") or header.text("wavelengthunits")
    band_numbers = (tuple(range(band_count)), tuple(range(1, band_count + 1)))
    if not written or unit.lower() == "index" or written in band_numbers:
        return (), ()
    centres = to_nanometres(written, unit)
    if centres is None:
        cause = f"its wavelengths, {min(written):g} to {max(written):g} {unit or 'without a unit'}, are not of light"
        raise InputError(header.path, cause, "Give `wavelength` in nanometres, with `wavelength units = nm`.")
    widths = header.numbers("fwhm")
    if len(widths) != band_count or not 0 < sum(widths) < math.inf:
        return centres, ()
    factor = max(centres) / max(written)
    # Some headers give centres in micrometres and widths in nanometres.
    if max(widths) * factor >= 1000:
        factor = 1
    return centres, [round(width * factor, 6) for width in widths]
