"""Spoilt imagery through whole runs: how often it becomes a list of suspects.

python benchmarks/imagery.py [cameras] [parts] [sound] [large]
"""

import shutil
import tempfile
from collections import Counter
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import rasterio
from harness import print_header, print_row, run_parts
from scipy.spatial import KDTree

import survey
from survey.core.errors import InputError
from survey.field.anomaly import NOTABLE, UNUSUAL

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
BLUE_AND_RED, NIR = [0, 2], 4


def real_crop(path, place=0.45):
    """A square of linear red, green and blue, where it is valid, and its place on the map."""
    with rasterio.open(path) as mosaic:
        height, width = min(SIDE, mosaic.height), min(SIDE, mosaic.width)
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


def write_flight(folder, values, valid, placed, names=None):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    count, height, width = values.shape
    size = {"count": count, "height": height, "width": width, "dtype": values.dtype}
    with rasterio.open(folder / "ortho.tif", "w", driver="GTiff", **size, **placed) as mosaic:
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


def cameras(data):
    crops = [real_crop(data / name) for name in REAL_CROPS]
    print_header("Camera", "Pictures", "Refused or only counted", "With suspects")
    with tempfile.TemporaryDirectory() as scratch:
        for camera, balances in (("RGB", ["pure"]), *product(CAMERAS, [BALANCES])):
            results = []
            for (colours, valid, placed), balance in product(crops, balances):
                picture = converted_picture(colours, made_up_infrared(colours), valid, camera, balance)
                found = mapped(write_flight(Path(scratch) / "flight", picture, valid, placed))
                results.append(found and found.totals["suspects"])
            print_row(camera, len(results), results.count(None), sum(map(bool, results)))


def shifted(bands, amount):
    def spoil(part):
        part[bands] += amount

    return spoil


def out_of_register(part):
    part[NIR] = np.roll(part[NIR], 6, axis=0)


FAULTS = {
    "Dark level, all bands, 0.01 to 0.03": [shifted(np.s_[:], amount) for amount in (-0.03, -0.01, 0.01, 0.03)],
    "Blue and red too low by 0.03 to 0.06": [shifted(BLUE_AND_RED, amount) for amount in (-0.06, -0.03)],
    "Blue and red, 0.01 to 0.02": [shifted(BLUE_AND_RED, amount) for amount in (-0.02, 0.01)],
    "Near infrared out of register": [out_of_register],
}


def parts(_):
    """A fault does harm if it makes suspects of 2 % of the plants that were ordinary."""
    counts = {name: Counter() for name in FAULTS}
    with tempfile.TemporaryDirectory() as scratch:
        for number, options in enumerate(FIELDS):
            field = Path(scratch) / str(number)
            survey.simulate(field, sensor="multispectral", scouted=0, **options)
            with rasterio.open(field / "mosaic.tif") as mosaic:
                values, valid = mosaic.read() / np.float32(1e4), mosaic.dataset_mask() > 0
                placed = {"crs": mosaic.crs, "transform": mosaic.transform}
            unspoilt, names = mapped(field).units, ("Blue", "Green", "Red", "RedEdge", "NIR")
            for name, spoils in FAULTS.items():
                for spoil, width in product(spoils, WIDTHS):
                    spoilt = values.copy()
                    spoil(spoilt[:, :, : int(width * spoilt.shape[2])])
                    found = mapped(write_flight(Path(scratch) / "flight", spoilt, valid, placed, names))
                    counts[name]["counted" if found is None else is_harmed(unspoilt, found.units)] += 1
    print_header("Fault in a part", "Flights", "Only counted", "No harm", "False suspects")
    for name, count in counts.items():
        print_row(name, count.total(), count["counted"], count[False], count[True])


def sound(_):
    """Simulated flights with no fault, at the usual pixel size and at half and twice that."""
    usual_pixels_m = {"tree": 0.2, "palm": 0.2, "row": 0.006, "closed": 0.15, "trial": 0.1}
    sensors = [{"sensor": "rgb"}, {"sensor": "multispectral"}, {"sensor": "hyperspectral", "bands": 20}]
    states = [{"infected": 0.05}, {"infected": 0.4, "cloud": 0.6}]
    cases = [
        {"crop": crop, "pixel_size_m": coarsening * usual_pixels_m[crop]} | sensor | state
        for crop, coarsening, sensor, state in product(usual_pixels_m, (0.5, 1, 2), sensors, states)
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


def count_false_alarms(cases):
    alarms = 0
    for seed, options in enumerate(cases):
        with tempfile.TemporaryDirectory() as scratch:
            survey.simulate(Path(scratch, "flight"), seed=seed, scouted=0, **options)
            alerts = survey.run(Path(scratch, "flight"), Path(scratch, "out"), workers=1).survey.notes.alerts
        if alerts:
            alarms += 1
            print(options, alerts[0])
    print(f"False alarms in {alarms} of {len(cases)} sound flights.")


def is_harmed(unspoilt, spoilt):
    before = unspoilt.table["anomaly"].to_numpy()[KDTree(unspoilt.xy_m).query(spoilt.xy_m)[1]]
    return bool(((spoilt.table["anomaly"] >= UNUSUAL) & (before < NOTABLE)).mean() >= 0.02)


if __name__ == "__main__":
    run_parts({"cameras": cameras, "parts": parts, "sound": sound, "large": large}, __doc__)
