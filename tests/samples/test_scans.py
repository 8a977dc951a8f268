"""Field spectrometers' files, built to their makers' layouts."""

import struct

import numpy as np
import pandas as pd
import pytest

from survey.core.errors import InputError
from survey.core.notes import Notes
from survey.samples.scans import scan_sample

WHOLE_NM = np.arange(350.0, 2501)
SVC_NM = np.concatenate([np.arange(338, 1017, 1.5), np.arange(972, 1912, 3.7), np.arange(1898, 2520, 2.5)])
SUFFIXES = [".asd", ".001", ".sig", ".sed"]


def leaf(nm, red=0.05):
    return red + (0.45 - red) / (1 + np.exp((715 - nm) / 15)) - 0.3 / (1 + np.exp((1700 - nm) / 200))


def lamp(nm):
    return 1000 + 20_000 * np.exp(-(((nm - 900) / 500) ** 2))


def save_scan(path, spectrum=leaf, has_white=True):
    """ASD's and SVC's first detector reads 0.02 high."""
    nm = SVC_NM if path.suffix == ".sig" else WHOLE_NM
    is_first = np.arange(len(nm)) < {".sig": 453, ".sed": 0}.get(path.suffix, 651)
    reflectance = spectrum(nm) + 0.02 * is_first
    target, white = reflectance * lamp(nm), lamp(nm) if has_white else np.ones(len(nm))
    table = pd.DataFrame({"Wvl": nm, "Rad. (Ref.)": white, "Rad. (Target)": target, "Reflect. %": 100 * target / white})
    if path.suffix == ".sig":
        header = "/*** Spectra Vista SIG Data ***/\ninstrument= HI: 1 (HR-1024i)\nunits= Radiance, Radiance\ndata= \n"
        path.write_text(header + table.to_csv(sep=" ", index=False, header=False))
    elif path.suffix == ".sed":
        table = table if has_white else table[["Wvl", "Rad. (Target)"]]
        path.write_text("Version: 2.2\nChannels: 2151\nData:\n" + table.to_csv(sep="\t", index=False, decimal=","))
    else:
        is_old = path.suffix != ".asd"
        header = bytearray((b"ASD" if is_old else b"as8").ljust(484, b"\0"))
        header[186] = 1 if has_white else 2
        struct.pack_into("<ffB", header, 191, 350, 1, 0 if is_old else 2)
        struct.pack_into("<H", header, 204, len(nm))
        struct.pack_into("<ff", header, 444, 1000, 1830)
        reference = struct.pack("<h16xH5s", -has_white, 5, b"panel") + white.tobytes()
        path.write_bytes(
            header + ((target / white).astype("<f4").tobytes() if is_old else target.tobytes() + reference)
        )
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_scan_is_its_reflectance_with_no_step_between_detectors(tmp_path, suffix):
    sample = scan_sample(save_scan(tmp_path / f"a{suffix}"), None, Notes())
    assert sample.bands.wavelengths_nm == tuple(WHOLE_NM)
    error = sample.mean_spectrum - leaf(WHOLE_NM)
    assert np.abs(np.diff(error)).max() < 0.001
    assert np.abs(error[WHOLE_NM > 1010]).max() < 0.001
    assert error[WHOLE_NM < 780] == pytest.approx(0 if suffix == ".sed" else 0.02, abs=0.001)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_radiance_needs_a_scale_and_a_cut_file_is_refused(tmp_path, suffix):
    path = save_scan(tmp_path / f"a{suffix}", has_white=False)
    with pytest.raises(InputError, match="radiance"):
        scan_sample(path, None, Notes())
    assert scan_sample(path, 21_000, Notes()).mean_spectrum[550] == pytest.approx(0.45, abs=0.02)
    whole = save_scan(path).read_bytes()
    for length in (0, 200, len(whole) * 3 // 4, whole.rfind(b"\n", 0, len(whole) // 2) + 1):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError):
            scan_sample(path, None, Notes())


def test_a_scan_that_ends_in_zeros_is_refused(tmp_path):
    path = save_scan(tmp_path / "a.asd")
    path.write_bytes(path.read_bytes()[:-4000] + bytes(4000))
    with pytest.raises(InputError, match="cut short"):
        scan_sample(path, None, Notes())


def test_three_makers_scans_train_one_model(tmp_path, survey_command):
    random = np.random.default_rng(0)
    for label, red in (("healthy", 0.04), ("rust", 0.14)):
        (folder := tmp_path / "scans" / label).mkdir(parents=True)
        for number in range(10):
            own = red + random.normal(0, 0.005)
            save_scan(folder / f"{number}{SUFFIXES[number % 4]}", lambda nm, own=own: leaf(nm, own))
    save_scan(folder / "first.asd", np.ones_like)
    (folder / "0.jpg").write_bytes(b"")
    model, verdicts = tmp_path / "a.survey", tmp_path / "a.csv"
    said = survey_command("train", tmp_path / "scans", "--recipe", "lda", "--out", model).output
    assert "white panel are left out: first.asd" in said and "left out: 0.jpg" in said
    survey_command("predict", folder, tmp_path / "scans" / "healthy" / "2.sig", "--model", model, "--out", verdicts)
    assert list(pd.read_csv(verdicts)["class"]) == ["rust"] * 10 + ["healthy"]
    (folder / "0.asd").write_bytes(b"as8")
    assert "cut short" in survey_command("predict", folder, "--model", model, "--out", verdicts, status=2).output


def test_scans_exported_as_text_train_one_by_one_or_as_a_folders_only_table(tmp_path, survey_command):
    nm, random = pd.Index(WHOLE_NM[::50], name="Wavelength"), np.random.default_rng(0)
    labels = pd.Series({f"{label}{number}.asd": label for label in ("healthy", "rust") for number in range(10)})
    reds = labels.map({"healthy": 0.04, "rust": 0.14}) + random.normal(0, 0.005, 20)
    spectra = pd.DataFrame({name: leaf(nm.to_numpy(), red) for name, red in reds.items()}, nm)
    for folder in (tmp_path / "each", tmp_path / "all"):
        folder.mkdir()
        labels.rename_axis("file").rename("label").to_csv(folder / "labels.csv")
    for name in spectra:
        spectra[name].to_csv(tmp_path / "each" / f"{name}.txt", sep="\t")
    save_scan(tmp_path / "each" / "healthy0.asd")
    spectra.to_csv(tmp_path / "all" / "export.csv")
    for name in ("each", "all"):
        result = survey_command("train", tmp_path / name, "--recipe", "lda", "--out", tmp_path / f"{name}.survey")
        assert "AUC 1.00 on 20 samples" in result.output


def test_real_scans(real_data):
    folder = real_data / "cases" / "spectrometers"
    at_550_nm = [scan_sample(path, None, Notes()).mean_spectrum[200] for path in sorted(folder.glob("*/*"))]
    assert at_550_nm == pytest.approx([0.254, 0.124, 0.085, 0.076, 0.145], abs=0.001)
