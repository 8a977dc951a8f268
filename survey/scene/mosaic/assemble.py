"""From candidate files to the images of one mosaic, refusing files that do not belong together."""

import datetime
import re
from collections import defaultdict
from dataclasses import replace
from itertools import combinations, islice
from pathlib import Path

import numpy as np
from pyproj.exceptions import ProjError

from survey.core.errors import InputError
from survey.core.notes import Notes, listed
from survey.core.settings import Settings
from survey.flight.imagery import PHOTOGRAMMETRY, Chosen, is_photo
from survey.formats.dates import date_in_text
from survey.formats.images.gdal import OpenFiles
from survey.formats.images.image import Image
from survey.formats.images.open_image import check_size, open_image
from survey.formats.images.sidecars import parse_crs
from survey.formats.names import NOMINAL_NM, split_band_name
from survey.scene.mosaic.band_files import named_band, stack_band_files
from survey.scene.mosaic.probe import probe, probe_windows
from survey.scene.mosaic.reader import MosaicScene
from survey.scene.mosaic.regrid import cover, is_aligned
from survey.scene.radiometry import BandIdentity

PIXEL_SIZE_RANGE_M = (0.0001, 100.0)
MAX_IMAGES = 20_000
# A grid this large may not be this many times the area of its tiles.
SPARSE_GRID_PIXELS = 100_000_000
SPARSE_GRID_RATIO = 25
MAX_PIXEL_SIZE_RATIO = 2.0
MAX_PAIRS = 24
# The share of the smaller image's ground from which two different views of it are two flights. Frames and strips
# of one flight, known by their numbered names, may overlap more.
SAME_GROUND_SHARE = 0.6
SAME_GROUND_SHARE_IN_SERIES = 0.97


class NotPlacedError(InputError):
    """An image without georeferencing, which may still be a bench cube."""


def assemble(folder: Path, chosen: Chosen, settings: Settings, notes: Notes) -> list[Image]:
    """Georeferenced images with the same bands, stored in the same way."""
    images = _open_placed(folder, chosen.images, settings, notes)
    if not chosen.is_explicit:
        images = _without_radiance(_of_one_date(folder, images, settings.date, notes), notes)
    images = [with_alpha(image, settings.reflectance.wavelengths_nm or ()) for image in images]
    kinds: dict[object, list[Image]] = defaultdict(list)
    for image in _stacked(folder, images, notes):
        kinds[_kind(image)].append(image)
    richest, *others = sorted(kinds.values(), key=lambda kind: -len(kind[0].value_bands))
    for kind in others:
        is_poorer = len(kind[0].value_bands) < len(richest[0].value_bands)
        if not is_poorer or chosen.is_explicit or (len(kind[0].value_bands) > 1 and not _same_ground(kind, richest)):
            raise _mixed_error(folder, richest[0], kind[0], "differ in their bands or in how their values are stored")
        names = listed([image.path.name for image in kind])
        notes.assume(f"Left out {names}, as {richest[0].path.name} has more bands.")
    for image in richest:
        notes.include(image.notes)
    return richest


def _mixed_error(folder: Path, first: Image, second: Image, reason: str) -> InputError:
    one, other = (_relative_name(image.path, folder) for image in (first, second))
    pattern = one if len({file.stem for file in first.files}) < 3 else one.rpartition("_")[0] + "*"
    return InputError(
        folder,
        f"{one} and {other} {reason}, so they are not one mosaic",
        "Give each flight a folder of its own, or give survey just one file, or name this flight's files in "
        f'flight.toml (* stands for any text):\nimagery = ["{pattern}"]',
    )


def _relative_name(path: Path, folder: Path) -> str:
    return path.relative_to(folder).as_posix() if path.is_relative_to(folder) else path.name


def image_date(image: Image, folder: Path) -> datetime.date | None:
    """From the file's header, else from its name or that of a subfolder."""
    names = reversed(_relative_name(image.path, folder).split("/"))
    return image.date or next(filter(None, map(date_in_text, names)), None)


