"""Spoilt imagery through whole runs: how often it becomes a list of suspects.

python benchmarks/imagery.py [cameras] [ramps] [surfaces] [radiance] [parts] [faint] [offsets]
    [sound] [large] [outbreaks] [real]
"""

import shutil
import tempfile
from collections import Counter, defaultdict
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import rasterio
from harness import print_header, print_row, run_parts
from scipy.spatial import KDTree

import survey
from survey.core.errors import InputError
from survey.core.grid import Window
from survey.field.anomaly import NOTABLE, UNUSUAL
from survey.simulate.closed_crop import ClosedCrop
from survey.simulate.planting import plant_field

SIDE = 512
GAMMA = 2.2
REAL_CROPS = (
    *(f"flights/{name}/ortho.tif" for name in ("coconut", "forest", "ganoderma_06F", "ganoderma_16S", "larch_1")),
    *(f"flights/{name}/ortho.tif" for name in ("larch_3", "maize_seedlings", "oil_palm_mature", "oil_palm_young")),
    *(f"flights/{name}/ortho.tif" for name in ("seedlings", "town_trees")),
    *(f"cases/{name}/ortho.tif" for name in ("maize_mid_season", "peach_orchard", "vineyard_grass_alleys")),
    "cases/lettuce/lettuce.tif",
    "mosaics/neon_trees/OSBS_029.tif",
    "mosaics/pliman/orthosmall.tif",
    "mosaics/pynomic_lamberton/20180815_Lamberton_clipped.tif",
)
# No check was set on these, at the place where they are cut.
OTHER_CROPS = (
    *(f"flights/{name}/ortho.tif" for name in ("ganoderma_16R", "ganoderma_16Ta", "larch_2", "larch_5", "savanna")),
    *(f"flights/{name}/ortho.tif" for name in ("ganoderma_16U", "oil_palm_mature", "seedlings")),
    *(f"mosaics/pynomic_lamberton/{date}_Lamberton_clipped.tif" for date in (20180905, 20180914)),
    "mosaics/seedlings_degrees/test_9.tif",
    "cases/dsm_in_feet/soy_ortho.tif",
)
OTHER_PLACE = 0.25
# Scales of colours, from the lowest index to the highest.
SCALES = {
    "red, yellow, green": [(215, 25, 28), (253, 174, 97), (255, 255, 192), (166, 217, 106), (26, 150, 65)],
    **{
        name: cv2.applyColorMap(np.arange(256, dtype=np.uint8), getattr(cv2, f"COLORMAP_{name.upper()}")).reshape(
            -1, 3
        )[:, ::-1]
        for name in ("jet", "turbo", "viridis")
    },
    "brown, cream, green": [(140, 81, 10), (216, 179, 101), (246, 232, 195), (127, 191, 63), (0, 100, 0)],
}
# Daylight in a multispectral camera's bands, as a share of that in green.
DAYLIGHT = np.array([1.05, 1, 0.89, 0.79, 0.62], np.float32)[:, None, None]
NAMES = ("Blue", "Green", "Red", "RedEdge", "NIR")
# What each camera saves as red, green and blue.
CAMERAS = ("RGN", "NRG", "NGB")
# `pure` has one band in each channel. In the others near infrared leaks into all three, as it does through a real
# sensor's dyes, and white is set on a grey card or on the scene itself.
BALANCES = ("pure", "grey card", "scene")
LEAK = 0.3
FIELDS = (
    {"crop": "tree", "plants": 300, "pixel_size_m": 0.2, "seed": 11},
    {"crop": "palm", "plants": 200, "pixel_size_m": 0.3, "cloud": 0.5, "seed": 12},
    {"crop": "closed", "seed": 13},
)
# The shares of a flight's width that are spoilt.
WIDTHS = (0.5, 0.12)
# From west to east and from north to south, as shares of a flight.
PARTS = {"half": ((0, 0.5), (0, 1)), "strip": ((0, 1), (0.6, 0.72)), "patch": ((0.55, 0.85), (0.15, 0.45))}
USUAL_PIXELS_M = {"tree": 0.2, "palm": 0.2, "row": 0.006, "closed": 0.15, "trial": 0.1}
BLUE_AND_RED, NIR = [0, 2], 4


