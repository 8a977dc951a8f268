"""What a file's name and header say that its values are."""

import re
from collections.abc import Mapping
from typing import Literal

from survey.formats.numbers import number

# A file that does not say is `raw`.
Stage = Literal["reflectance", "radiance", "counts", "raw"]

_REFLECTANCE = re.compile(r"(?<!not )reflectance|_(rf|refl)(_|\b)")
_RADIANCE = re.compile(r"(?<!ir)radiance|[_-]r(ad|dn)(_|\b)|\d_rd(_|\b)|_rd_or\b")
_UNIT_KEYS = ("data units", "data unit", "data_units", "radiance units", "radiance_units", "units", "unit", "z units")
# Power over area, however it is written: W/(m2 sr nm), mW cm-2, uW/cm^2/sr/nm, watts per square metre.
_RADIANCE_UNIT = re.compile(r"radiance|flick|watt|(?<![a-z])[munµμ]?w\s*[/*.·( ]+\s*c?m|(?<![a-z])sr(?![a-z])")
_COUNT_UNIT = re.compile(r"\b(dns?|counts?|digital numbers?)\b")
_FULL_COUNTS = (1023, 4095, 16383)


def stated_unit(fields: Mapping[str, str], band_unit: str) -> str:
    """All that a file says of its values' unit, in lower case."""
    return " ".join([band_unit, *(fields.get(key, "") for key in _UNIT_KEYS)]).lower().strip()


def stage_of(name: str, fields: Mapping[str, str], band_unit: str) -> Stage:
    """Programs copy a header's units into what they make of the cube, so any word of reflectance counts for more."""
    # Resonon lists its steps as `a<options> -> b<options>`.
    steps = [step.partition("<")[0] for step in fields.get("history", "").lower().split("->")]
    described = [fields.get(key, "") for key in ("description", "processing mode")]
    said = " ".join([re.sub(r"^|[ .]", "_", name), *described, *steps]).lower()
    unit = stated_unit(fields, band_unit)
    if _REFLECTANCE.search(f"{said} {unit}") or fields.get("data reflectance gain values"):
        return "reflectance"
    if _RADIANCE.search(said) or _RADIANCE_UNIT.search(unit):
        return "radiance"
    return "counts" if _COUNT_UNIT.search(unit) else "raw"


def is_full_count(scale: float | None, fields: Mapping[str, str]) -> bool:
    """Whether a stated scale is only the highest count of the camera."""
    bits = number(fields.get("bit depth"))
    own_counts = (number(fields.get("ceiling")), 2**bits - 1 if bits and bits <= 16 else None)
    return scale in _FULL_COUNTS or (scale is not None and "shutter" in fields and scale in own_counts)
