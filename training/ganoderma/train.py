"""Train `oil-palm-ganoderma`. Run it again whenever the detector, the outlines or `anomaly` change.

python -m training.ganoderma.train [--data FOLDER] [--without BLOCK] [--out FILE]
"""

import argparse
from pathlib import Path

from survey.core.shipped import OIL_PALM_GANODERMA, model_file
from survey.models.dataset import Dataset
from survey.models.fit import fit
from survey.models.model import Model
from training.ganoderma.blocks import BLOCKS, dataset_of, joined, labels_of, marked, measured

REAL_DATA = Path(__file__).parents[3] / "shared" / "data"


def as_shipped(model: Model) -> Model:
    """For anyone's colour camera, so the colours of this estate's mosaics are no yardstick for another's."""
    description = model.description
    baseline = description.baseline.model_copy(update={"flights": []})
    changes = {"name": OIL_PALM_GANODERMA, "crop": "palm", "baseline": baseline, "fingerprints": []}
    return Model(description.model_copy(update=changes), model.graphs, OIL_PALM_GANODERMA)


def block_dataset(data: Path, block: str) -> Dataset:
    with measured(data / "flights" / block) as this:
        is_sick, _ = marked(this, data / "truth" / f"{block}.gpkg")
        return dataset_of(this, labels_of(this, is_sick))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=REAL_DATA)
    parser.add_argument("--without", choices=BLOCKS, help="Leave this block out.")
    parser.add_argument("--out", type=Path, default=model_file(OIL_PALM_GANODERMA))
    arguments = parser.parse_args()
    datasets = [block_dataset(arguments.data, block) for block in BLOCKS if block != arguments.without]
    model = as_shipped(fit(joined(datasets)))
    model.save(arguments.out)
    print(model.classifier, model.validation["verdict"])


if __name__ == "__main__":
    main()