def real_crop(path, place=0.45, side=SIDE):
    """A square of linear red, green and blue, where it is valid, and its place on the map."""
    with rasterio.open(path) as mosaic:
        height, width = min(side, mosaic.height), min(side, mosaic.width)
        window = rasterio.windows.Window(
            int(place * (mosaic.width - width)), int(place * (mosaic.height - height)), width, height
        )
        colours = (mosaic.read([1, 2, 3], window=window) / np.float32(255)) ** GAMMA
        placed = {"crs": mosaic.crs, "transform": mosaic.window_transform(window)}
        return colours, mosaic.dataset_mask(window=window) > 0, placed


def made_up_infrared(colours):
    """Leaves reflect five times as much of it as of green, and the ground a little more than of red."""
    red, green, blue = (cv2.blur(plane, (3, 3)) + 1e-4 for plane in colours)
    leafiness = (np.log(green / (red**0.75 * blue**0.25)) / 0.25).clip(0, 1)
    return leafiness * 5 * colours[1] + (1 - leafiness) * 1.3 * colours[0]


def converted_picture(colours, infrared, valid, camera, balance):
    bands = dict(zip("RGBN", (*colours, infrared), strict=True))
    channels = np.stack([bands[letter] for letter in camera])
    if balance != "pure":
        channels = (1 - LEAK) * channels + LEAK * infrared
    if balance == "scene":
        channels = channels / channels[:, valid].mean(axis=1)[:, None, None]
    white = np.quantile(channels[:, valid], 0.999)
    return np.rint(255 * (channels / white).clip(0, 1) ** (1 / GAMMA)).astype(np.uint8)


def write_flight(folder, values, valid, placed, names=None, **options):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    count, height, width = values.shape
    size = {"count": count, "height": height, "width": width, "dtype": values.dtype}
    with rasterio.open(folder / "ortho.tif", "w", driver="GTiff", **size, **placed, **options) as mosaic:
        mosaic.write(values)
        mosaic.write_mask(valid)
        if names:
            mosaic.descriptions = names
    return folder


def mapped(flight):
    """None if it is refused, or only counted."""
    with tempfile.TemporaryDirectory() as out:
        try:
            found = survey.run(flight, Path(out) / "out", workers=1).survey
        except InputError:
            return None
    return None if found.notes.bars_judging else found


def other_crops(data):
    return [real_crop(data / name, OTHER_PLACE) for name in OTHER_CROPS]


def cameras(data):
    sets = {"first": [real_crop(data / name) for name in REAL_CROPS], "other": other_crops(data)}
    print_header("Set", "Camera", "Pictures", "Refused or only counted", "With suspects")
    with tempfile.TemporaryDirectory() as scratch:
        for name, (camera, balances) in product(sets, (("RGB", ["pure"]), *product(CAMERAS, [BALANCES]))):
            results = []
            for (colours, valid, placed), balance in product(sets[name], balances):
                picture = converted_picture(colours, made_up_infrared(colours), valid, camera, balance)
                found = mapped(write_flight(Path(scratch) / "flight", picture, valid, placed))
                results.append(found and found.totals["suspects"])
            print_row(name, camera, len(results), results.count(None), sum(map(bool, results)))


def ndvi(red, infrared):
    return (infrared - red) / (infrared + red + 1e-4)


def painted_index(index, valid, scale, steps, is_resampled):
    low, high = np.quantile(index[valid], (0.02, 0.98))
    shares = np.rint(steps * ((index - low) / (high - low)).clip(0, 1)) / steps
    planes = [np.interp(shares, np.linspace(0, 1, len(scale)), channel) for channel in np.transpose(scale)]
    if is_resampled:
        turn = cv2.getRotationMatrix2D((0, 0), 2, 1.1)
        planes = [cv2.warpAffine(plane, turn, plane.shape[::-1], borderMode=cv2.BORDER_REFLECT) for plane in planes]
    return np.rint(planes).astype(np.uint8)


