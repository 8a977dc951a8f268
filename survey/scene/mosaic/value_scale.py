"""What makes a mosaic's stored values reflectance, or why nothing does."""

import re
from collections.abc import Sequence

import numpy as np

from survey.core.errors import InputError
from survey.core.notes import Notes
from survey.core.settings import ReflectanceSettings
from survey.formats.images.image import Image, StoredBand
from survey.formats.stage import stated_unit
from survey.scene.base import ScaleSource
from survey.scene.radiometry import (
    METASHAPE_SCALE,
    Scale,
    ask_for_scale,
    band_levels,
    brightest_band,
    choose_scale,
    stated_scales,
)

TO_REFLECTANCE = "Convert it to reflectance in the camera's software, or add the white reference or the panels."
RADIANCE_GAINS = "it holds radiance, not reflectance: that is what `data gain values` give"
GAINS_REMEDY = f"{TO_REFLECTANCE} Gains that do give reflectance are called `data reflectance gain values`."
# A tenth of a field is never this bright, in any band.
TOO_BRIGHT = 1.25


def mosaic_scale(
    image: Image,
    bands: Sequence[StoredBand],
    values: np.ndarray,
    settings: ReflectanceSettings,
    is_colour: bool,
    has_panels: bool,
    notes: Notes,
) -> tuple[Scale, ScaleSource]:
    """`values` are (bands, pixels), a sample."""
    typical, by_gains = np.nanmedian(values, axis=1), Scale.of(bands)
    not_reflectance = _not_reflectance(image, by_gains)
    given = settings.scale
    # A scale for all of a batch's flights is no word on one that says what it holds.
    if (image.dtype == np.uint8 and given and given > 255) or (not_reflectance and settings.is_shared("scale")):
        given = None
    scales = stated_scales(bands, given, None if image.is_picture else image.reflectance_scale)
    if by_gains.has_gain and not not_reflectance and not image.is_picture:
        scales.append(by_gains)
    if settings.is_shared("scale"):
        scales.sort(key=lambda scale: scale.is_given)
    if scale := choose_scale(scales, typical, notes):
        if not has_panels:
            _check_brightness(image, values, scale, notes)
        if scale is by_gains and image.has_radiance_gains:
            return scale, "gains"
        # A gain alone does not say what it gives.
        return scale, "guessed" if scale is by_gains and image.stage != "reflectance" else "stated"
    if image.is_picture or (has_panels and by_gains.has_gain):
        return by_gains, "brightness"

    as_stored = by_gains.without_gain()
    if not scales and not is_colour and not not_reflectance:
        scales, sentence = _usual_scales(image, as_stored)
        if scale := choose_scale(scales, typical, notes):
            notes.assume(sentence)
            return scale, "stated" if image.stage == "reflectance" else "guessed"
    if not is_colour and not has_panels:
        if not_reflectance and not given and image.dtype != np.uint8:
            raise not_reflectance
        if scales or not _is_uncalibrated(image):
            raise _unknown_scale(image, values, given, is_stated=bool(image.scale) or by_gains.has_gain)
        if len(bands) > 3:
            consequence = "so its indices compare plants within this flight only"
            notes.warn(f"{image.path.name} holds brightness, not reflectance, {consequence}.")
    return as_stored._replace(full=_full_range(image.dtype, values)), "brightness"


def is_metashape(image: Image) -> bool:
    return bool(re.search("agisoft|metashape|photoscan", image.software.lower()))


def _not_reflectance(image: Image, by_gains: Scale) -> InputError | None:
    """The refusal that is due if the file says that it holds something else."""
    if image.reflectance_scale:
        return None
    if image.stage == "radiance":
        remedy = f"{TO_REFLECTANCE} If it is reflectance after all, give its `scale` under [reflectance]."
        return InputError(image.path, "it holds radiance, not reflectance", remedy)
    if image.has_radiance_gains and not image.has_usual_gain:
        return InputError(image.path, RADIANCE_GAINS, GAINS_REMEDY)
    if image.stage == "counts" and not by_gains.has_gain:
        return InputError(image.path, "it holds raw counts, not reflectance, by its units", TO_REFLECTANCE)
    if image.scale and image.stage == "raw":
        cause = f"it holds raw counts, not reflectance: its scale of {image.scale:g} is the camera's highest count"
        remedy = f"{TO_REFLECTANCE} If that is 100 % reflectance, give it as `scale` under [reflectance]."
        return InputError(image.path, cause, remedy)
    return None


def _check_brightness(image: Image, values: np.ndarray, scale: Scale, notes: Notes) -> None:
    """A scale can suit the usual pixel and still make every leaf brighter than white."""
    level = brightest_band((band_levels(values, 0.9) * scale.gain + scale.offset) / scale.full)
    if level > TOO_BRIGHT:
        cause = f"The scale cannot be right: a tenth of the pixels reflect {level:.0%} of the light or more."
        remedy = _scale_remedy(image, values).replace("\n[reflectance]\n", " ")
        notes.alert(f"{cause} {remedy.rstrip('.')}.", bars="treatment")


def _usual_scales(image: Image, as_stored: Scale) -> tuple[list[Scale], str]:
    """What such a file's scale usually is, if anything, and a sentence on it."""
    if re.search("%|percent", stated_unit(image.fields, image.bands[0].unit)):
        return [as_stored._replace(full=100.0)], f"Took the values of {image.path.name} for percent, as it says."
    if image.dtype.kind == "f":
        return [as_stored], f"Took the values of {image.path.name} for reflectance from 0 to 1."
    if image.dtype == np.uint16 and is_metashape(image):
        return [as_stored._replace(full=METASHAPE_SCALE)], "Took 32768 for 100 % reflectance, as Metashape writes it."
    return [], ""


def _is_uncalibrated(image: Image) -> bool:
    """OpenDroneMap writes floats when it calibrates, and Pix4D's mosaics (unlike its maps) are colour-balanced."""
    name = image.path.name.lower()
    is_product = image.software.startswith("ODM") or "odm_orthophoto" in name or "_transparent_mosaic_" in name
    return image.dtype == np.uint8 or (image.dtype.kind == "u" and is_product)


def _full_range(dtype: np.dtype, values: np.ndarray) -> float:
    """White in a picture. Many 16-bit pictures use only 8, 12 or 14 of their bits."""
    if dtype.itemsize == 1:
        return 255.0
    high = np.nanpercentile(values, 99)
    return next((top for top in (1.0, 255.0, 4095.0, 16383.0, 65535.0) if high <= 1.2 * top), float(high))


def _unknown_scale(image: Image, values: np.ndarray, given: float | None, is_stated: bool) -> InputError:
    level = np.percentile(np.nanmedian(values, axis=1), 80)
    cause = f"it does not say which value is 100 % reflectance (a typical bright band holds {level:.5g})"
    if given or is_stated:
        source = f"`scale = {given:g}` in flight.toml" if given else "the scale that it states"
        cause = f"{source} does not turn its values (typically {level:.5g} in a bright band) into reflectance"
    remedy = (
        f"Raw counts or radiance need a white reference or panels. Is it reflectance? {_scale_remedy(image, values)}"
    )
    return InputError(image.path, cause, remedy)


def _scale_remedy(image: Image, values: np.ndarray) -> str:
    return ask_for_scale(values, is_terra=image.path.name.lower().startswith("result_"))
