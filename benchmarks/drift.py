"""What a stored model flags on simulated flights whose calibration has drifted: python benchmarks/drift.py"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from harness import print_header, print_row

import survey

# Blue, green, red, red edge and near infrared.
GAINS = {
    "As flown": (1, 1, 1, 1, 1),
    "Near infrared 12 % high": (1, 1, 1, 1, 1.12),
    "Near infrared 12 % low": (1, 1, 1, 1, 0.88),
    "Red 8 % up, blue 8 % down": (0.92, 1, 1.08, 1, 1),
    "Red 8 % down, blue 8 % up": (1.08, 1, 0.92, 1, 1),
}


def flagged(flight, gains, model, folder):
    shutil.copytree(flight, folder / "flight", ignore=shutil.ignore_patterns("scouting.csv"))
    with rasterio.open(folder / "flight" / "mosaic.tif", "r+") as mosaic:
        mosaic.write((mosaic.read() * np.reshape(gains, (-1, 1, 1))).astype(mosaic.dtypes[0]))
    found = survey.run(folder / "flight", folder / "maps", model=model, workers=1).survey
    return f"{found.counts['likely_diseased']}{'' if found.doubt is None else ', doubted'}"


def main():
    print_header("Crop", *GAINS)
    for crop in ("tree", "closed"):
        with tempfile.TemporaryDirectory() as scratch:
            flight, first = Path(scratch) / "flight", Path(scratch) / "first"
            survey.simulate(flight, crop=crop, sensor="multispectral", layout="tiled", plants=400, scouted=100)
            survey.run(flight, first, workers=1)
            model = first / "model.survey"
            print_row(crop, *(flagged(flight, gains, model, Path(scratch) / name) for name, gains in GAINS.items()))


if __name__ == "__main__":
    main()