def ramps(data):
    """NDVI of real pictures with made-up near infrared, coloured smoothly or in five steps, and saved as JPEG."""
    crops, as_jpeg = other_crops(data), {"compress": "jpeg", "photometric": "ycbcr"}
    print_header("Scale", "Pictures", "Refused or only counted", "With suspects")
    with tempfile.TemporaryDirectory() as scratch:
        for name, scale in SCALES.items():
            results = []
            for (number, (colours, valid, placed)), steps in product(enumerate(crops), (4, 255)):
                picture = painted_index(ndvi(colours[0], made_up_infrared(colours)), valid, scale, steps, number % 2)
                found = mapped(write_flight(Path(scratch) / "flight", picture, valid, placed, **as_jpeg))
                results.append(found and found.totals["suspects"])
            print_row(name, len(results), results.count(None), sum(map(bool, results)))


def simulated(folder, **options):
    """The field, and its multispectral mosaic's values, validity and place."""
    field = survey.simulate(folder, sensor="multispectral", **{"scouted": 0} | options)
    with rasterio.open(folder / "mosaic.tif") as mosaic:
        placed = {"crs": mosaic.crs, "transform": mosaic.transform}
        return field, mosaic.read() / np.float32(1e4), mosaic.dataset_mask() > 0, placed


def other_fields(first_seed):
    """No check was set on these."""
    for seed, (crop, cloud) in enumerate(product(USUAL_PIXELS_M, (0, 0.5)), first_seed):
        yield {"crop": crop, "plants": 300, "pixel_size_m": USUAL_PIXELS_M[crop], "cloud": cloud, "seed": seed}


def surfaces(_):
    """Rasters that are named dsm.tif, beside a multispectral mosaic or a colour picture of the same field."""
    counts = defaultdict(Counter)
    for options in other_fields(1000):
        with tempfile.TemporaryDirectory() as scratch:
            spectral, colour = Path(scratch, "spectral"), Path(scratch, "colour")
            field, (_, green, red, edge, nir), valid, placed = simulated(spectral, **options)
            survey.simulate(colour, sensor="rgb", **options)
            heights_m = field.heights_m(Window(0, 0, *valid.shape), options["pixel_size_m"])
            slope_m = 0.01 * options["pixel_size_m"] * np.arange(valid.shape[1])
            rasters = {
                "NDVI": ndvi(red, nir),
                "NDRE": ndvi(edge, nir),
                "Green against red": ndvi(red, green),
                "Near infrared": nir,
                "Near infrared over red": nir / red,
                "True heights": heights_m + slope_m + 40,
                "True heights above the ground": heights_m,
                "True heights at sea level": heights_m + slope_m - 0.4,
            }
            for name, raster in rasters.items():
                written = write_flight(Path(scratch, "surface"), raster[None].astype(np.float32), valid, placed)
                for flight in (spectral, colour):
                    shutil.copy(written / "ortho.tif", flight / "dsm.tif")
                    counts[name][flight.name] += not survey.inspect(flight).has_surface
                counts[name]["fields"] += 1
    print_header("In dsm.tif", "Fields", "Left out beside five bands", "Left out beside a colour picture")
    for name, count in counts.items():
        print_row(name, count["fields"], count["spectral"], count["colour"])


def radiance(_):
    """Five bands that still hold daylight. The user vouches for their scale, so that no check sees it."""
    print_header("Crop", "Suspects", "In radiance", "False suspects", "NDVI", "In radiance")
    for options in other_fields(1100):
        with tempfile.TemporaryDirectory() as scratch:
            _, values, valid, placed = simulated(Path(scratch, "field"), **options)
            true = mapped(write_flight(Path(scratch, "flight"), values, valid, placed, NAMES))
            flight = write_flight(Path(scratch, "flight"), values * DAYLIGHT, valid, placed, NAMES)
            (flight / "flight.toml").write_text("[reflectance]\nscale = 1")
            both = true, mapped(flight)
        false = int(false_suspects(*(found.units for found in both)).sum())
        indices = (float(found.units.table["ndvi"].median()) for found in both)
        print_row(options["crop"], *(found.totals["suspects"] for found in both), false, *indices)


