import os
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from runs import small_orchard

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX names and programs")

AWKWARD = 'it\'s 100% "new" $HOME; `id` é \\ <&>'


@pytest.fixture
def schedule(survey_command, tmp_path, monkeypatch):
    (tmp_path / AWKWARD).mkdir()
    monkeypatch.chdir(tmp_path)
    return lambda *options, **check: (
        survey_command("schedule", AWKWARD, "--out", f"{AWKWARD} maps", "--at", "2:05", *options, **check).output
    )


@pytest.fixture
def fake_program(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")

    def write(name, script):
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)

    return write


def test_the_cron_line_runs_in_cron_s_bare_environment(schedule, tmp_path):
    small_orchard(tmp_path / AWKWARD / "one")
    minute, hour, *_, command = schedule("--system", "cron", "--no-fronds", "--scout", 5).split(" ", 5)
    assert (minute, hour) == ("5", "2")
    assert not re.search(r"(?<!\\)%", command)
    bare = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}
    subprocess.run(["/bin/sh", "-c", command.replace("\\%", "%")], env=bare, cwd="/", check=True)
    assert (tmp_path / f"{AWKWARD} maps" / "one" / "plants.geojson").exists()


def test_a_model_file_gets_its_whole_path_and_a_shipped_model_keeps_its_name(schedule, tmp_path):
    assert " --model oil-palm-ganoderma " in schedule("--system", "cron", "--model", "oil-palm-ganoderma")
    assert f" --model {tmp_path}/a.survey " in schedule("--system", "cron", "--model", "a.survey")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is absent")
def test_systemd_accepts_the_installed_units(schedule, fake_program, tmp_path, monkeypatch):
    fake_program("systemctl", f'echo "$@" >> {tmp_path}/calls')
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    schedule("--system", "systemd", "--install")
    units = sorted((tmp_path / "systemd" / "user").iterdir())
    verdict = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True, check=True)
    assert "survey-" not in verdict.stderr
    assert """it's 100%% \\"new\\" $$HOME""" in units[0].read_text()
    assert f"--user enable --now {units[1].name}" in (tmp_path / "calls").read_text()
    schedule("--system", "systemd", "--remove")
    assert not any(unit.exists() for unit in units)


def test_cron_install_and_remove_leave_other_jobs_alone(schedule, fake_program, tmp_path):
    table, others = tmp_path / "table", "MAILTO=me\n\n0 1 * * * backup # survey-like\n"
    table.write_text(others)
    fake_program("crontab", f'if [ "$1" = -l ]; then cat {table}; else cat > {table}; fi')
    schedule("--system", "cron", "--install")
    schedule("--system", "cron", "--install")
    assert table.read_text() == others + schedule("--system", "cron")
    schedule("--system", "cron", "--remove")
    assert table.read_text() == others


def test_an_unreadable_crontab_is_not_overwritten(schedule, fake_program, tmp_path):
    fake_program("crontab", f'[ "$1" = -l ] && echo denied >&2 && exit 1; touch {tmp_path}/written')
    assert "denied" in schedule("--system", "cron", "--install", status=1)
    assert not (tmp_path / "written").exists()


def test_the_windows_task_is_well_formed(schedule):
    task = ElementTree.fromstring(schedule("--system", "windows"))
    assert task.findtext(".//{*}StartBoundary").endswith("T02:05:00")
    assert "<&>" in task.findtext(".//{*}Arguments")
    assert [task.findtext(f".//{{*}}{rule}Batteries") for rule in ("DisallowStartIfOn", "StopIfGoingOn")] == [
        "false"
    ] * 2


def test_a_bad_time_is_refused(schedule):
    assert "HH:MM" in schedule("--at", "25:00", status=2)
