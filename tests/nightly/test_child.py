import os
import subprocess
import sys
from contextlib import closing
from functools import partial

import psutil

from survey.nightly.child import ChildProcess, Failure

# As a user's script: it has no __main__ guard.
SCRIPT = """
import os, pathlib, time
from survey.nightly.child import ChildProcess

child, log = ChildProcess(), pathlib.Path(os.devnull)
print(child.call(os.getpid, log), flush=True)
child.call(lambda: time.sleep(SECONDS), log)
"""


def test_a_crash_fails_one_call_and_not_the_next(tmp_path):
    with closing(ChildProcess()) as child:
        failure = child.call(partial(os._exit, 3), tmp_path / "log")
        assert isinstance(failure, Failure) and not failure.lasting
        assert psutil.Process(child.call(os.getpid, tmp_path / "log")).ppid() == os.getpid()
    assert "(3)" in (tmp_path / "log").read_text()


def test_the_log_takes_any_language_whatever_the_code_page(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    with closing(ChildProcess()) as child:
        for name in ("园", "สวน"):
            assert child.call(partial(print, name), tmp_path / name) is None
            assert (tmp_path / name).read_text(encoding="utf-8") == f"{name}\n"


def test_a_killed_parent_leaves_no_process_behind(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT.replace("SECONDS", "600"))
    parent = subprocess.Popen([sys.executable, tmp_path / "script.py"], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    child_id = int(parent.stdout.readline())
    family = psutil.Process(parent.pid).children(recursive=True)
    assert child_id in [process.pid for process in family]
    parent.kill()
    assert parent.communicate(timeout=60) == (b"", b"")
    _, alive = psutil.wait_procs(family, timeout=3)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_nothing_in_the_working_directory_is_imported(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT.replace("SECONDS", "0"))
    (tmp_path / "flights").mkdir()
    for name in ("loky.py", "signal.py"):
        (tmp_path / "flights" / name).write_text("open('imported', 'w')")
    subprocess.run([sys.executable, tmp_path / "script.py"], cwd=tmp_path / "flights", check=True, timeout=60)
    assert not (tmp_path / "flights" / "imported").exists()


def test_the_child_lets_go_of_a_piped_input_before_numpy_loads(tmp_path):
    task = "lambda: ('numpy' in __import__('sys').modules, os.path.samestat(os.fstat(0), os.stat(os.devnull)))"
    (tmp_path / "script.py").write_text(SCRIPT.replace("os.getpid", task).replace("SECONDS", "0"))
    assert (
        subprocess.check_output([sys.executable, tmp_path / "script.py"], input=b"", timeout=60) == b"(False, True)\n"
    )