def placed(image: Image, settings: Settings) -> Image:
    """The image with a CRS and a believable position, or InputError."""
    if image.transform is None:
        if is_photo(image.path):
            raise InputError(image.path, "it is a raw photo, not a georeferenced mosaic", PHOTOGRAMMETRY)
        remedy = (
            "Export the mosaic with its position (GeoTIFF, a world file, or `map info` in an ENVI header). A raw scan "
            "needs its navigation log beside it, and photos need OpenDroneMap first."
        )
        raise NotPlacedError(image.path, "it has no georeferencing", remedy)
    place = image.transform
    if image.crs is None and settings.crs:
        image = replace(image, crs=parse_crs(settings.crs, "`crs` in flight.toml"))
    if image.crs is None or image.crs.startswith("ENGCRS"):
        remedy = 'Export it with its CRS, or give its code in flight.toml as `crs = "EPSG:..."`.'
        if abs(place.c) <= 180 and abs(place.f) <= 90 and abs(place.a) < 1e-4:
            remedy = 'Its position is in degrees. If they are those of GPS, add to flight.toml:\ncrs = "EPSG:4326"'
        raise InputError(image.path, "its georeferencing names no coordinate system on the Earth", remedy)
    return image


def check_position(image: Image) -> None:
    grid = image.grid
    x, y = grid.transform.c, grid.transform.f
    if re.fullmatch(r"EPSG:32[67]\d\d", grid.crs) and abs(x) < 10_000 and abs(y) < 10_000:
        cause = "its georeferencing is made up (UTM at 0, 0), as OpenDroneMap's is for photos without GPS"
        raise InputError(image.path, cause, "Process it again with GPS positions or ground control points.")
    try:
        with np.errstate(all="ignore"):
            lon, lat = grid.centre_lonlat
            sizes_m = np.array(grid.pixel_size_m)
    except ProjError:
        lon, lat, sizes_m = np.nan, np.nan, np.zeros(2)
    if abs(lon) <= 90 < abs(lat) <= 180:
        cause = f"it lies at latitude {lat:.4f}, so latitude and longitude are swapped"
        raise InputError(image.path, cause, "Export it again with longitude as x.")
    low_m, high_m = PIXEL_SIZE_RANGE_M
    is_on_earth = abs(lat) <= 90 and abs(lon) <= 360
    if not is_on_earth or grid.transform.is_degenerate or not low_m <= sizes_m.min() <= sizes_m.max() <= high_m:
        cause = (
            f"its georeferencing (corner at {x:.8g}, {y:.8g}; pixels of {abs(grid.transform.a):.3g}) does not give "
            f"a place on the Earth with pixels of {low_m * 1000:g} mm to {high_m:g} m"
        )
        raise InputError(image.path, cause, "Export it again with its true coordinate system and position.")


def with_alpha(image: Image, given_nm: tuple[float, ...] = ()) -> Image:
    """The image, knowing its alpha band. Files both leave alpha unmarked and mark a near-infrared band as alpha."""
    last = image.band_count - 1
    roles = [BandIdentity.of(band).role for band in image.bands] if last < 16 else []
    if "alpha" in roles and last:
        return replace(image, alpha=roles.index("alpha"))
    marked = [index for index, band in enumerate(image.bands) if band.colour == "alpha"]
    index = marked[0] if marked else last
    band = image.bands[index]
    if not last or any(BandIdentity.of(band)):
        return image
    is_listed = len(given_nm) > last and given_nm[last] > 0
    if not marked and (last > 16 or band.colour in NOMINAL_NM or is_listed):
        return image
    values = probe([replace(image, nodata=None)], [0, index]).values[1]
    opaque = np.isin(values, (255, 65535) if image.dtype.kind != "f" else (1, 255, 65535))
    shown = values > 0
    if marked:
        # Feathered edges are partly transparent, but a band of light is so everywhere.
        is_alpha = not shown.any() or (values[shown] == values[shown].max()).mean() > 0.3 or opaque[shown].mean() > 0.3
    else:
        is_alpha = shown.any() and opaque[shown].mean() > 0.95
    if is_alpha:
        return replace(image, alpha=index)
    unmarked = (band._replace(colour="") if band.colour == "alpha" else band for band in image.bands)
    return replace(image, bands=tuple(unmarked))


