"""The small files beside an image that place and describe it: world file, `.prj` and `.aux.xml`."""

from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from affine import Affine
from pyproj.exceptions import CRSError

from survey.core.errors import InputError
from survey.core.files import find_beside
from survey.core.grid import crs_text
from survey.formats.numbers import number
from survey.formats.text import read_text

XML_LIMIT_MB = 32
_USED_ITEMS = ("description", "nodatavalue", "scale", "offset", "colorinterp", "wavelength", "central_", "fwhm", "unit")


@dataclass
class Sidecars:
    """`bands` has, by band number from 1, the `.aux.xml` items of each band under lower-case keys."""

    files: list[Path] = field(default_factory=list)
    transform: Affine | None = None
    crs: str | None = None
    bands: dict[int, dict[str, str]] = field(default_factory=dict)


def read_sidecars(image: Path, has_transform: bool, has_crs: bool) -> Sidecars:
    """As in GDAL, `.aux.xml` overrides the image, and the other two only fill in what the image lacks."""
    found = Sidecars()
    if auxiliary := find_beside(image.parent, [f"{image.name}.aux.xml", f"{image.name}.AUX.XML"]):
        found = _read_auxiliary(auxiliary)
    if not has_transform and found.transform is None and (world := world_file(image)):
        a, d, b, e, x, y = _six_numbers(read_text(world, 1).replace(",", ".").split(), world)
        found.transform = Affine(a, b, x, d, e, y) @ Affine.translation(-0.5, -0.5)
        found.files.append(world)
    if not has_crs and found.crs is None and (projection := find_beside(image.parent, [f"{image.stem}.prj"])):
        found.crs = parse_crs(read_text(projection, 1), projection)
        found.files.append(projection)
    return found


def world_file(image: Path) -> Path | None:
    extension = image.suffix.lower()[1:]
    endings = (f"{extension[:1]}{extension[-1:]}w", f"{extension}w", "wld")
    return find_beside(image.parent, (f"{image.stem}.{ending}" for ending in endings))


def parse_crs(text: str, source: Path | str) -> str:
    try:
        return crs_text(text.strip())
    except CRSError:
        cause = f"{text.strip()[:60]!r} is not a known coordinate system"
        raise InputError(source, cause, "Give it as WKT, or as a code such as EPSG:32647.") from None


def read_xml(path: Path) -> ElementTree.Element:
    text = read_text(path, XML_LIMIT_MB).strip()
    try:
        if "<!DOCTYPE" in text:
            raise ElementTree.ParseError("it declares a document type")
        return ElementTree.fromstring(text)
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(path, f"it is not plain, valid XML ({error})", "Export it again, or remove it.") from None


def _read_auxiliary(path: Path) -> Sidecars:
    root, found = read_xml(path), Sidecars()
    if numbers := root.findtext("GeoTransform"):
        found.transform = Affine.from_gdal(*_six_numbers(numbers.split(","), path))
    if crs := root.findtext("SRS") or root.findtext(".//SpatialReference/WKT"):
        found.crs = parse_crs(crs, path)
    for band in root.iterfind("PAMRasterBand"):
        items = {item.get("key", item.tag).lower(): (item.text or "").strip() for item in band.iter()}
        items = {key: value for key, value in items.items() if key.startswith(_USED_ITEMS)}
        if items and band.get("band", "").isdecimal():
            found.bands[int(band.get("band", ""))] = items
    # QGIS leaves one with only statistics beside every image it opens, which does not make the flight a new one.
    found.files = [path] if found != Sidecars() else []
    return found


def _six_numbers(texts: list[str], path: Path) -> list[float]:
    values = [value for value in map(number, texts) if value is not None]
    if not len(values) == len(texts) == 6:
        raise InputError(path, "it does not hold the six numbers that place an image", "Export it again, or remove it.")
    return values
