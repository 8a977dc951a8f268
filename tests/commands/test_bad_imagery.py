"""Bad imagery is named before any result, and never becomes a list of sick plants or a treatment file."""

import shutil

import numpy as np
import pytest
import rasterio
from runs import features_of, record_of, small_orchard

from survey.core.grid import Window
from survey.scene.checks import pixel_sample
from survey.simulate.flight import MULTISPECTRAL_NM
from survey.simulate.materials import Material, material_spectra

OPTIONS = ("--crop", "tree", "--plant-size", 4, "--recipe", "lda", "--workers", 1)


@pytest.fixture(scope="module")
def sound(tmp_path_factory, survey_command):
    """A scouted flight, and its output, which holds a model."""
    folder = tmp_path_factory.mktemp("sound")
    small_orchard(folder / "flight", 100, sensor="multispectral", pixel_size_m=0.2, scouted=90)
    survey_command("run", folder / "flight", "--out", folder / "out", *OPTIONS)
    assert list((folder / "out").rglob("*.shp"))
    return folder


def spoilt(sound, folder, spoil):
    """The same field a week later."""
    shutil.copytree(sound / "flight", folder)
    (folder / "flight.toml").write_text("date = 2026-03-08")
    with rasterio.open(sound / "flight" / "mosaic.tif") as old:
        values, profile, tags = old.read() / 1e4, old.profile, [old.tags(band) for band in old.indexes]
    spoil(values)
    with rasterio.open(folder / "mosaic.tif", "w", **profile | {"dtype": "float32", "predictor": 1}) as new:
        new.write(values.astype("f4"))
        for band, own in enumerate(tags, 1):
            new.update_tags(band, **own)
    return folder


def test_uneven_negative_reflectance_gives_a_census_and_no_suspect(sound, tmp_path, survey_command):
    def spoil(values):
        values[[0, 2], :, 200:] -= 0.03

    flight, out = spoilt(sound, tmp_path / "flight", spoil), tmp_path / "out"
    warning = survey_command("inspect", flight).stdout.splitlines()[0]
    assert warning.startswith("Warning: The reflectance is negative or zero in ")
    result = survey_command("run", flight, "--out", out, "--previous", sound / "out", *OPTIONS)
    assert result.stdout.splitlines()[0] == warning
    assert " small." in result.stdout and "0 dead" not in result.stdout
    assert warning.removeprefix("Warning: ") == record_of(out)["notes"][0]
    assert "is negative or zero" in (out / "report.html").read_text(encoding="utf-8").partition("<h2")[0]
    plants = features_of(out / "plants.geojson")[0]
    assert len(plants) > 90
    assert (plants["anomaly"] == 0).all()
    assert set(plants["change"]) <= {"same", "new"}
    assert set(plants["condition"]) <= {"normal", "small"}
    assert record_of(out)["recipe"] is None
    assert not list(out.rglob("*.shp"))
    assert "too faulty" in survey_command("train", flight, "--out", tmp_path / "a.survey", status=2).output

    # The field's model outlives the bad flight.
    later = spoilt(sound, tmp_path / "later", lambda values: None)
    (later / "flight.toml").write_text("date = 2026-03-15")
    (later / "scouting.csv").unlink()
    survey_command("run", later, "--out", tmp_path / "later_out", "--previous", out, *OPTIONS)
    assert record_of(tmp_path / "later_out")["recipe"] == "lda"


@pytest.mark.parametrize(("width", "amount"), [(1, 0.06), (1 / 3, 0.025)])
def test_lifted_reflectance_is_mapped_but_not_treated(sound, tmp_path, survey_command, width, amount):
    def spoil(values):
        values[[0, 2], :, : int(width * values.shape[2])] -= amount

    survey_command("run", spoilt(sound, tmp_path / "flight", spoil), "--out", tmp_path / "out", *OPTIONS)
    unusual = [(features_of(at / "out" / "plants.geojson")[0]["anomaly"] >= 3).sum() for at in (sound, tmp_path)]
    assert unusual[1] == pytest.approx(unusual[0], abs=2)
    assert not list((tmp_path / "out").rglob("*.shp"))
    trained = survey_command("train", tmp_path / "flight", "--out", tmp_path / "a.survey", *OPTIONS)
    assert "Those bands were raised" in trained.output


def test_bands_that_were_moved_back_give_the_sound_flights_result(sound, tmp_path, survey_command):
    def spoil(values):
        values[4] = np.roll(values[4], (4, -5), (0, 1))

    flight = spoilt(sound, tmp_path / "flight", spoil)
    result = survey_command("run", flight, "--out", tmp_path / "out", "--tile-size", 96, *OPTIONS)
    assert "842 nm by 1.3 m" in result.stdout.splitlines()[0]
    counts = [record_of(at / "out")["counts"]["likely_diseased"] for at in (sound, tmp_path)]
    assert counts[1] == pytest.approx(counts[0], abs=1)
    assert list((tmp_path / "out").rglob("*.shp"))