def _open_placed(folder: Path, paths: list[Path], settings: Settings, notes: Notes) -> list[Image]:
    if len(paths) > MAX_IMAGES:
        cause = f"it holds more than the limit of {MAX_IMAGES:,} images"
        raise InputError(folder, cause, PHOTOGRAMMETRY if is_photo(paths[0]) else "Merge the tiles into larger ones.")
    open_files = OpenFiles()
    if all(map(is_photo, paths)):
        placed(open_image(paths[0], open_files), settings)
    opened = [open_image(path, open_files) for path in paths]
    # A VRT stands for the files that it reads.
    read_by_others = {file.resolve() for image in opened for file in image.files[1:]}
    opened = [image for image in opened if image.path.resolve() not in read_by_others]
    with_position = [image for image in opened if image.transform is not None]
    images = [placed(image, settings) for image in with_position or opened[:1]]
    if unplaced := [image.path.name for image in opened if image.transform is None]:
        notes.warn(f"Left out {listed(unplaced)}: no georeferencing.")
    for image in {(image.crs, round(image.grid.transform.a, 9)): image for image in images}.values():
        check_position(image)
    return images


def _of_one_date(folder: Path, images: list[Image], wanted: datetime.date | None, notes: Notes) -> list[Image]:
    by_date: dict[datetime.date | None, list[Image]] = defaultdict(list)
    for image in images:
        by_date[image_date(image, folder)].append(image)
    dates = sorted(filter(None, by_date))
    if len(dates) < 2:
        return images
    for date, later in combinations(dates, 2):
        if not _same_ground(by_date[date], by_date[later], least_share=0.3):
            continue
        if wanted in dates:
            notes.assume(f"Used only the files of {wanted}, the date in flight.toml.")
            return by_date[wanted]
        raise _mixed_error(folder, by_date[later][0], by_date[date][0], f"show the same ground on {later} and {date}")
    notes.warn(f"The tiles are of {len(dates)} dates, from {dates[0]} to {dates[-1]}.")
    return images


def _without_radiance(images: list[Image], notes: Notes) -> list[Image]:
    """Programs leave the radiance beside the reflectance that they made of it."""
    finished = [image for image in images if image.stage == "reflectance"]
    earlier = [image for image in images if finished and image.stage == "radiance" and _same_ground([image], finished)]
    if earlier:
        notes.assume(f"Used the reflectance, not the radiance in {listed([image.path.name for image in earlier])}.")
    return [image for image in images if image not in earlier]


def _same_ground(some: list[Image], others: list[Image], least_share: float = 0.5) -> bool:
    """Whether the two sets overlap by a share of the smaller one."""
    lattice = others[0].grid
    windows, other_windows = ([cover(image.grid, lattice) for image in images] for images in (some, others))
    shared = sum(np.prod(one.intersection(other).shape, dtype=float) for one in windows for other in other_windows)
    areas = (sum(np.prod(window.shape, dtype=float) for window in each) for each in (windows, other_windows))
    return shared >= least_share * min(areas)


def _stacked(folder: Path, images: list[Image], notes: Notes) -> list[Image]:
    """The images, with each set of one-band files as one."""
    groups: dict[str, list[Image]] = defaultdict(list)
    unnamed: list[Image] = []
    for image in images:
        if len(image.value_bands) == 1:
            key, named = named_band(image, Path(_relative_name(image.path, folder)))
            (unnamed if key is None else groups[key]).append(named)
    if not groups and len(unnamed) > 1 and all(_same_ground([image], unnamed[:1], 0.9) for image in unnamed):
        groups[""], unnamed = unnamed, []
    stacks = [image for image in images if len(image.value_bands) > 1]
    for group in groups.values():
        # Thermal and panchromatic files have other pixels and types, and are not used.
        group = [image for image in group if BandIdentity.of(image.bands[image.value_bands[0]]).is_light] or group
        for image in group[1:]:
            if (image.dtype, image.scale) != (group[0].dtype, group[0].scale):
                raise _mixed_error(folder, group[0], image, "are bands whose values are stored differently")
            if not _same_ground([image], group[:1]):
                raise _mixed_error(folder, group[0], image, "are bands of different ground")
        stacks.append(stack_band_files(group) if len(group) > 1 else group[0])
    if stacks and unnamed:
        names = listed([image.path.name for image in unnamed])
        notes.assume(f"Left out {names}: one unnamed band. A surface model needs `dsm` in its name.")
    return stacks or unnamed


