"""What the names of files, bands and columns say."""

import re
import unicodedata
from collections.abc import Iterable

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
VECTOR_SUFFIXES = (".geojson", ".json", ".gpkg", ".shp")
GPS_SUFFIXES = (".kml", ".kmz", ".gpx")
LAYER_SUFFIXES = (*VECTOR_SUFFIXES, *GPS_SUFFIXES, ".zip")
UNREAD_WORKBOOK_SUFFIXES = (".xls", ".xlsm", ".ods", ".numbers")

# Typical centres of multispectral cameras' bands. None marks a band that is not used.
NOMINAL_NM = {
    "coastal": 444.0,
    "blue": 475.0,
    "green": 560.0,
    "red": 668.0,
    "rededge": 717.0,
    "nir": 842.0,
    "pan": None,
    "thermal": None,
    "alpha": None,
}
_SPELLINGS = {
    "rededge": "red edge|rededge|far red",
    "nir": "(?:near |(?<!wave )(?<!mid )(?<!far ))infra ?red|near ir|nearinfrared|nir",
    "coastal": "coastal(?: blue)?",
    "blue": "blue",
    "green": "green",
    "red": "(?<!infra )red",
    "pan": "panchro(?:matic)?|pan",
    "thermal": "thermal(?: ir| infra ?red)?|lwir",
    "alpha": "alpha",
}
# These are too short to trust anywhere but at the end of a name.
_INITIALS = {"b": "blue", "g": "green", "gre": "green", "r": "red", "re": "rededge", "reg": "rededge"}
_NAME = re.compile(r"\b(?:" + "|".join(f"(?P<{role}>{spelling})" for role, spelling in _SPELLINGS.items()) + r")\b")
_VALUE = r"(?<![\d.])(?P<value>\d+(?:\.\d+)?(?:e[+_]?\d\d?)?)"
_UNIT = r"(?P<unit>[ _]?(?:nm|nanomet|[uµμ]m|micromet)(?:ers?|res?)?)"
_WITH_UNIT = re.compile(rf"{_VALUE}{_UNIT}(?![a-z])")
_AT_THE_END = re.compile(rf"{_VALUE}\)?$")
# In a band's or a file's name, any other bare number may only count things.
_SURELY_NANOMETRES = re.compile(r"(?:^|\((?=\d+\.))(?P<value>\d{3,4}(?:\.\d+)?)\)?$")
_COLUMN = re.compile(rf"(?:[xbwr]|nm|wl|wv|wvl|band|wave|wavelength|lambda|ref|refl|reflectance)?_?{_VALUE}{_UNIT}?")
SHORTEST_NM, LONGEST_NM = 200, 20_000


def wavelength_in_name(name: str) -> float | None:
    """In nanometres, from a name that is meant to give one: `450`, `R450`, `450.5 nm`, `0.45`, `Band 3 (447.17)`."""
    name = name.strip().lower()[:200]
    match = _WITH_UNIT.search(name) or _AT_THE_END.search(name)
    return _nanometres(match) if match else None


def wavelength_columns(names: Iterable[str]) -> dict[str, float]:
    """The nanometres of the columns that a wavelength alone heads, as `x450` but not `plot_450`.

    Empty if the numbers only count bands. The names are those that `tables.column_name` gives.
    """
    matches = {}
    for name in names:
        # `1 095` has become `1_095`.
        joined = re.sub(r"(?<!\d)(\d)_(?=\d{3})", r"\1", name)
        if match := _COLUMN.fullmatch(joined):
            matches[name] = match
    values = [_value(match) for match in matches.values()]
    has_micrometres = max(values, default=0) < 100 and not all(value.is_integer() for value in values)
    found = {name: _nanometres(match, has_micrometres) for name, match in matches.items()}
    return {name: nm for name, nm in found.items() if nm} if all(found.values()) else {}


def _nanometres(match: re.Match[str], among_micrometres: bool = False) -> float | None:
    """A value below 100 is in micrometres, or has a thousands mark. If it is whole and has no unit, it is a count."""
    value = _value(match)
    is_count = match["value"].isdecimal() and not match.groupdict().get("unit") and not among_micrometres
    wavelength_nm = round(value * 1000, 6) if value < 100 and not is_count else value
    return wavelength_nm if SHORTEST_NM <= wavelength_nm <= LONGEST_NM else None


def _value(match: re.Match[str]) -> float:
    return float(match["value"].replace("_", ""))


def split_band_name(name: str) -> tuple[str, float | None, str]:
    """The role that a name gives a band ("" if none), the wavelength that it states, and the rest of the name.

    The last role counts, as in `red_hill_nir`. `Blue-444`, `717 nm` and `Band 3 (447.17)` state wavelengths.
    """
    stated = _WITH_UNIT.search(name.lower()[:200]) or _SURELY_NANOMETRES.search(name[:200])
    wavelength_nm = _nanometres(stated) if stated else None
    if stated and wavelength_nm and 300 <= wavelength_nm <= 2600:
        name = name[: stated.start()] + name[stated.end() :]
    else:
        wavelength_nm = None
    text = " ".join(words(name))
    matches = list(_NAME.finditer(text))
    rest, _, last_word = text.rpartition(" ")
    if last_word in _INITIALS:
        return _INITIALS[last_word], wavelength_nm, rest
    if not matches:
        return "", wavelength_nm, text
    role = str(matches[-1].lastgroup)
    before, after = text[: matches[-1].start()], text[matches[-1].end() :]
    nominal_nm, number = NOMINAL_NM[role], re.fullmatch(r" (\d{3})", after)
    if number and nominal_nm and abs(int(number[1]) - nominal_nm) <= (110 if role == "nir" else 40):
        wavelength_nm, after = wavelength_nm or float(number[1]), ""
    return role, wavelength_nm, (before.strip() + after).strip()


def words(text: str) -> list[str]:
    """The runs of letters and of digits, in lower case and without accents: `whiteRef_2` gives white, ref, 2."""
    return re.findall(r"[^\W\d_]+|\d+", plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)))


def plain(text: str) -> str:
    """Lower case, without accents."""
    letters = unicodedata.normalize("NFKD", text)
    return "".join(letter for letter in letters if not unicodedata.combining(letter)).lower()
