"""Which of a mosaic's bands are used, and what makes them reflectance.

Where the user and the files are silent, it goes by what the program that wrote them is known to do. Beyond an 8-bit
colour picture, nothing is taken from the number of bands.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from survey.core.bands import RGB
from survey.core.errors import InputError
from survey.core.notes import Notes, listed
from survey.core.settings import ReflectanceSettings
from survey.formats.images.image import Image, StoredBand
from survey.formats.names import NOMINAL_NM
from survey.scene.base import Basis
from survey.scene.mosaic.band_files import BandFiles
from survey.scene.mosaic.probe import probe
from survey.scene.mosaic.reader import BandMapping
from survey.scene.mosaic.value_scale import is_metashape, mosaic_scale
from survey.scene.radiometry import BandIdentity, band_centres, bands_of, is_colour_picture, unknown_wavelengths

_METASHAPE_NM = {
    5: (475.0, 560.0, 668.0, 717.0, 842.0),
    10: (444.0, 475.0, 531.0, 560.0, 650.0, 668.0, 705.0, 717.0, 740.0, 842.0),
}


def map_bands(
    images: Sequence[Image], settings: ReflectanceSettings, has_panels: bool, notes: Notes
) -> tuple[BandMapping, Basis]:
    """For images of one kind. Panels will set the scale, so with them it need not be known."""
    image = images[0]
    _require_bands(image, image.value_bands)
    centres_nm, is_colour = _centres(images, settings, notes)
    wanted = [index for index, centre in centres_nm.items() if centre and image.bands[index].is_good]
    _require_bands(image, wanted)
    sample = probe(images, wanted)
    if not sample.values.size:
        raise InputError(image.path, "no valid pixel was found in it", "Export the mosaic again; it seems to be empty.")
    usable = [index for index, is_usable in zip(wanted, _usable(sample.values), strict=True) if is_usable]
    by_centre = {centres_nm[index]: index for index in reversed(usable)}
    kept = [by_centre[centre] for centre in sorted(by_centre)]
    _require_bands(image, kept)
    if dropped := [str(index + 1) for index in centres_nm if index not in kept]:
        reasons = "marked bad, constant, repeated, or not a band of reflected light"
        notes.assume(f"Left out band {listed(dropped, 8)} of {image.path.name}: {reasons}.")

    stored = [image.bands[index] for index in kept]
    values = sample.values[[wanted.index(index) for index in kept]]
    # The user may vouch for a colour picture by giving its centres.
    has_colours = tuple(sorted(by_centre)) == RGB.wavelengths_nm
    scale, source = mosaic_scale(image, stored, values, settings, is_colour or has_colours, has_panels, notes)
    bands = bands_of(stored, sorted(by_centre), source != "brightness")
    if has_colours:
        bands = replace(RGB, is_reflectance=bands.is_reflectance)
    notes.assume(*(f"Took pixels that are {fill:g} in every band for empty ground." for fill in sample.fills))
    # Only in 8 bits is pure black also a shade that real pixels have.
    fills = sample.fills if image.dtype.itemsize == 1 else (*sample.fills, 0.0)
    gain, offset = scale.gain / scale.full, scale.offset / scale.full
    has_names = all(BandIdentity.of(band).role for band in stored)
    basis = Basis(tuple(centres_nm.values()), has_names, is_colour and len(kept) == 3, source)
    return BandMapping(bands, tuple(kept), gain.astype(np.float32), offset.astype(np.float32), fills), basis


def _require_bands(image: Image, bands: list[int]) -> None:
    if len(bands) < 2:
        raise InputError(
            image.path,
            f"it has {'only one' if bands else 'no'} usable band, as a surface model or an index map has, "
            "and plants are found in two or more",
            "Give the colour or multispectral mosaic. If each band has a file of its own, give their folder.",
        )


def _usable(values: np.ndarray) -> np.ndarray:
    """False for bands that are mostly missing, or constant where others vary."""
    present = np.isfinite(values).mean(axis=1) > 0.5
    varies = np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)
    return present & varies if varies.mean() > 0.5 and len(values) > 3 else present


def _centres(images: Sequence[Image], settings: ReflectanceSettings, notes: Notes) -> tuple[dict[int, float], bool]:
    """The centre of each band but alpha, 0 for one not to use, and whether these are just a colour picture's."""
    image = images[0]
    indices = image.value_bands
    bands = [image.bands[index] for index in indices]
    given_nm: Sequence[float] | None = settings.wavelengths_nm
    is_self_described = is_colour_picture(bands) or all(band.wavelength_nm for band in bands)
    if is_self_described and settings.is_shared("wavelengths_nm"):
        given_nm = None
    if given_nm and len(given_nm) == image.band_count:
        given_nm = [given_nm[index] for index in indices]
    if not given_nm and _is_untagged_picture(image, bands):
        notes.assume(f"Took the three 8-bit bands of {image.path.name} for red, green and blue.")
        bands = [StoredBand(colour=colour) for colour in ("red", "green", "blue")]
    centres_nm = band_centres(image.path, bands, given_nm, notes)
    if centres_nm is None:
        if given_nm or not is_metashape(image) or len(bands) not in _METASHAPE_NM:
            raise unknown_wavelengths(image, given_nm, probe(images, indices).values)
        centres_nm = _METASHAPE_NM[len(bands)]
        shown = ", ".join(f"{centre:g}" for centre in centres_nm)
        notes.assume(f"Took the bands to rise in wavelength, as Metashape writes them: {shown} nm.")
    is_colour = is_colour_picture(bands) and len(given_nm or ()) != len(bands)
    return dict(zip(indices, centres_nm, strict=True)), is_colour


def _is_untagged_picture(image: Image, bands: Sequence[StoredBand]) -> bool:
    """GDAL's COG and JPEG 2000 writers leave colour pictures untagged, and every viewer shows them in this order."""
    is_one_file = not isinstance(image.pixels, BandFiles) and not image.format_name.startswith("ENVI")
    is_bare = not any(band.name or band.wavelength_nm or band.colour in NOMINAL_NM for band in bands)
    return image.dtype == np.uint8 and len(bands) == 3 and is_one_file and is_bare
