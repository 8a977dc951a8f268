"""What mosaicking programs and cameras leave beside their results, as far as names tell."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from survey.core.files import find_beside
from survey.formats.images.image import TIFF_SUFFIXES
from survey.formats.images.open_image import PICTURE_SUFFIXES
from survey.formats.images.sidecars import world_file
from survey.formats.names import words

RAW_PHOTO = re.compile(r"(img|dji|dsc|max|irx)_?\d[\d_]*(_(ms_)?[a-z]{1,3})?")
DERIVED_WORDS = {
    *("ndvi", "gndvi", "bndvi", "endvi", "ndre", "ndwi", "lci", "osavi", "savi", "msavi", "evi", "vari", "tgi", "gli"),
    *("mcari", "sipi", "exg", "ngrdi", "zonation", "dtm", "hillshade", "igm", "glt"),
}
# These may follow an index's name.
_STYLES = {"local", "index", "map", "color", "colour", "colored", "coloured", "colorized", "colormap", "rendered"}
_DERIVED_FOLDERS = {"indices", "index_map", "flir", "odm_report", "1_initial", "2_densification"}
_COPY_SUFFIXES = (*PICTURE_SUFFIXES, ".mbtiles", ".gpkg", ".jp2")
# Paths within the flight, in lower case. These would pass for a mosaic or for heights, and are never either.
_RENDERING = re.compile(
    r"(^|/)index_map_color/"
    r"|d[est]m[ ._-](euclideand|slope|aspect|confidence|colou?r(ed|ized|map)?|(hill)?shaded?|relief)\.\w+$"
    r"|(^|/)(surface model|d[est]m)\.rgb\.tif$"
)
# These serve where there is nothing better. The least likely to be wanted come first.
_LAST_RESORTS = (
    r"(?<![a-z])(preview|quicklook|overview|screennail)(?![a-z])[^/]*$",
    r"(^|/)(report|[^/]*\.files)/",
    r"(^|/)odm_(?!orthophoto|dem)\w+/|(^|/)odm_dem/(?!dsm)",
    r"(^|/)submodels/",
    r"odm_orthophoto[._](original|render|cut|feathered)|(^|/)dsm(\.\w+)+\.tif$(?<!\.data\.tif)",
    r"(3_dsm_ortho|4_index)/(.*/)?tiles/|(^|/)tiles/.*(_mosaic_|_reflectance_|dsm|dem|chm)",
    r"_noalpha_",
)
_STAGES = re.compile(r"(_(rd|rf|or))*$")


def without_by_products(folder: Path, images: Sequence[Path], are_heights: bool = False) -> list[Path]:
    """Of candidates for the mosaic, or for the surface model, those that are most likely the finished result."""
    names = {path: path.relative_to(folder).as_posix().lower() for path in images}
    present = set(images)
    kept = [path for path in images if not _RENDERING.search(names[path]) and not _is_picture_of(path, present)]
    if are_heights:
        kept = [path for path in kept if not _is_bare_photo(path) and not re.search(_LAST_RESORTS[0], names[path])]
    else:
        kept = _prefer(kept, lambda path: not is_derived(path, folder))
        kept = _prefer(kept, lambda path: not _is_bare_photo(path) and not RAW_PHOTO.fullmatch(path.stem.lower()))
    for pattern in _LAST_RESORTS:
        kept = [path for path in kept if not re.search(pattern, names[path])] or kept
    outdone = {cube for earlier in earlier_stages(kept).values() for cube in earlier}
    return [path for path in kept if path not in outdone]


def is_derived(path: Path, folder: Path) -> bool:
    """An index map, a terrain model or the like. The word must end the name: `ndvi_trial.tif` may be imagery."""
    named = [word for word in words(path.name.partition(".")[0]) if not (word.isdigit() or word in _STYLES)]
    folders = path.relative_to(folder).parts[:-1] if path.is_relative_to(folder) else ()
    return not _DERIVED_FOLDERS.isdisjoint(map(str.lower, folders)) or not DERIVED_WORDS.isdisjoint(named[-1:])


def earlier_stages(images: Sequence[Path]) -> dict[Path, list[Path]]:
    """For each cube of Headwall's chain `raw_0`, `raw_0_rd`, `raw_0_rd_rf`, `raw_0_rd_rf_or`, those that it replaces.

    Stages may be kept in folders of their own. Every capture has a `raw_0`, so only the nearest of a stage counts.
    """
    chains: dict[str, dict[tuple[bool, bool, int], list[Path]]] = defaultdict(lambda: defaultdict(list))
    for header in (path for path in images if path.suffix.lower() == ".hdr"):
        name = re.sub(r"\.(bil|bip|bsq|dat|img|raw)$", "", header.stem.lower())
        origin = _STAGES.sub("", name, count=1)
        steps = name[len(origin) :]
        chains[origin]["_or" in steps, "_rf" in steps, len(steps)].append(header)
    replaced: dict[Path, list[Path]] = defaultdict(list)
    for stages in chains.values():
        for stage, headers in stages.items():
            earlier = [cubes for other, cubes in stages.items() if other < stage]
            for header in headers if earlier else ():
                replaced[header] = _nearest(header, earlier)
    return replaced


def _nearest(header: Path, stages: list[list[Path]]) -> list[Path]:
    """The cubes that share the most of its path, unless two of one stage do."""
    shared = {cube: len(os.path.commonpath([header, cube])) for cubes in stages for cube in cubes}
    most = max(shared.values())
    nearest = [[cube for cube in cubes if shared[cube] == most] for cubes in stages]
    return [cubes[0] for cubes in nearest if len(cubes) == 1]


def _prefer(paths: list[Path], is_preferred: Callable[[Path], bool]) -> list[Path]:
    return list(filter(is_preferred, paths)) or paths


def _is_picture_of(path: Path, present: set[Path]) -> bool:
    """Whether it only shows, or repeats in another format, a GeoTIFF beside it."""
    if path.name.lower().endswith(".rgb.tif"):
        # Pix4Dfields exports each layer as values and as a picture of them.
        return path.with_name(path.name[: -len("rgb.tif")] + "data.tif") in present or is_derived(path, path.parent)
    return path.suffix.lower() in _COPY_SUFFIXES and any(path.with_suffix(tiff) in present for tiff in TIFF_SUFFIXES)


def _is_bare_photo(path: Path) -> bool:
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        return False
    return not (world_file(path) or find_beside(path.parent, [f"{path.name}.aux.xml"]))
