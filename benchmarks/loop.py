"""The scouting loop through the command line: disease on unscouted plants, ids and change, and a real season.

python benchmarks/loop.py [accuracy] [loop] [moved] [season] [estate]
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from affine import Affine
from harness import REAL_DATA, REPOSITORY, print_header, print_row, survey
from scipy.spatial import KDTree
from sklearn.metrics import roc_auc_score

from survey.core.grid import LONLAT, reproject
from survey.core.notes import Notes
from survey.core.settings import Settings
from survey.field.corrections.apply import Corrector
from survey.field.store import load_field, save_field
from survey.field.update import FieldInputs, update_field
from survey.simulate.field import FieldSpec
from survey.simulate.flight import simulate

sys.path.insert(0, str(REPOSITORY / "tests" / "support"))
from field_tables import as_flight
from lattices import two_flights
from orchard_visits import plants_of, sheet_of, truth_of, visited
from runs import record_of

ORCHARD = FieldSpec("tree", plant_size_m=4, spacing_m=6, pattern="square").holding(600)


def run(flight, out, *options):
    survey("run", flight, "--out", out, *options)
    plants = plants_of(out)
    return plants.join(truth_of(plants, flight).add_prefix("true_"))


def unscouted_auc(plants):
    unseen = plants[plants["true_label"].isin(["healthy", "infected"]) & (plants["label"] == "")].dropna(
        subset="disease_probability"
    )
    return roc_auc_score(unseen["true_label"] == "infected", unseen["disease_probability"]) if len(unseen) else np.nan


def accuracy(scratch):
    print_header("Crop", "Cloud", "Seed", "Labels used", "Recipe", "AUC on unscouted plants")
    for crop, cloud, seed in [
        (crop, cloud, seed) for crop in ("tree", "palm") for cloud in (0, 0.4) for seed in (1, 2)
    ]:
        flight, out = scratch / "flight", scratch / f"{crop}-{cloud}-{seed}"
        spec = FieldSpec(crop, cloud=cloud, seed=seed).holding(400)
        simulate(flight, spec, scouted=150, pixel_size_m=round(spec.diameter_m / 30, 2))
        score, record = unscouted_auc(run(flight, out)), record_of(out)
        print_row(crop, cloud, seed, record["counts"]["labels_used"], record["recipe"], f"{score:.3f}")
        shutil.rmtree(flight)


def loop(scratch):
    print_header(
        "Seed", "AUC from 60 stops", "Sick: true", "on the sheet", "mapped", "Ids kept", "Wrong ids", "AUC in April",
        "Newly sick called worse", "Still healthy called worse",
    )  # fmt: skip
    for seed in (1, 2, 3):
        march, april, out = (scratch / f"{name}-{seed}" for name in ("march", "april", "out"))
        simulate(march, replace(ORCHARD, seed=seed), scouted=0, pixel_size_m=0.15)
        simulate(april, replace(ORCHARD, seed=seed, day=30), scouted=0, pixel_size_m=0.15, shift_m=(3.2, -2.4))
        run(march, out / "march")
        sheet = visited(sheet_of(out / "march"), march)
        sheet.to_csv(march / "scouting.csv", index=False)
        with (march / "flight.toml").open("a", encoding="utf-8") as settings:
            settings.write('[labels]\ndisease = ["infected", "yellow", "dead"]\n')
        before, now = run(march, out / "march"), run(april, out / "april", "--previous", out / "march")
        both = now.dropna(subset="true_key").merge(before, on="true_key", suffixes=("", "_before"))
        is_kept, was_healthy = both["plant_id"] == both["plant_id_before"], both["true_label_before"] == "healthy"
        is_worse, is_healthy = both["change"] == "worse", both["true_label"] == "healthy"
        infected = (before["true_label"] == "infected", sheet["label"] == "infected", before["p_infected"])
        groups = (was_healthy & ~is_healthy, was_healthy & is_healthy)
        print_row(
            seed, f"{unscouted_auc(before):.3f}",
            *(f"{values.mean():.0%}" for values in infected),
            f"{is_kept.sum()} of {len(both)}", (~is_kept & (both["change"] != "new")).sum(),
            f"{unscouted_auc(now):.3f}", *(f"{is_worse[group].sum()} of {group.sum()}" for group in groups),
        )  # fmt: skip
        for flight in (march, april):
            shutil.rmtree(flight)


def moved(scratch):
    """Real mosaics against a copy that is resampled, dimmer, turned half a degree and 4 m off."""
    print_header("Flight", "Plants", "Found again", "Ids kept", "Wrong ids", "Called better or worse")
    for name in ("oil_palm_block", "oil_palm_young", "oil_palm_mature"):
        if not (source := REAL_DATA / "flights" / name).is_dir():
            return
        (scratch / name).mkdir()
        with rasterio.open(next(source.glob("*.tif"))) as mosaic:
            shape, crs = (round(mosaic.height * 0.87), round(mosaic.width * 0.87)), mosaic.crs
            pixels = mosaic.read([1, 2, 3], out_shape=shape, resampling=rasterio.enums.Resampling.bilinear)
            error = Affine.translation(3.2, 2.4) @ Affine.rotation(0.5, mosaic.transform @ (0, 0))
            transform = error @ mosaic.transform @ Affine.scale(mosaic.width / shape[1], mosaic.height / shape[0])
            profile = {"count": 3, "dtype": "uint8", "crs": crs, "transform": transform, "tiled": True}
            with rasterio.open(scratch / name / "ortho.tif", "w", "GTiff", *shape[::-1], **profile) as copy:
                copy.write((pixels * np.float32(0.8)).astype(np.uint8))
                copy.write_mask(mosaic.read_masks(1, out_shape=shape))
        first, second = scratch / f"{name}-1", scratch / f"{name}-2"
        survey("run", source, "--out", first)
        survey("run", scratch / name, "--out", second, "--previous", first)
        before, now = plants_of(first), plants_of(second)
        before_m, now_m = (np.array(reproject(LONLAT, crs, plants["lon"], plants["lat"])) for plants in (before, now))
        distances_m, nearest = KDTree(np.transpose(error @ before_m)).query(now_m.T)
        is_again, is_kept = distances_m < 1.5, before["plant_id"].to_numpy()[nearest] == now["plant_id"]
        changed = now["change"].isin(["better", "worse"]).sum()
        wrong = (~is_kept & (now["change"] != "new")).sum()
        print_row(name, len(now), is_again.sum(), (is_kept & is_again).sum(), wrong, changed)


def season(scratch):
    """A real trial on three dates, with its plots as the boundary."""
    source, previous, tables = REAL_DATA / "mosaics" / "pynomic_lamberton", (), []
    if not source.is_dir():
        return
    print_header("Date", "Plots", "Mean canopy cover", "Mean `ground_gli`", "Plots less green than before")
    for mosaic in sorted(source.glob("*.tif")):
        flight, out = scratch / mosaic.stem, scratch / f"{mosaic.stem}-out"
        flight.mkdir()
        shutil.copy(mosaic, flight)
        shutil.copy(next(source.glob("*.geojson")), flight / "boundary.geojson")
        survey("run", flight, "--out", out, *previous)
        previous, blocks = ("--previous", out), pd.read_csv(out / "blocks.csv")
        greenness = blocks["ground_gli"]
        fewer = (greenness < tables[-1]).sum() if tables else ""
        print_row(
            record_of(out)["date"],
            len(blocks),
            f"{blocks['canopy_cover'].mean():.0%}",
            f"{greenness.mean():.3f}",
            fewer,
        )
        tables.append(greenness)


def estate(scratch):
    """This step alone, on the plant tables of two flights of half a million plants."""
    print_header("Flight", "Plants", "CPU seconds to decide", "to store", "Counts")
    previous = None
    for day, (stand, _) in enumerate(two_flights(side=722, turn_deg=0.1, warp_m=1), start=1):
        out = scratch / f"estate-{day}"
        out.mkdir()
        flight = as_flight(stand, f"2026-03-0{day}", with_crowns=False)
        started_s = time.process_time()
        inputs = FieldInputs(previous=None if previous is None else load_field(previous))
        state, found = update_field(flight, inputs, Corrector(flight.facts), Settings(), "run", Notes())
        counts = json.dumps(found.change_counts)
        decided_s = time.process_time()
        save_field(state, out)
        print_row(day, len(stand.xy_m), decided_s - started_s, time.process_time() - decided_s, counts)
        previous = out


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, loop, moved, season, estate)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
