"""How well `condition` and `anomaly` agree with real labels and with simulation, from whole runs.

python benchmarks/condition.py [real] [light] [blossom] [simulated]
"""

import sys
import tempfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
from crowns import FLIGHTS
from harness import REAL_DATA, print_header, print_row, survey
from rasterio.features import geometry_mask
from sklearn.metrics import average_precision_score, roc_auc_score
from truth import nearest_found

from survey.field.anomaly import IN_FLOWER
from survey.simulate.flight import simulate

GANODERMA = ("ganoderma_06F", "ganoderma_16R", "ganoderma_16S", "ganoderma_16Ta", "ganoderma_16U")
POOR = ["yellow", "dead"]
BALANCES = {"red 6 % up, blue 8 % down": (1.06, 1, 0.92), "red 6 % down, blue 8 % up": (0.94, 1, 1.08)}
# What a crown's usual leaf becomes.
PAINTS = {
    "white": (232, 230, 222),
    "pale pink": (232, 205, 212),
    "deep pink": (215, 140, 175),
    "grey wood": (140, 135, 125),
    "brown leaves": (150, 115, 85),
}


def mapped(flight, out, *options):
    if not out.exists():
        survey("run", flight, "--out", out, *options)
    return gpd.read_file(out / "plants.geojson")


def labelled(plants, truth_file):
    """A row for each find, with its true `label` or "unmarked", and one for each true plant that was not found."""
    truth = gpd.read_file(truth_file, layer="plants")
    distances_m, nearest = nearest_found(plants, truth)
    is_found = distances_m < 0.4 * plants["diameter_m"].median()
    table = plants[["condition", "anomaly"]].assign(label="unmarked")
    table.loc[nearest[is_found], "label"] = truth["label"][is_found].to_numpy()
    missed = pd.DataFrame({"label": truth["label"][~is_found], "condition": "not found"})
    return pd.concat([table, missed], ignore_index=True)


def real_flights(names, scratch):
    return [
        labelled(mapped(REAL_DATA / "flights" / name, scratch / name), REAL_DATA / "truth" / f"{name}.gpkg")
        for name in names
    ]


def real(scratch):
    conditions = ["normal", "small", "yellow", "dead", "not found"]
    groups = {
        "oil_palm_block and _young": pd.concat(real_flights(("oil_palm_block", "oil_palm_young"), scratch)),
        "five Ganoderma blocks": pd.concat(real_flights(GANODERMA, scratch)),
        "larch_5": pd.concat(real_flights(["larch_5"], scratch)),
    }
    print_header("Real flights", "Labelled", *(name.capitalize() for name in conditions))
    for name, table in groups.items():
        for label, plants in table.groupby("label"):
            print_row(name, label, *((plants["condition"] == condition).sum() for condition in conditions))

    print_header("Anomaly against the marked palms", "Average precision", "AUC")
    for name, table in zip(GANODERMA, real_flights(GANODERMA, scratch), strict=True):
        found = table.dropna(subset="anomaly")
        pair = found["label"] == "ganoderma", found["anomaly"]
        print_row(name, float(average_precision_score(*pair)), float(roc_auc_score(*pair)))


def light(scratch):
    flight = REAL_DATA / "flights" / "ganoderma_16S"
    flights = {"as flown": flight}
    with rasterio.open(flight / "ortho.tif") as source:
        profile = {name: source.profile[name] for name in ("width", "height", "dtype", "crs", "transform")}
        for index, (name, gains) in enumerate(BALANCES.items()):
            flights[name] = scratch / f"balance{index}.tif"
            with rasterio.open(flights[name], "w", count=3, photometric="RGB", tiled=True, **profile) as changed:
                changed.write((source.read([1, 2, 3]) * np.reshape(gains, (3, 1, 1))).clip(0, 255).round())
                changed.write_mask(source.dataset_mask())
    print_header(flight.name, "Small", "Yellow", "Dead")
    for name, path in flights.items():
        counts = mapped(path, scratch / path.stem)["condition"].value_counts()
        print_row(name, *(counts.get(condition, 0) for condition in ("small", *POOR)))


def blossom(scratch):
    """Real crowns are recoloured, and keep their light and shade and a tenth of their own colour."""
    print_header("Real trees", "Painted", "Trees", "Found", "Dead", "In flower", "Others yellow or dead")
    for flight in (REAL_DATA / "cases" / "peach_orchard", REAL_DATA / "flights" / "town_trees"):
        with rasterio.open(next(flight.glob("*.tif"))) as source:
            profile = {name: source.profile[name] for name in ("width", "height", "dtype", "crs", "transform")}
            image, valid = source.read([1, 2, 3]).astype(np.float32), source.dataset_mask()
        trees = mapped(flight, scratch / flight.name).to_crs(profile["crs"]).iloc[::3]
        is_crown = geometry_mask(trees.geometry, valid.shape, profile["transform"], invert=True)
        shading = np.sqrt(image[1, is_crown] / np.quantile(image[1, is_crown], 0.75))
        for name, colour in PAINTS.items():
            path, painted = scratch / f"{flight.name} {name}.tif", image.copy()
            painted[:, is_crown] = 0.1 * image[:, is_crown] + 0.9 * np.outer(colour, shading)
            with rasterio.open(path, "w", count=3, photometric="RGB", tiled=True, **profile) as changed:
                changed.write(painted.clip(0, 255).round())
                changed.write_mask(valid)
            plants = mapped(path, scratch / path.stem).to_crs(trees.crs)
            is_painted = plants.centroid.within(trees.union_all())
            calls = plants["condition"] == "dead", plants["anomaly_reason"] == IN_FLOWER
            counts = is_painted.sum(), *(call[is_painted].sum() for call in calls)
            print_row(flight.name, name, len(trees), *counts, plants["condition"][~is_painted].isin(POOR).sum())


def simulated(scratch):
    print_header("Simulated, 500 plants", "Yellow called yellow", "Dead called dead", "Others called either")
    for index, (name, spec, sensor, pixel_m) in enumerate(FLIGHTS):
        flight = scratch / f"flight{index}"
        simulate(flight, spec.holding(500), sensor=sensor, bands=30, pixel_size_m=pixel_m, scouted=0)
        table = labelled(mapped(flight, scratch / f"out{index}", "--crop", spec.crop), flight / "truth" / "truth.gpkg")
        calls = [table["condition"][table["label"] == label] == label for label in POOR]
        wrong = table["condition"].isin(POOR) & ~table["label"].isin(POOR)
        print_row(name, *(f"{right.sum()} of {len(right)}" for right in calls), wrong.sum())


if __name__ == "__main__":
    parts = {"real": real, "light": light, "blossom": blossom, "simulated": simulated}
    with tempfile.TemporaryDirectory() as folder:
        for part in sys.argv[1:] or parts:
            parts[part](Path(folder))
