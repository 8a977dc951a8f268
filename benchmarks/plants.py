"""How well plants are found:  python benchmarks/plants.py [--teach] [--data FOLDER]

Each figure is the F1 of plant centres from a whole `survey run` with no crop or size given.
The scoring tool comes with the data.
"""

import argparse
import json
import runpy
import tempfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import rasterio.features
import shapely
from harness import REAL_DATA, REPOSITORY, print_header, print_row, survey
from scipy import ndimage
from skimage.feature import peak_local_max
from skimage.filters import threshold_otsu
from skimage.segmentation import watershed
from truth import read_truth

FLIGHTS = (
    *("oil_palm_mature", "oil_palm_block", "oil_palm_young", "coconut"),
    *("larch_5", "forest", "savanna", "town_trees"),
    *("maize_seedlings", "seedlings"),
)
PEACH_TREES = 26
HELD_OUT_TILES = runpy.run_path(str(REPOSITORY / "training" / "held_out.py"))["HELD_OUT_TILES"]


def index_and_watershed(mosaic, area, diameter_m):
    """Told the true plant size: excess green, Otsu's threshold, and a watershed of distances, then of the index."""
    with rasterio.open(mosaic) as source:
        crs, step = source.crs, max(int(diameter_m / source.res[0] / 24), 1)
        window = rasterio.features.geometry_window(source, area.to_crs(crs).buffer(diameter_m))
        shape = window.height // step, window.width // step
        average = rasterio.enums.Resampling.average
        red, green, blue = source.read([1, 2, 3], window=window, out_shape=shape, resampling=average) + 0.0
        valid = source.dataset_mask(window=window, out_shape=shape) > 0
        transform = source.window_transform(window) @ rasterio.Affine.scale(
            window.width / shape[1], window.height / shape[0]
        )
    diameter_px = diameter_m / transform.a
    index = ndimage.gaussian_filter((2 * green - red - blue) / (red + green + blue + 1), diameter_px / 12)
    canopy = valid & (index > threshold_otsu(index[valid]))
    for height in ndimage.distance_transform_edt(canopy), ndimage.gaussian_filter(index * canopy, diameter_px / 6):
        peaks = peak_local_max(height * canopy, min_distance=max(round(diameter_px / 3), 1), threshold_rel=0.1)
        seeds = np.zeros(shape, np.int32)
        seeds[*peaks.T] = np.arange(1, len(peaks) + 1)
        crowns = watershed(-height, seeds, mask=canopy)
        rows, cols = np.transpose(ndimage.center_of_mass(canopy, crowns, seeds[*peaks.T])) + 0.5
        yield gpd.GeoSeries.from_xy(*(transform @ (cols, rows)), crs=crs)


def baseline_f1(mosaic, truth, scorer):
    plants, area, _ = read_truth(truth)
    found = index_and_watershed(mosaic, gpd.GeoSeries([area], crs=plants.crs), plants.diameter_m.median())
    return max(scorer.tool["score"](centres, truth)[0]["f1"] for centres in found)


def truth_with_area(path, plants, area, tolerance_m):
    plants.to_file(path, layer="plants")
    gpd.GeoDataFrame({"tolerance_m": [tolerance_m]}, geometry=[area], crs=plants.crs).to_file(path, layer="scored_area")
    return path


def unseen_truth(data, name, scratch):
    """A flight's truth, scored only on the tiles that training leaves out."""
    truth = data / "truth" / f"{name}.gpkg"
    if name not in HELD_OUT_TILES:
        return truth
    across, held_out = HELD_OUT_TILES[name]
    with rasterio.open(data / "flights" / name / "ortho.tif") as source:
        side = source.width // across
        windows = [rasterio.windows.Window(col * side, row * side, side, side) for row, col in held_out]
        tiles = shapely.union_all([shapely.box(*source.window_bounds(window)) for window in windows])
    plants, area, tolerance_m = read_truth(truth)
    return truth_with_area(scratch / f"{name}.gpkg", plants, area.intersection(tiles), tolerance_m)


def forest_truth(mosaic, scratch):
    """The centres of the boxes that come with a NEON tile."""
    boxes = pd.read_csv(mosaic.with_suffix(".csv"))
    with rasterio.open(mosaic) as source:
        x, y = source.transform @ ((boxes.xmin + boxes.xmax) / 2, (boxes.ymin + boxes.ymax) / 2)
        diameters_m = (boxes.xmax - boxes.xmin + boxes.ymax - boxes.ymin) / 2 * source.res[0]
        plants = gpd.GeoDataFrame({"diameter_m": diameters_m}, geometry=shapely.points(x, y), crs=source.crs)
        return truth_with_area(scratch / "pines.gpkg", plants, shapely.box(*source.bounds), diameters_m.median() / 2)