@pytest.mark.parametrize(("bands", "amount"), [(np.s_[:], 0.015), (np.s_[:], -0.015), ([1], -0.02), ([2], 0.015)])
def test_a_dark_level_that_is_wrong_in_a_part_gives_no_suspect(sound, tmp_path, survey_command, bands, amount):
    def spoil(values):
        values[bands, :, : values.shape[2] // 3] += amount

    flight, out = spoilt(sound, tmp_path / "flight", spoil), tmp_path / "out"
    assert "differs across the flight" in survey_command("run", flight, "--out", out, *OPTIONS).stdout
    assert (features_of(out / "plants.geojson")[0]["anomaly"] == 0).all()
    assert not list(out.rglob("*.shp"))


@pytest.mark.parametrize(("bands", "amount"), [([0, 2], 0.008), ([0], -0.008)])
def test_a_faint_dark_level_in_some_bands_of_a_patch_gives_no_suspect(sound, tmp_path, survey_command, bands, amount):
    def spoil(values):
        values[bands, : values.shape[1] // 2, : values.shape[2] // 2] += amount

    flight, out = spoilt(sound, tmp_path / "flight", spoil), tmp_path / "out"
    assert "The dark level differs" in survey_command("run", flight, "--out", out, *OPTIONS).stdout
    assert (features_of(out / "plants.geojson")[0]["anomaly"] == 0).all()


def test_yellow_leaves_in_a_part_are_no_dark_level(sound, tmp_path, survey_command):
    def spoil(values):
        part, spectra = values[:, :, : values.shape[2] // 3], material_spectra(MULTISPECTRAL_NM)
        leafiness = ((part[4] - 1.3 * part[2]) / 0.45).clip(min=0)
        part += 0.6 * np.multiply.outer(spectra[Material.YELLOW_LEAF] - spectra[Material.LEAF], leafiness)

    result = survey_command("run", spoilt(sound, tmp_path / "flight", spoil), "--out", tmp_path / "out", *OPTIONS)
    assert "Warning" not in result.stdout
    unusual = [(features_of(at / "out" / "plants.geojson")[0]["anomaly"] >= 3).sum() for at in (sound, tmp_path)]
    assert unusual[1] > unusual[0] + 5


def test_a_narrow_strip_out_of_register_gives_no_suspect(sound, tmp_path, survey_command):
    def spoil(values):
        strip = values[4, :, : values.shape[2] // 6]
        strip[:] = np.roll(strip, 6, axis=0)

    flight, out = spoilt(sound, tmp_path / "flight", spoil), tmp_path / "out"
    assert "out of register" in survey_command("run", flight, "--out", out, *OPTIONS).stdout
    assert (features_of(out / "plants.geojson")[0]["anomaly"] == 0).all()


def test_dimmer_light_in_a_part_is_no_dark_level(sound, tmp_path, survey_command):
    def spoil(values):
        values[:, :, : values.shape[2] // 3] *= 0.6

    result = survey_command("run", spoilt(sound, tmp_path / "flight", spoil), "--out", tmp_path / "out", *OPTIONS)
    assert "Warning" not in result.stdout


def test_a_few_sick_trees_on_bare_soil_in_a_large_orchard_are_no_dark_level(tmp_path, survey_command):
    options = ("--crop", "tree", "--sensor", "multispectral", "--plants", 3000, "--pixel-size", 0.1, "--seed", 401)
    survey_command("simulate", tmp_path / "flight", *options, "--infected", 0.15, "--scouted", 0)
    survey_command("run", tmp_path / "flight", "--out", tmp_path / "out")
    assert record_of(tmp_path / "out")["fault"] is None


def test_a_fault_between_the_samples_windows_is_found_by_a_run(sound, tmp_path, survey_command, monkeypatch):
    def spoil(values):
        values[[0, 2], :100, :100] -= 0.06

    elsewhere = [Window(120, col, 64, 64) for col in range(0, 200, 40)]
    monkeypatch.setattr(pixel_sample, "spread_windows", lambda whole: elsewhere)
    flight = spoilt(sound, tmp_path / "flight", spoil)
    assert "Warning" not in survey_command("inspect", flight).stdout
    assert "No plant is judged" in survey_command("run", flight, "--out", tmp_path / "out", *OPTIONS).stdout
    assert "too faulty" in survey_command("train", flight, "--out", tmp_path / "a.survey", status=2).output


def test_the_sunlit_rows_of_a_fine_closed_crop_are_no_fault(tmp_path, survey_command):
    options = ("--crop", "closed", "--sensor", "multispectral", "--plants", 900, "--pixel-size", 0.15, "--seed", 4)
    survey_command("simulate", tmp_path / "flight", *options, "--cloud", 0.5)
    survey_command("run", tmp_path / "flight", "--out", tmp_path / "out")
    record = record_of(tmp_path / "out")
    assert record["fault"] is None and not [text for text in record["warnings"] if "register" in text]
