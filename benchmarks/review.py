"""What one page of labels reaches on real oil palm blocks. Needs Chromium.

python benchmarks/review.py [--data FOLDER]
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import REPOSITORY, print_header, print_row, run_parts
from sklearn.metrics import average_precision_score

import survey

sys.path.extend([str(REPOSITORY), str(REPOSITORY / "tests" / "support")])
from browser import open_browser, open_page

from training.ganoderma.blocks import BLOCKS, marked


def labels(data):
    """The authors' marks stand in for the eye. AP is average precision on the palms that were not on the page."""
    print_header("Block", "Sick", "On the page", "From the labels", "Expected", "AP of anomaly", "AP of the model")
    with open_browser(shutil.which("chromium")) as browser, tempfile.TemporaryDirectory() as scratch:
        for name in BLOCKS:
            flight, out = Path(scratch, name), Path(scratch, "maps", name)
            flight.mkdir()
            shutil.copyfile(data / "flights" / name / "ortho.tif", flight / "ortho.tif")
            first = survey.run(flight, out, workers=1).survey
            is_sick, _ = marked(first, data / "truth" / f"{name}.gpkg")
            shown = first.review.cards["plant"].to_numpy()
            with open_page(browser, out / "review.html") as page, page.expect_download() as download:
                page.keyboard.type("".join(np.where(is_sick[shown], "2", "1")))
                page.click("#save-all")
                download.value.save_as(flight / download.value.suggested_filename)
            second = survey.run(flight, out, workers=1).survey
            is_rest = ~np.isin(np.arange(len(is_sick)), shown)
            scores = second.plants.loc[is_rest, ["anomaly", "disease_probability"]].fillna(0)
            shares = second.counts["scouted_incidence"]
            estimate, low, high = (round(shares[end] * len(is_sick)) for end in ("estimate", "low", "high"))
            print_row(
                name,
                is_sick.sum(),
                is_sick[shown].sum(),
                f"{estimate} ({low} to {high})",
                round(second.plants["disease_probability"].sum()),
                *(average_precision_score(is_sick[is_rest], scores[column]) for column in scores),
            )


if __name__ == "__main__":
    run_parts({"labels": labels}, __doc__)