def shifted(bands, amount):
    def spoil(part):
        part[bands] += amount

    return spoil


def moved(band, pixels, axis):
    def spoil(part):
        part[band] = np.roll(part[band], pixels, axis)

    return spoil


FAULTS = {
    "Dark level, all bands, 0.01 to 0.03": [shifted(np.s_[:], amount) for amount in (-0.03, -0.01, 0.01, 0.03)],
    "Blue and red too low by 0.03 to 0.06": [shifted(BLUE_AND_RED, amount) for amount in (-0.06, -0.03)],
    "Blue and red, 0.01 to 0.02": [shifted(BLUE_AND_RED, amount) for amount in (-0.02, 0.01)],
    "Near infrared out of register": [moved(NIR, 6, 0)],
}


def parts(_):
    shapes = [((0, width), (0, 1)) for width in WIDTHS]
    count_harm(FIELDS, lambda: ((name, *case) for name in FAULTS for case in product(FAULTS[name], shapes)))


def faint(_):
    """A dark level that is a little off in some bands, in half of the field, a strip or a patch."""
    random = np.random.default_rng(0)

    def faults():
        for (low, high), shape in product(((0.004, 0.008), (0.008, 0.02)), PARTS.values()):
            for bands in (BLUE_AND_RED, random.choice(4, random.integers(1, 4), replace=False)):
                amounts = random.choice((-1, 1)) * random.uniform(low, high, (len(bands), 1, 1))
                yield f"Some bands, {low} to {high}", shifted(bands, amounts), shape

    count_harm(other_fields(1200), faults)


def offsets(_):
    """One band out of register in a strip or a patch."""
    random = np.random.default_rng(0)

    def faults():
        for (low, high), shape in product(((1, 1), (2, 3), (4, 8), (9, 20)), ("strip", "patch")):
            spoil = moved(random.integers(5), random.integers(low, high + 1), random.integers(2))
            yield f"{low} to {high} pixels", spoil, PARTS[shape]

    count_harm(other_fields(1300), faults)


def count_harm(fields, faults):
    """A fault does harm if it makes suspects of 2 % of the plants. `faults()` gives names, spoilers and shapes."""
    counts = defaultdict(Counter)
    for options in fields:
        with tempfile.TemporaryDirectory() as scratch:
            _, values, valid, placed = simulated(Path(scratch, "field"), **options)
            unspoilt = mapped(write_flight(Path(scratch, "flight"), values, valid, placed, NAMES)).units
            for name, spoil, shape in faults():
                spoilt = values.copy()
                (west, east), (north, south) = (np.array(shape) * np.array(valid.shape)[::-1, None]).astype(int)
                spoil(spoilt[:, north:south, west:east])
                found = mapped(write_flight(Path(scratch, "flight"), spoilt, valid, placed, NAMES))
                counts[name][found and bool(false_suspects(unspoilt, found.units).mean() >= 0.02)] += 1
    print_header("Fault in a part", "Flights", "Only counted", "No harm", "False suspects")
    for name, count in counts.items():
        print_row(name, count.total(), count[None], count[False], count[True])


def sound(_):
    """Simulated flights with no fault, at the usual pixel size and at half and twice that."""
    sensors = [{"sensor": "rgb"}, {"sensor": "multispectral"}, {"sensor": "hyperspectral", "bands": 20}]
    states = [{"infected": 0.05}, {"infected": 0.4, "cloud": 0.6}]
    cases = [
        {"crop": crop, "pixel_size_m": coarsening * USUAL_PIXELS_M[crop]} | sensor | state
        for crop, coarsening, sensor, state in product(USUAL_PIXELS_M, (0.5, 1, 2), sensors, states)
    ]
    count_false_alarms(cases)


