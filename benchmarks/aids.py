"""What the aids for working with a map cost a run:  python benchmarks/aids.py [--data FOLDER]

They are review.html, the report's zoomed map, the index raster, plants.csv and the flight at full resolution.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import rasterio.shutil
from harness import REPOSITORY, print_header, print_row, run_parts, timed

REPEATS = 11
RUN = """
import gc, sys
gc.set_threshold(100_000)
from survey.engine.writing import index_raster, write_outputs
from survey.outputs import layers
from survey.outputs.reports import flight_report
from survey_cli.main import start

def replace(module, name, result):
    assert hasattr(module, name), name
    setattr(module, name, lambda *arguments: result)

if sys.argv.pop(1) == "without":
    replace(write_outputs, "write_review", None)
    replace(flight_report, "zoom_layers", {"ids": []})
    replace(index_raster, "_paint", None)
    replace(layers, "census_rows", b"")
    replace(write_outputs, "write_flight_view", False)
start()
"""


def cost(data):
    print_header("Flight", "Seconds without", "Seconds with", "Slower by")
    flights = [REPOSITORY / "sample_flights" / "palm_hyperspectral"]
    flights += [data / "flights" / name for name in ("ganoderma_16U", "oil_palm_mature")]
    with tempfile.TemporaryDirectory() as scratch:
        flights.append(Path(scratch, "oil_palm_mature_deflated.tif"))
        rasterio.shutil.copy(flights[-2] / "ortho.tif", flights[-1], tiled=True, compress="deflate", predictor=2)
        for flight in flights:
            seconds = {"without": [], "with": []}
            for mode in [*seconds] * REPEATS:
                out = tempfile.mkdtemp(dir=scratch)
                seconds[mode].append(timed(sys.executable, "-P", "-c", RUN, mode, "run", flight, "--out", out).seconds)
            without_s, with_s = map(statistics.median, seconds.values())
            print_row(flight.name, without_s, with_s, f"{with_s / without_s - 1:.0%}")


if __name__ == "__main__":
    run_parts({"cost": cost}, __doc__)