def _kind(image: Image) -> object:
    """What images must share to be tiles of one mosaic."""
    bands = [image.bands[index] for index in image.value_bands]
    described = [
        (band.wavelength_nm or split_band_name(band.name)[:2], band.gain, band.offset, band.is_good) for band in bands
    ]
    colours = [band.colour for band in bands if not band.wavelength_nm and not band.name]
    is_radiance = image.stage == "radiance" and not image.reflectance_scale
    return image.dtype, image.scale, is_radiance, tuple(image.value_bands), tuple(described), tuple(colours)


def check_tiles(folder: Path, scene: MosaicScene, is_explicit: bool, notes: Notes) -> None:
    """Refuse far-apart scraps, and the same ground flown twice. Files that the user has named may lie anywhere."""
    images, grid = scene.images, scene.grid
    if len(images) == 1:
        return
    bounds = scene.bounds.astype(float)
    areas = np.prod(bounds[:, 2:] - bounds[:, :2], axis=1)
    pixels = grid.height * grid.width
    if not is_explicit and pixels > max(SPARSE_GRID_PIXELS, SPARSE_GRID_RATIO * areas.sum()):
        farthest = images[np.abs(bounds - bounds[0]).sum(axis=1).argmax()]
        raise _mixed_error(folder, images[0], farthest, "lie far apart for their size")
    check_size(grid.height, grid.width, folder)

    if resampled := [image for image in images if not is_aligned(image.grid, grid)]:
        by_size = sorted([images[0], *resampled[:MAX_PAIRS]], key=lambda image: image.grid.mean_pixel_size_m)
        if by_size[-1].grid.mean_pixel_size_m > MAX_PIXEL_SIZE_RATIO * by_size[0].grid.mean_pixel_size_m:
            raise _mixed_error(folder, by_size[0], by_size[-1], "have very different pixel sizes")
        notes.assume(f"Resampled {len(resampled)} of {len(images)} files to one grid, by nearest pixel.")
    if is_explicit:
        return

    pairs: list[tuple[float, int, int]] = []
    for index, own in enumerate(bounds):
        sides = np.minimum(own[2:], bounds[:index, 2:]) - np.maximum(own[:2], bounds[:index, :2])
        shares = np.prod(sides.clip(0), axis=1) / np.minimum(areas[index], areas[:index]).clip(1)
        pairs += [(shares[other], int(other), index) for other in np.flatnonzero(shares > SAME_GROUND_SHARE)]
    for _, first, second in sorted(pairs, reverse=True)[:MAX_PAIRS]:
        smaller, larger = images[first], images[second]
        if areas[first] > areas[second]:
            smaller, larger = larger, smaller
        names = {re.sub(r"\d+", "", _relative_name(image.path, folder)) for image in (smaller, larger)}
        is_series = len(names) == 1 and len(images) > 2 and pixels > 1.25 * areas.max()
        share, differ = _compare(smaller, larger, scene)
        if differ and share > (SAME_GROUND_SHARE_IN_SERIES if is_series else SAME_GROUND_SHARE):
            raise _mixed_error(folder, images[first], images[second], "are different pictures of the same ground")


def _compare(smaller: Image, larger: Image, scene: MosaicScene) -> tuple[float, bool]:
    """The share of the smaller image's imagery that the larger also covers, and whether the two differ there."""
    one, other = (MosaicScene(smaller.grid, (image,), scene.mapping) for image in (smaller, larger))
    own_count, shared_count, difference, level = 0, 0, 0.0, 0.0
    for window in islice(probe_windows(smaller), 64):
        own, theirs = one.read(window, scene.bands.view), other.read(window, scene.bands.view)
        shared = own.valid & theirs.valid
        own_count, shared_count = own_count + own.valid.sum(), shared_count + shared.sum()
        values = own.reflectance()[:, shared]
        difference += np.abs(values - theirs.reflectance()[:, shared]).sum()
        level += np.abs(values).sum()
    return shared_count / max(own_count, 1), difference > 0.002 * level
