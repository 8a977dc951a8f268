"""Opens any image file."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from rasterio.enums import Interleaving, MaskFlags
from rasterio.io import DatasetReader

from survey.core.errors import InputError
from survey.core.files import find_beside
from survey.formats.dates import date_in_text
from survey.formats.images.envi import DATA_SUFFIXES, header_of, read_envi, to_nanometres
from survey.formats.images.envi_sidecar import tiff_of, with_envi_sidecar
from survey.formats.images.gdal import GdalPixels, OpenFiles, guarded, open_dataset
from survey.formats.images.image import MAX_BANDS, MAX_SIDE, TIFF_SUFFIXES, Image, StoredBand
from survey.formats.images.sidecars import Sidecars, parse_crs, read_sidecars
from survey.formats.images.uncompressed import plain_tiff
from survey.formats.images.vrt import vet_vrt
from survey.formats.numbers import number
from survey.formats.text import MEGABYTE, require_file

MAX_PIXELS = 100_000_000_000
MAX_BLOCK_MB = 512
PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp")
_OTHER_SUFFIXES = (".gtiff", ".vrt", ".jp2", ".nc", ".ntf", ".mbtiles", ".asc", ".gpkg")
# Formats with a header of their own, so a `.hdr` beside one does not say how it is stored.
SELF_DESCRIBING = (*TIFF_SUFFIXES, *PICTURE_SUFFIXES, *_OTHER_SUFFIXES)
REFLECTANCE_TAG = "IS_REFLECTANCE"
DATE_TAG = "ACQUISITION_DATE"

_RETILE = "Export it as a tiled GeoTIFF, for instance with `gdal_translate -co TILED=YES -co COMPRESS=DEFLATE`."


def open_image(path: Path, open_files: OpenFiles | None = None) -> Image:
    """Describe an image, reading no pixels. Images that share `open_files` stay open, within one limit on handles."""
    path = tiff_of(path) or path
    require_file(path)
    suffix = path.suffix.lower()
    # `.img` is also ERDAS's extension, so there only a header decides.
    is_envi = suffix in {".hdr", *DATA_SUFFIXES} - {".img"} or (suffix not in SELF_DESCRIBING and header_of(path))
    image = _with_sidecars(read_envi(path)) if is_envi else _open_with_gdal(path, open_files)
    check_size(image.height, image.width, path)
    return with_envi_sidecar(image) if suffix in TIFF_SUFFIXES else image


def check_size(height: int, width: int, path: Path) -> None:
    if max(height, width) > MAX_SIDE or height * width > MAX_PIXELS:
        limit = f"{MAX_SIDE:,} a side and {MAX_PIXELS:,} in all"
        cause = f"at {width:,} x {height:,} pixels it is past the limit of {limit}"
        raise InputError(path, cause, "If that size is true, split it into several flights.")


def _with_sidecars(envi: Image) -> Image:
    """GDAL puts in `.aux.xml` what it does not write into the header, and its own reading of `map info`."""
    sidecars = read_sidecars(envi.path, envi.transform is not None, envi.crs is not None)
    bands = list(envi.bands)
    for index, band in enumerate(bands):
        items = sidecars.bands.get(index + 1)
        if items and not band.wavelength_nm:
            centre_nm, width_nm = _spectral_range(items)
            colour = items.get("colorinterp", band.colour).lower()
            bands[index] = band._replace(wavelength_nm=centre_nm, fwhm_nm=width_nm, colour=colour)
    header, data = envi.files
    return replace(
        envi,
        files=(data, header, *sidecars.files),
        bands=tuple(bands),
        transform=sidecars.transform if envi.transform is None else envi.transform,
        crs=envi.crs or sidecars.crs,
    )


def _open_with_gdal(path: Path, open_files: OpenFiles | None) -> Image:
    vrt, files = vet_vrt(path) if path.suffix.lower() == ".vrt" else (None, [path])
    pixels = GdalPixels(path, vrt, open_files)
    with guarded(path), open_dataset(path, vrt) as dataset:
        _check_layout(dataset, path)
        transform = None if dataset.transform.is_identity else dataset.transform
        if transform is None and dataset.gcps[0]:
            remedy = "Warp it to a grid, for instance with gdalwarp."
            raise InputError(path, "it is placed by control points only", remedy)
        sidecars = read_sidecars(path, transform is not None, bool(dataset.crs))
        mask = _mask(dataset, pixels)
        mask_files = [mask.path] if mask and mask.path != path else []
        tags = dataset.tags() | dataset.tags(ns="IMAGERY")
        fields = {key.lower().removeprefix("tifftag_image"): value for key, value in tags.items()}
        nodata = number(sidecars.bands.get(1, {}).get("nodatavalue"))
        is_reflectance = fields.get(REFLECTANCE_TAG.lower())
        scale = number(fields.get("reflectance_scale_factor"))
        return Image(
            path=path,
            format_name=dataset.driver.replace("GTiff", "GeoTIFF"),
            files=(*files, *sidecars.files, *mask_files),
            height=dataset.height,
            width=dataset.width,
            dtype=np.dtype(dataset.dtypes[0]),
            bands=_stored_bands(dataset, sidecars),
            block_shape=dataset.block_shapes[0],
            pixels=plain_tiff(dataset, path) or pixels,
            fields=fields,
            transform=transform if sidecars.transform is None else sidecars.transform,
            crs=sidecars.crs or (parse_crs(dataset.crs.to_wkt(), path) if dataset.crs else None),
            mask=mask,
            nodata=dataset.nodata if nodata is None else nodata,
            scale=scale or (1.0 if is_reflectance == "YES" else None),
            is_picture=is_reflectance == "NO",
            date=date_in_text(fields.get(DATE_TAG.lower()) or fields.get("acquisitiondatetime", "")),
            date_written=date_in_text(fields.get("tifftag_datetime", "")),
        )


def _check_layout(dataset: DatasetReader, path: Path) -> None:
    check_size(dataset.height, dataset.width, path)
    if not 1 <= dataset.count <= MAX_BANDS:
        cause = f"it has {dataset.count:,} bands, where 1 to {MAX_BANDS:,} are read"
        raise InputError(path, cause, "Export the imagery alone as a GeoTIFF.")
    if len(set(dataset.dtypes)) > 1 or "complex" in dataset.dtypes[0]:
        raise InputError(path, "its bands are not all of one type of real number", "Export it as a plain GeoTIFF.")
    rows, cols = dataset.block_shapes[0]
    together = dataset.count if dataset.interleaving == Interleaving.pixel else 1
    if rows * cols * together * np.dtype(dataset.dtypes[0]).itemsize > MAX_BLOCK_MB * MEGABYTE:
        raise InputError(path, f"it is stored in blocks larger than the limit of {MAX_BLOCK_MB} MB", _RETILE)
    if dataset.driver == "GTiff":
        last = f"{(dataset.width - 1) // cols}_{(dataset.height - 1) // rows}"
        offset = dataset.get_tag_item(f"BLOCK_OFFSET_{last}", "TIFF", dataset.count)
        size = dataset.get_tag_item(f"BLOCK_SIZE_{last}", "TIFF", dataset.count)
        end, present = int(offset or 0) + int(size or 0), path.stat().st_size
        if end > present:
            cause = f"it is cut short: it holds {present:,} bytes of at least {end:,}"
            raise InputError(path, cause, "Copy or export the file again.")


def _mask(dataset: DatasetReader, pixels: GdalPixels) -> GdalPixels | None:
    if dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]:
        return replace(pixels, is_mask=True)
    path = find_beside(pixels.path.parent, [f"{pixels.path.name}.msk"])
    if path is None:
        return None
    with guarded(path), open_dataset(path) as mask:
        if mask.shape != dataset.shape:
            raise InputError(path, f"this mask is not the size of {pixels.path.name}", "Remove it.")
    return GdalPixels(path, None, pixels.open_files)


def _stored_bands(dataset: DatasetReader, sidecars: Sidecars) -> tuple[StoredBand, ...]:
    bands = []
    described = zip(dataset.descriptions, dataset.colorinterp, dataset.scales, dataset.offsets, strict=True)
    for band_number, (name, colour, gain, offset) in enumerate(described, 1):
        tags = dataset.tags(band_number) | dataset.tags(band_number, ns="IMAGERY")
        items = {"description": name or "", "colorinterp": colour.name, "scale": str(gain), "offset": str(offset)}
        items |= {key.lower(): value for key, value in tags.items()} | sidecars.bands.get(band_number, {})
        unit = items.get("unittype") or dataset.units[band_number - 1] or items.get("units") or items.get("unit", "")
        if (number(items["scale"]), number(items["offset"])) == (1, 0):
            # As netCDF's conventions name them.
            items |= {"scale": items.get("scale_factor", "1"), "offset": items.get("add_offset", "0")}
        bands.append(
            StoredBand(
                items["description"] or items.get("bandname", ""),
                items["colorinterp"].lower(),
                *_spectral_range(items),
                number(items["scale"]) or 1.0,
                number(items["offset"]) or 0.0,
                items.get("bbl") != "0",
                unit,
            )
        )
    return tuple(bands)


def _spectral_range(items: dict[str, str]) -> tuple[float | None, float | None]:
    """A band's centre and width. GDAL rounds its micrometre items to whole nanometres, so they come last."""
    width_um = number(items.get("fwhm_um")) or 0.0
    for key, unit in (
        ("wavelength", items.get("wavelength_units", "")),
        ("centralwavelength", ""),
        ("central_wavelength_um", "um"),
    ):
        centre = number(items.get(key))
        if centre and (converted := to_nanometres([centre], unit)):
            width = number(items.get("fwhm"))
            width_nm = width * converted[0] / centre if width else width_um * 1000
            return converted[0], round(width_nm, 6) if width_nm else None
    return None, None
