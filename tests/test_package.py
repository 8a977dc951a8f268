"""`survey` as a library in somebody else's process."""

import inspect
import os
import subprocess
import sys
import threading
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from runs import SURVEY, contents, small_orchard

import survey
from survey.core.errors import require_version
from survey.core.threads import map_ahead, thread_count
from survey.engine.runner import open_runner

PROCESS_STATE = """
import gc, logging, os, signal

import cv2, dask.callbacks, dask.threaded, numba, numpy, psutil, pyogrio, threadpoolctl

import survey

# What a library does as it loads is its own affair.
survey.run, survey.batch


def state():
    return {
        "OpenCV": cv2.getNumThreads(),
        "BLAS": {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()},
        "numba": numba.config.NUMBA_NUM_THREADS,
        "numpy": (numpy.geterr(), numpy.random.get_state()[1].tolist()),
        "Dask": (repr(dask.config.config), set(dask.callbacks.Callback.active)),
        "OGR": pyogrio.get_gdal_config_option("OGR_SQLITE_SYNCHRONOUS"),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "environment": dict(os.environ),
        "folder": os.getcwd(),
        "collector": gc.get_threshold(),
        "logging": (logging.root.level, list(logging.root.handlers)),
    }


cv2.setNumThreads(3)
threadpoolctl.threadpool_limits(2)
before = state()
gc.disable()
survey.run("flights/one", "out", workers=2)
# Windows would not let the user move or replace them.
assert not [file.path for file in psutil.Process().open_files() if file.path.startswith(os.getcwd())]
gc.enable()
survey.batch("flights", "maps")
try:
    survey.run("no such flight")
except survey.InputError:
    pass
after = state()
after["BLAS"] = {path: after["BLAS"][path] for path in before["BLAS"]}
for name in before:
    assert after[name] == before[name], (name, before[name], after[name])
"""


def python(script, folder):
    done = subprocess.run([sys.executable, "-P", "-c", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_run_and_a_batch_leave_the_process_as_they_found_it(tmp_path):
    small_orchard(tmp_path / "flights" / "one")
    python(PROCESS_STATE, tmp_path)
    assert (tmp_path / "maps" / "one" / "run.json").exists()


def test_a_name_that_a_windows_log_cannot_spell_does_not_fail_the_command(tmp_path):
    command = [*SURVEY, "simulate", "café 园", "--plants", "4", "--sensor", "rgb"]
    printed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert b"caf\xe9 \\u56ed" in printed


def test_no_opencv_is_allowed_that_fails_to_import_with_numpy_2():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    [opencv] = [Requirement(line) for line in project["dependencies"] if line.startswith("opencv")]
    assert "4.10.0.82" not in opencv.specifier and "4.10.0.84" in opencv.specifier


def test_dir_lists_the_public_names_and_each_exists():
    assert {"run", "simulate", "Model"} <= set(dir(survey))
    assert not {"Any", "import_module", "core"} & set(dir(survey))
    assert all(callable(getattr(survey, name)) for name in dir(survey) if name != "__version__")


def test_simulate_is_a_function_before_and_after_its_package_is_imported(tmp_path):
    script = """
import survey
survey.simulate("first", plants=4, sensor="rgb")
import survey.simulate.field
from survey.simulate.flight import simulate
survey.simulate("second", plants=4, sensor="rgb")
simulate("third", survey.simulate.field.FieldSpec().holding(4), sensor="rgb")
"""
    python(script, tmp_path)
    assert len({contents(folder)["ortho.tif"] for folder in tmp_path.iterdir()}) == 1
    assert "plants" in inspect.signature(survey.simulate).parameters


@pytest.mark.parametrize("options", [{"plants": 0}, {"cloud": float("nan")}, {"sensor": "lidar"}])
def test_simulate_names_a_bad_option_and_writes_nothing(tmp_path, options):
    with pytest.raises(survey.InputError, match=next(iter(options))):
        survey.simulate(tmp_path / "flight", **options)
    assert not (tmp_path / "flight").exists()


def test_a_pool_inside_a_task_keeps_to_the_run_s_workers():
    def threads_used(job, item):
        return set(map_ahead(lambda _: (threading.get_ident(), thread_count()), range(50), thread_count()))

    usual = thread_count()
    for workers in (1, 11):
        with open_runner(workers, None, None) as runner:
            [used] = runner.map("stage", threads_used, None, [0])
        assert len(used) <= workers
        assert {count for _, count in used} == {workers}
    assert thread_count() == usual


def test_earlier_format_versions_open_and_others_get_their_own_remedy(tmp_path):
    assert [require_version(tmp_path, found, 2) for found in (1, 2)] == [1, 2]
    for found, remedy in ((3, "Upgrade"), (0, "damaged"), ("1", "damaged"), (True, "damaged"), (None, "damaged")):
        with pytest.raises(survey.InputError, match=remedy):
            require_version(tmp_path, found, 2)


def test_a_network_leaves_nothing_in_the_users_home(tmp_path, monkeypatch):
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    python("from survey.networks.graph import load_onnxruntime; load_onnxruntime().SessionOptions()", tmp_path)
    assert not list(tmp_path.iterdir())


def test_no_file_is_left_open_for_python_to_close_as_it_shuts_down(sample_flights, tmp_path):
    """On Python 3.13 rasterio then prints an error."""
    script = f"""
import atexit, gc, os

def check():
    os._exit(any(isinstance(one, DatasetReader) and not one.closed for one in gc.get_objects()))

atexit.register(check)

from rasterio.io import DatasetReader

import survey

flight = survey.open_flight({str(sample_flights / "closed_crop")!r})
flight.read(survey.Window(0, 0, 9, 9))
"""
    python(script, tmp_path)
