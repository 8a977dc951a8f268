"""A trial of touching plots in many bands, whose signs of disease are smaller than the plots' own differences."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score

import survey
from survey.models.flight_verdicts import undoing_drift

WAVELENGTHS_NM = np.linspace(450, 946, 60)
LEAF = np.interp(WAVELENGTHS_NM, (450, 550, 680, 750, 946), (0.03, 0.09, 0.04, 0.45, 0.47))
RUST = np.interp(WAVELENGTHS_NM, (450, 680, 750, 946), (0, 0.02, -0.04, -0.04))
ACROSS, PLOT_PIXELS, LABELLED = 14, 8, 120
IS_SICK = np.random.default_rng(0).random(ACROSS**2) < 0.5


def plot_spectra(seed):
    random = np.random.default_rng(seed)
    noise = random.normal(0, 0.05, (len(IS_SICK), 1)) + random.normal(0, 0.08, (len(IS_SICK), len(LEAF)))
    return LEAF * np.exp(IS_SICK[:, None] * RUST + noise)


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    folder, place = tmp_path_factory.mktemp("faint"), rasterio.Affine(0.1, 0, 5e5, 0, -0.1, 4e6)
    cube = np.kron(plot_spectra(1).T.reshape(-1, ACROSS, ACROSS), np.ones((PLOT_PIXELS, PLOT_PIXELS)))
    with rasterio.open(folder / "cube.tif", "w", "GTiff", *cube.shape[::-1], "EPSG:32650", place, "float32") as file:
        file.write(cube * np.random.default_rng(2).lognormal(0, 0.1, cube.shape[1:]))
        file.descriptions = [f"{centre:g} nm" for centre in WAVELENGTHS_NM]
    rows, cols = np.array(np.divmod(np.arange(ACROSS**2), ACROSS)) * PLOT_PIXELS
    shapes = shapely.box(*(place @ (cols, rows)), *(place @ (cols + PLOT_PIXELS, rows + PLOT_PIXELS)))
    plots = pd.DataFrame({"plot_id": [f"P{number}" for number in range(len(shapes))]})
    gpd.GeoDataFrame(plots, geometry=shapes, crs=32650).to_file(folder / "boundary.gpkg")
    labels = plots.assign(label=np.where(IS_SICK, "rust", "healthy"))[:LABELLED]
    return survey.run(folder, tmp_path_factory.mktemp("maps") / "out", labels=labels)


def test_a_run_does_as_well_as_a_plain_discriminant_and_counts_right(trial):
    logs, probability = np.log(plot_spectra(1)), trial.plants["disease_probability"][LABELLED:]
    plain = LinearDiscriminantAnalysis("lsqr", "auto").fit(logs[:LABELLED], IS_SICK[:LABELLED])
    plain_auc = roc_auc_score(IS_SICK[LABELLED:], plain.decision_function(logs[LABELLED:]))
    assert roc_auc_score(IS_SICK[LABELLED:], probability) > plain_auc - 0.02
    assert probability.mean() == pytest.approx(IS_SICK[LABELLED:].mean(), abs=0.1)


def test_a_treatment_of_touching_plots_is_made_of_whole_plots(trial):
    plots_a_zone = trial.survey.prescriptions[0].zones.area / (0.1 * PLOT_PIXELS) ** 2
    assert plots_a_zone.min() > 0.999
    np.testing.assert_allclose(plots_a_zone, plots_a_zone.round(), atol=1e-3)


def test_noise_from_band_to_band_is_no_drift_but_a_faulty_band_is():
    healthy, trained = plot_spectra(1)[~IS_SICK][:20], [np.log(LEAF).tolist()]
    assert undoing_drift(healthy, trained) is None
    healthy[:, 40] *= 2.5
    assert undoing_drift(healthy, trained)[40] == pytest.approx(0.4, abs=0.04)