def large(_):
    """Large simulated flights with no fault, in which chance has thousands of places to look like one."""
    fields = [
        {"crop": "tree", "plants": 4000, "pixel_size_m": 0.09},
        {"crop": "tree", "plants": 8000, "pixel_size_m": 0.13},
        {"crop": "palm", "plants": 3000, "pixel_size_m": 0.2},
        {"crop": "row", "plants": 8000, "pixel_size_m": 0.006},
        {"crop": "closed", "plants": 8000, "pixel_size_m": 0.15},
    ]
    sensors = [{"sensor": "multispectral"}, {"sensor": "hyperspectral", "bands": 20}]
    states = [{"infected": share, "cloud": cloud} for share in (0.1, 0.2, 0.4) for cloud in (0, 0.5)]
    count_false_alarms([field | sensor | state for field, sensor, state in product(fields, sensors, states)])


def outbreak(crop, state, shape, seed, folder):
    """A flight with no fault, in which half of the field, a strip or a patch is all `state`."""

    def is_inside(x_m, y_m, spec):
        (west, east), (north, south) = PARTS[shape]
        across, down = x_m / spec.width_m, y_m / spec.height_m
        return (west <= across) & (across < east) & (north <= down) & (down < south)

    def planted(spec):
        plants = plant_field(spec)
        is_struck = is_inside(plants["x_m"], plants["y_m"], spec) & (plants["state"] != "missing")
        plants.loc[is_struck, ["state", "severity"]] = state, float(state == "infected")
        return plants

    def crop_in(field, window, pixel_m):
        rows, cols = np.ogrid[window.row : window.row_stop, window.col : window.col_stop]
        is_struck = is_inside(cols * pixel_m, rows * pixel_m, field.spec)
        density, severity = sown(field, window, pixel_m)
        if state == "dead":
            density = density * (1 - 0.5 * is_struck)
        return density, np.maximum(severity, is_struck * (0.6 if state == "infected" else 2.0))

    sown, size = ClosedCrop.crop_in, {"plants": 300, "pixel_size_m": USUAL_PIXELS_M[crop], "cloud": 0.5 * (seed % 2)}
    with patch("survey.simulate.field.plant_field", planted), patch.object(ClosedCrop, "crop_in", crop_in):
        survey.simulate(folder, crop=crop, sensor="multispectral", infected=0.05, scouted=0, seed=seed, **size)


def outbreaks(_):
    cases = product(("tree", "palm", "row", "closed"), ("infected", "yellow", "dead"), PARTS)
    count_alarms({case: partial(outbreak, *case, 1500 + number) for number, case in enumerate(cases)})


def real(data):
    """Real pictures as reflectance with made-up near infrared, whose shade, haze and soil no simulation has."""

    def write(colours, valid, placed, folder):
        infrared = made_up_infrared(colours)
        values = np.stack([*colours[::-1], infrared]) * 0.5 / np.quantile(infrared[valid], 0.9)
        write_flight(folder, values.astype(np.float32), valid, placed, ("Blue", "Green", "Red", "NIR"))

    count_alarms({name: partial(write, *real_crop(data / name, OTHER_PLACE, 1400)) for name in OTHER_CROPS})


def count_false_alarms(cases):
    count_alarms({str(case): partial(survey.simulate, seed=seed, scouted=0, **case) for seed, case in enumerate(cases)})


def count_alarms(writers):
    """Each writes a flight with no fault into a folder."""
    alarms = 0
    for name, write in writers.items():
        with tempfile.TemporaryDirectory() as scratch:
            write(Path(scratch, "flight"))
            alerts = survey.run(Path(scratch, "flight"), Path(scratch, "out"), workers=1).survey.notes.alerts
        if alerts:
            alarms += 1
            print(name, alerts[0])
    print(f"False alarms in {alarms} of {len(writers)} sound flights.", flush=True)


def false_suspects(unspoilt, spoilt):
    before = unspoilt.table["anomaly"].to_numpy()[KDTree(unspoilt.xy_m).query(spoilt.xy_m)[1]]
    return (spoilt.table["anomaly"] >= UNUSUAL) & (before < NOTABLE)


if __name__ == "__main__":
    faults = (cameras, ramps, surfaces, radiance, parts, faint, offsets)
    run_parts({part.__name__: part for part in (*faults, sound, large, outbreaks, real)}, __doc__)
