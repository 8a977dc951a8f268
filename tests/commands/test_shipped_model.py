import geopandas as gpd
import numpy as np
import pytest
import rasterio
from published import published
from scipy.spatial import KDTree
from sklearn.metrics import average_precision_score

import survey
from survey.core.errors import InputError
from survey.flight.config import load_settings
from survey.models.model import Model
from survey.simulate.field import FieldSpec
from survey.simulate.flight import simulate

NAME = "oil-palm-ganoderma"
PALMS = {"crop": "palm", "plant_size_m": 9, "fronds": False}


@pytest.fixture(scope="module")
def palms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("palms")
    simulate(folder, FieldSpec("palm", yellow=0.15, infected=0).holding(130), sensor="rgb", pixel_size_m=0.15)
    return folder


def test_the_name_serves_wherever_a_model_goes(tmp_path):
    (tmp_path / "flight.toml").write_text(f'model = "{NAME}"', encoding="utf-8")
    for source in (NAME, load_settings(tmp_path).model, load_settings(None, {"model": NAME}).model):
        assert Model.of(source).disease_classes == ("ganoderma",)


def test_a_palm_run_mentions_it_and_applies_it_only_when_asked(palms, tmp_path):
    unasked = survey.run(palms, tmp_path / "unasked", **PALMS)
    assert f"--model {NAME}" in unasked.summary() and unasked.survey.model is None
    asked = survey.run(palms, tmp_path / "asked", model=NAME, **PALMS)
    assert "diagnoses nothing" in asked.summary() and asked.plants["disease_probability"].notna().all()


def test_an_estates_labels_refine_it_now_and_on_later_runs(palms, tmp_path):
    plants = survey.run(palms, tmp_path / "first", model=NAME, **PALMS).plants
    is_yellow = plants["condition"] == "yellow"
    labels = plants[["plant_id"]].assign(label=np.where(is_yellow, "bsr", "healthy"))[:90]
    for options in ({"model": NAME}, {"previous": tmp_path / "first"}):
        refined = survey.run(palms, tmp_path / next(iter(options)), labels=labels, **options, **PALMS)
        assert f"refine {NAME}" in refined.summary()
        assert "prior" in Model.load(refined.out / "model.survey").graphs
        assert ((refined.plants["model_probability"] > 0.5) == is_yellow).mean() > 0.95
    for _ in range(2):
        assert f"refine {NAME}" in survey.run(palms, tmp_path / "model", **PALMS).summary()


@pytest.mark.parametrize("saturation", [0.6, 1.5])
def test_a_cameras_saturation_hardly_moves_the_expected_count(real_data, tmp_path, saturation):
    with rasterio.open(real_data / "flights" / "ganoderma_16S" / "ortho.tif") as source:
        image, place = source.read([1, 2, 3])[:, :1600, :1600], {"crs": source.crs, "transform": source.transform}
    counts = []
    for gain in (1.0, saturation):
        with rasterio.open(tmp_path / f"{gain}.tif", "w", "GTiff", 1600, 1600, 3, dtype="uint8", **place) as mosaic:
            mosaic.write(np.rint(gain * image + (1 - gain) * image.mean(axis=0)).clip(0, 255))
        plants = survey.run(tmp_path / f"{gain}.tif", tmp_path / str(gain), model=NAME, **PALMS).plants
        counts.append(plants["disease_probability"].sum())
    assert counts[1] == pytest.approx(counts[0], rel=0.2), counts


def test_another_crop_or_camera_is_refused(sample_flights, tmp_path):
    with pytest.raises(InputError, match="for the crop 'palm'"):
        survey.run(sample_flights / "orchard_rgb", tmp_path / "orchard", model=NAME)
    with pytest.raises(InputError, match="colour pictures"):
        survey.run(sample_flights / "palm_hyperspectral", tmp_path / "spectra", model=NAME)


def test_it_keeps_its_published_score(real_data, tmp_path):
    """It was trained on this block, so it must reach the score of the model that left the block out."""
    plants = survey.run(real_data / "flights" / "ganoderma_16R", tmp_path, model=NAME, fronds=False).plants
    marks = gpd.read_file(real_data / "truth" / "ganoderma_16R.gpkg", layer="plants").to_crs(plants.crs)
    distances_m, _ = KDTree(marks.get_coordinates()).query(plants.centroid.get_coordinates())
    precision = average_precision_score(distances_m < 4, plants["disease_probability"])
    assert precision > published("Average precision of the model", "16R") - 0.02
    assert plants["disease_probability"].sum() == pytest.approx(len(marks), rel=0.3)
