"""Accuracy of crowns, fronds and anomaly, from whole runs on simulated flights: python benchmarks/crowns.py"""

import tempfile
from pathlib import Path

import geopandas as gpd
from harness import print_header, print_row, survey
from rasterio.features import rasterize
from sklearn.metrics import roc_auc_score
from truth import nearest_found

from survey.field.anomaly import UNUSUAL
from survey.simulate.field import FieldSpec
from survey.simulate.flight import simulate

SEED = 2027
FLIGHTS = (
    ("palms, RGB, 5.5 cm", FieldSpec("palm", seed=SEED), "rgb", 0.055),
    ("palms, closed canopy, RGB, 11 cm", FieldSpec("palm", plant_size_m=10.5, spacing_m=9, seed=SEED), "rgb", 0.11),
    ("palms, 5 bands, 15 cm, cloud", FieldSpec("palm", cloud=0.4, seed=SEED), "multispectral", 0.15),
    ("palms, RGB, 20 cm", FieldSpec("palm", seed=SEED), "rgb", 0.2),
    ("trees, 30 bands, 10 cm, cloud", FieldSpec("tree", cloud=0.4, seed=SEED), "hyperspectral", 0.1),
    ("seedlings, RGB, 4 mm", FieldSpec("row", seed=SEED), "rgb", 0.004),
)


def matched(out, truth, tolerance_m):
    """The run's plants, and the truth with the id and anomaly of the plant found at each place."""
    plants = gpd.read_file(out / "plants.geojson").to_crs(truth.crs)
    distances_m, nearest = nearest_found(plants, truth)
    found = plants.loc[nearest, ["plant_id", "anomaly"]].reset_index(drop=True)
    return plants, truth.join(found[distances_m < tolerance_m])


def crown_overlap(field, plants, pixel_m):
    grid = field.grid(pixel_m)
    outlined = rasterize(plants.geometry, grid.window.shape, transform=grid.transform) > 0
    foliage = field.heights_m(grid.window, pixel_m) > 0.17 * field.spec.diameter_m
    return float((outlined & foliage).sum() / (outlined | foliage).sum())


def frond_agreement(out, truth):
    if not (out / "fronds.geojson").exists():
        return "-"
    counts = truth["plant_id"].map(gpd.read_file(out / "fronds.geojson")["plant_id"].value_counts()).fillna(0)
    return float((abs(counts - truth["fronds"]) <= 1).mean())


def separation(truth, labels):
    pair = truth[truth["label"].isin(["healthy", *labels])].dropna(subset="anomaly")
    return float(roc_auc_score(pair["label"] != "healthy", pair["anomaly"]))


def simulated(scratch):
    print_header(
        "Simulated, 500 plants",
        "Crown IoU",
        "Fronds within 1",
        "AUC, yellow or dead",
        "AUC, infected",
        "Healthy over 3",
    )
    for index, (name, spec, sensor, pixel_m) in enumerate(FLIGHTS):
        flight, out = scratch / f"flight{index}", scratch / f"out{index}"
        field = simulate(flight, spec.holding(500), sensor=sensor, bands=30, pixel_size_m=pixel_m, scouted=0)
        survey("run", flight, "--out", out, "--crop", spec.crop)
        truth = gpd.read_file(flight / "truth" / "truth.gpkg", layer="plants")
        plants, truth = matched(out, truth, 0.3 * spec.diameter_m)
        print_row(
            name,
            crown_overlap(field, plants, pixel_m),
            frond_agreement(out, truth),
            separation(truth, ["yellow", "dead"]),
            "-" if sensor == "rgb" else separation(truth, ["infected"]),
            float((truth.loc[truth["label"] == "healthy", "anomaly"] > UNUSUAL).mean()),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        simulated(Path(folder))
