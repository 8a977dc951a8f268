"""`survey run` beside its peers, as whole processes on simulated flights.

    python benchmarks/speed.py [PART ...] [--scratch DIR]

The flights are simulated into the scratch folder once, and take about 20 GB. `otb` needs Orfeo ToolBox.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import psutil
import rasterio
from estate import make_estate, make_far_fields
from harness import REPOSITORY, print_header, print_row, survey, timed
from peers.script import scouted_pixels
from rasterio.windows import Window
from truth import judge

PEER_SCRIPT = (sys.executable, REPOSITORY / "benchmarks" / "peers" / "script.py")
ORCHARD = "--crop tree --pixel-size 0.0886 --scouted 300"
PALMS = "--crop palm --sensor rgb --pixel-size 0.05 --layout jpeg"
ESTATE = "--crop tree --sensor rgb --pixel-size 0.3 --layout jpeg"
FLIGHTS = {
    "cube": f"{ORCHARD} --plants 4800 --layout bil",
    "palms": f"{PALMS} --plants 14000",
    "palms_tenth": f"{PALMS} --plants 1400",
    "estate": f"{ESTATE} --plants 500000",
    "million": f"{ESTATE} --plants 1000000",
    "estate_tenth": f"{ESTATE} --plants 50000",
    **{name: f"{ORCHARD} --plants 1200 --layout {name}" for name in ("bil", "bsq", "bip", "tiled", "striped")},
}
OTB_ROWS = 200
SUM_CUBE = """
import sys, numpy as np
content = np.memmap(sys.argv[1], np.uint8, "r")
content[: len(content) // 8 * 8].view(np.uint64).sum()
"""
DECODE = """
import sys, rasterio
with rasterio.Env(GDAL_CACHEMAX=64 << 20), rasterio.open(sys.argv[1]) as source:
    for row in range(0, source.height, 512):
        source.read(window=((row, min(row + 512, source.height)), (0, source.width)))
"""


class Bench:
    def __init__(self, scratch):
        self.scratch, self.out = scratch, scratch / "out"

    def flight(self, name):
        """Simulated if need be, and read once so that every contender finds it in the page cache."""
        folder = self.scratch / name
        if not (folder / "flight.toml").exists():
            shutil.rmtree(folder, ignore_errors=True)
            survey("simulate", folder, *FLIGHTS[name].split())
        for path in filter(Path.is_file, folder.iterdir()):
            timed(sys.executable, "-c", SUM_CUBE, path)
        return folder

    def run(self, title, flight, *options, against=None):
        """One row of the table. `against` is a peer's name and seconds."""
        shutil.rmtree(self.out, ignore_errors=True)
        timing = survey("run", flight, "--out", self.out, *options)
        stages = ", ".join(f"{name} {seconds:.1f}" for name, seconds in self.record()["seconds_by_stage"].items())
        print_row(title, timing.seconds, round(timing.peak_mb), compared(timing.seconds, against), stages)
        return timing.seconds

    def record(self):
        return json.loads((self.out / "run.json").read_text(encoding="utf-8"))

    def svm_model(self):
        """With the Gaussian kernel of the peers, although the recipe would choose a cheaper one here."""
        model = self.scratch / "band-svm-gaussian.survey"
        if not model.exists():
            survey("train", self.flight("cube"), "--recipe", "band-svm", "--classifier", "medium", "--out", model)
        return model


def compared(seconds, against):
    return "" if against is None else f"{seconds / against[1]:.1f}x the time of {against[0]}"


def peer_row(title, timing, remark=""):
    print_row(title, timing.seconds, round(timing.peak_mb), remark, "")
    return timing.seconds


def quality(out, flight):
    f1, _, auc = judge(gpd.read_file(out / "plants.geojson", ignore_geometry=True), flight)
    return f"F1 {f1:.3f}, AUC {auc:.3f}"


def start(bench):
    sample = REPOSITORY / "sample_flights" / "palm_hyperspectral"
    peer_row("survey --help", survey("--help"))
    peer_row("survey inspect, 4 GB cube", survey("inspect", bench.flight("cube")))
    for flight in sorted(filter(Path.is_dir, sample.parent.iterdir())):
        bench.run(f"sample flight {flight.name}", flight)
    shutil.rmtree(bench.out)
    with tempfile.TemporaryDirectory() as cache:
        first = survey("run", sample, "--out", bench.out, env=os.environ | {"NUMBA_CACHE_DIR": cache})
    peer_row("palm_hyperspectral, first run after an install", first)
    bench.run("palm_hyperspectral with pca-cnn", sample, "--recipe", "pca-cnn")
    shutil.rmtree(bench.out)
    call = "import sys, survey; survey.run(*sys.argv[1:])"
    peer_row("palm_hyperspectral through the Python API", timed(sys.executable, "-c", call, sample, bench.out))


def cube(bench):
    flight = bench.flight("cube")
    floor = (
        "reading it",
        peer_row("4 GB cube: read and sum", timed(sys.executable, "-c", SUM_CUBE, flight / "mosaic.bil")),
    )
    two = bench.run("4 GB cube: train and map, default recipe", flight, against=floor)
    print_row("its result", "", "", quality(bench.out, flight), "")
    model = shutil.copy(bench.out / "model.survey", bench.scratch / "default.survey")
    bench.run("4 GB cube: map with that model", flight, "--model", model, against=floor)
    bench.run("4 GB cube: train and map, one worker", flight, "--workers", 1, against=("two", two))


def script(bench):
    flight, peer_model, peer_out = bench.flight("cube"), bench.scratch / "peer.pickle", bench.scratch / "peer-out"
    ours = bench.run("4 GB cube: band-svm model", flight, "--model", bench.svm_model())
    print_row("its result", "", "", quality(bench.out, flight), "")
    vectors = timed(*PEER_SCRIPT, "train", flight, peer_model).output.split()[-1]
    timing = timed(*PEER_SCRIPT, "map", flight, peer_model, peer_out)
    remark = f"{compared(timing.seconds, ('ours', ours))}; {quality(peer_out, flight)}"
    peer_row(f"4 GB cube: the script, {vectors} support vectors", timing, remark)


def otb(bench):
    """Orfeo ToolBox gets our crowns as its mask, and a strip of the cube: the whole would take it many minutes."""
    flight, folder = bench.flight("cube"), bench.scratch / "otb"
    ours = bench.run("4 GB cube: band-svm model", flight, "--model", bench.svm_model())
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    with rasterio.open(bench.out / "disease_probability.tif") as raster:
        on_plant = (raster.read_masks(1) > 0).astype(np.uint8)
    with rasterio.open(flight / "mosaic.bil") as source:
        strip = source.read(window=Window(0, 0, source.width, OTB_ROWS))
        profile = {"height": OTB_ROWS, "width": source.width, "crs": source.crs, "transform": source.transform}
        rows, cols, infected = scouted_pixels(flight, source.crs, source.transform)
        lines = np.memmap(flight / "mosaic.bil", np.uint16, "r", shape=(source.height, source.count, source.width))
    for name, values in (("strip.tif", strip), ("mask.tif", on_plant[None, :OTB_ROWS])):
        with rasterio.open(folder / name, "w", count=len(values), dtype=values.dtype, **profile) as raster:
            raster.write(values)
    spectra = lines[rows, :, cols].astype(float)
    names = [f"b{band}" for band in range(spectra.shape[1])]
    table = gpd.GeoDataFrame(spectra, columns=names, geometry=gpd.points_from_xy(cols, rows), crs=profile["crs"])
    table.assign(sick=infected.astype(np.int32)).to_file(folder / "samples.gpkg")
    stats, model = folder / "stats.xml", folder / "svm.txt"
    timed("otbcli_ComputeImagesStatistics", "-il", folder / "strip.tif", "-out.xml", stats)
    timed(
        "otbcli_TrainVectorClassifier", "-io.vd", folder / "samples.gpkg", "-io.stats", stats, "-io.out", model,
        "-feat", *names, "-cfield", "sick", "-classifier", "libsvm", "-classifier.libsvm.k", "rbf",
    )  # fmt: skip
    timing = timed(
        "otbcli_ImageClassifier", "-in", folder / "strip.tif", "-mask", folder / "mask.tif", "-imstat", stats,
        "-model", model, "-out", folder / "classes.tif", "-nodatalabel", 9,
    )  # fmt: skip
    whole_s = timing.seconds * on_plant.sum() / on_plant[:OTB_ROWS].sum()
    remark = f"{whole_s:.0f} s scaled to all crown pixels, {compared(whole_s, ('our whole run', ours))}"
    peer_row(f"Orfeo ToolBox ImageClassifier, {OTB_ROWS} rows", timing, remark)


def palms(bench):
    flight = bench.flight("palms")
    floor = "decoding", peer_row("400 MP palms: decode", timed(sys.executable, "-c", DECODE, flight / "ortho.tif"))
    two = bench.run("400 MP palms: no fronds", flight, "--no-fronds", against=floor)
    bench.run("400 MP palms: with fronds", flight, against=floor)
    bench.run("400 MP palms: no fronds, one worker", flight, "--no-fronds", "--workers", 1, against=("two", two))


def real_estate(bench):
    folder = bench.scratch / "real_estate"
    return folder if folder.exists() else make_estate(folder, repeats=6)


def estate(bench):
    flight = real_estate(bench)
    floor = "decoding", peer_row("Real estate: decode", timed(sys.executable, "-c", DECODE, flight / "ortho.tif"))
    two = bench.run("Real estate", flight, against=floor)
    print_row("its plants", "", "", bench.record()["counts"]["plants"], "")
    bench.run("Real estate: one worker", flight, "--workers", 1, against=("two", two))


def far_fields(bench):
    folder = bench.scratch / "far_fields"
    bench.run("Two small fields 9 km apart", folder if folder.exists() else make_far_fields(folder))


def million(bench):
    bench.run("A million trees", bench.flight("million"))


def cluster(bench):
    """The share of the CPU time that the workers take. More machines can shorten only that."""
    from distributed import LocalCluster

    flight = real_estate(bench)
    shutil.rmtree(bench.out, ignore_errors=True)
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as local:
        workers = [psutil.Process(worker.pid) for worker in local.workers.values()]
        before_s = sum(sum(worker.cpu_times()[:2]) for worker in workers)
        timing = survey("run", flight, "--out", bench.out, "--scheduler", local.scheduler_address)
        workers_s = sum(sum(worker.cpu_times()[:2]) for worker in workers) - before_s
    share = workers_s / (workers_s + timing.cpu_seconds)
    peer_row("Real estate: local cluster", timing, f"workers {workers_s:.0f} CPU s, {share:.1%} of all")


def layouts(bench):
    for name in ("bil", "bsq", "bip", "tiled", "striped"):
        bench.run(f"1 GB cube: {name}", bench.flight(name))


def growth(bench):
    for name, title, options in (("palms", "400 MP palms", ["--no-fronds"]), ("estate", "500,000 trees", [])):
        tenth = bench.run(f"a tenth of {title}", bench.flight(f"{name}_tenth"), *options)
        bench.run(title, bench.flight(name), *options, against=("a tenth", tenth))


def commands(bench):
    """The other commands, on a sample flight and on the 1 GB cube."""
    small = REPOSITORY / "sample_flights" / "palm_hyperspectral"
    for size, flight in (("sample flight", small), ("1 GB cube", bench.flight("bil"))):
        shutil.rmtree(bench.out, ignore_errors=True)
        model = bench.out / "model.survey"
        for name, *options in (
            ("calibrate", "--out", bench.out / "reflectance.tif"),
            ("train", "--out", model),
            ("predict", "--model", model, "--out", bench.out / "verdicts.csv"),
            ("evaluate", "--model", model, "--out", bench.out / "evaluation.html"),
            ("bands", "--out", bench.out / "bands"),
        ):
            peer_row(f"survey {name}, {size}", survey(name, flight, *options))


if __name__ == "__main__":
    every = start, cube, script, otb, palms, estate, far_fields, million, cluster, layouts, growth, commands
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir()) / "survey-benchmarks")
    arguments = parser.parse_args()
    print_header("Work", "Seconds", "Peak MB", "Compared", "Seconds by stage")
    for part in arguments.parts or parts:
        parts[part](Bench(arguments.scratch))