class Scorer:
    def __init__(self, data, scratch):
        self.tool, self.scratch = runpy.run_path(str(data.parent / "tools" / "score_plants.py")), scratch

    def run(self, flight, truth, *options):
        """The figures of a run, the true plants with a `found` column, and the run's record."""
        found, record = self.mapped(flight, *options)
        figures, pairs, plants = self.tool["score"](self.tool["centres_of"](found), truth)
        return figures, plants.assign(found=plants.index.isin(list(pairs.values()))), record

    def mapped(self, flight, *options):
        out = Path(tempfile.mkdtemp(dir=self.scratch))
        survey("run", flight, "--out", out, "--no-fronds", *options)
        return gpd.read_file(out / "plants.geojson"), json.loads((out / "run.json").read_text())


def warning_of(record):
    return "yes" if "cannot be found reliably" in json.dumps(record) else "no"


def real_table(data, scorer):
    cases = {
        name: (data / "flights" / name / "ortho.tif", unseen_truth(data, name, scorer.scratch)) for name in FLIGHTS
    }
    pines = data / "mosaics" / "neon_trees" / "OSBS_029.tif"
    cases["neon_trees/OSBS_029"] = pines, forest_truth(pines, scorer.scratch)
    print_header("Real flight", "Plants", "Index + watershed", "F1", "Precision", "Recall", "Run warns", "Chose")
    for name, (mosaic, truth) in cases.items():
        figures, _, record = scorer.run(mosaic, truth)
        scores = (figures[key] for key in ("f1", "precision", "recall"))
        baseline = baseline_f1(mosaic, truth, scorer)
        print_row(name, int(figures["true"]), baseline, *scores, warning_of(record), record["crop"])


def orchard_table(data, scorer):
    found, record = scorer.mapped(data / "cases" / "peach_orchard")
    print_header("Real orchard", "Trees", "Counted", "Run warns")
    print_row("peach_orchard", PEACH_TREES, len(found), warning_of(record))


def sick_palms_table(data, scorer):
    print_header("Block not trained on", "Marked sick palms found")
    for name in ("ganoderma_16Ta", "ganoderma_16U"):
        _, plants, _ = scorer.run(data / "flights" / name, data / "truth" / f"{name}.gpkg")
        print_row(name, f"{plants.found.sum()} of {len(plants)}")


def simulated_table(scorer):
    print_header("Simulated, 125 bands, 40 % cloud", "Plants", "No options", "Yellow and dead found")
    for crop in ("palm", "tree", "row"):
        flight = scorer.scratch / crop
        survey("simulate", flight, "--crop", crop, "--plants", 600, "--cloud", 0.4, "--scouted", 0)
        figures, plants, _ = scorer.run(flight, flight / "truth" / "truth.gpkg")
        sick = plants.found[plants.label.isin(["yellow", "dead"])]
        print_row(crop, int(figures["true"]), figures["f1"], f"{sick.sum()} of {len(sick)}")


def taught_table(data, scorer):
    """Teach on the first two tiles of the seedlings, and score on the other fourteen."""
    flight, scratch = data / "flights" / "seedlings", scorer.scratch
    plants, area, tolerance_m = read_truth(data / "truth" / "seedlings.gpkg")
    tiles = shapely.union_all(sorted(area.geoms, key=lambda tile: (-round(tile.centroid.y), tile.centroid.x))[:2])
    marked = truth_with_area(scratch / "marked.gpkg", plants[plants.within(tiles)][["geometry"]], tiles, tolerance_m)
    timing = survey("teach", flight, "--points", marked, "--area", marked, "--out", scratch / "seedlings.detector")
    rest = truth_with_area(scratch / "rest.gpkg", plants, area.difference(tiles), tolerance_m)
    figures = scorer.run(flight, rest, "--detector", scratch / "seedlings.detector")[0]
    print_header("Taught", "Marked", "Seconds", "CPU seconds", "Scored", "F1", "Precision", "Recall")
    print_row(
        "seedlings",
        plants.within(tiles).sum(),
        timing.seconds,
        timing.cpu_seconds,
        int(figures["true"]),
        *(figures[name] for name in ("f1", "precision", "recall")),
    )
    print(f"\n{timing.output}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=REAL_DATA)
    parser.add_argument("--teach", action="store_true", help="time and score `survey teach` instead")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scorer = Scorer(arguments.data, Path(folder))
        if arguments.teach:
            taught_table(arguments.data, scorer)
        else:
            real_table(arguments.data, scorer)
            orchard_table(arguments.data, scorer)
            sick_palms_table(arguments.data, scorer)
            simulated_table(scorer)
