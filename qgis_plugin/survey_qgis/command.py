"""Runs the `survey` command, and passes on what it says."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from typing import Any

from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import QgsProcessingException, QgsProcessingFeedback
from qgis.PyQt.QtCore import Qt

COMMAND_SETTING = "SURVEY_COMMAND"
MISSING = (
    "The survey command was not found. Install it apart from QGIS, with Python 3.11 or later: in a clone of survey, "
    'run "python3 -m venv .venv" and then ".venv/bin/pip install .". Then give the file .venv/bin/survey (on Windows '
    ".venv\\Scripts\\survey.exe) under Settings, Options, Processing, Providers, survey."
)
# QGIS points these at its own Python, GDAL and PROJ, which survey must not load.
_OWN_VARIABLES = ("PYTHONHOME", "PYTHONPATH", "GDAL_DATA", "GDAL_DRIVER_PATH", "PROJ_DATA", "PROJ_LIB")
# The percentages between which each stage runs.
_STAGES = {
    "read": (5, 20),
    "centres": (20, 45),
    "crowns": (45, 75),
    "canopy": (20, 75),
    "encode": (80, 88),
    "paint": (88, 97),
    "write": (97, 100),
    "flights": (0, 100),
    "learn": (5, 100),
}


def run_survey(arguments: list[str], feedback: QgsProcessingFeedback) -> list[dict[str, Any]]:
    """The events that it printed. A batch with a result is no failure, even if some of its flights are."""
    command = shutil.which(ProcessingConfig.getSetting(COMMAND_SETTING) or "survey")
    if command is None:
        raise QgsProcessingException(MISSING)
    environment = {name: value for name, value in os.environ.items() if name not in _OWN_VARIABLES}
    events, other_lines = [], []
    with subprocess.Popen(
        [command, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment | {"PYTHONUTF8": "1"},
        encoding="utf-8",
        errors="replace",
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    ) as process:
        # This thread waits for the next line, so the one that cancels has to stop the process itself.
        feedback.canceled.connect(process.terminate, Qt.ConnectionType.DirectConnection)
        if feedback.isCanceled():
            process.terminate()
        for line in process.stdout or ():
            if line.startswith('{"event"'):
                events.append(json.loads(line))
                _show(events[-1], feedback)
            else:
                other_lines.append(line.rstrip())
        feedback.canceled.disconnect(process.terminate)
    if feedback.isCanceled():
        raise QgsProcessingException("Cancelled.")
    if process.returncode and not any(event["event"] == "result" for event in events):
        raise QgsProcessingException("\n".join(other_lines))
    for line in other_lines:
        feedback.pushInfo(line)
    return events


def _show(event: dict[str, Any], feedback: QgsProcessingFeedback) -> None:
    if event["event"] == "progress" and event["stage"] in _STAGES:
        start, end = _STAGES[event["stage"]]
        percent = start + (end - start) * event["done"] / max(event["total"], 1)
        feedback.setProgress(max(percent, feedback.progress()))
    elif event["event"] == "flight":
        tell = feedback.reportError if event["status"] == "failed" else feedback.pushInfo
        tell(f"{event['flight']}: {event['status']}. {event['reason']}")
        for warning in event.get("warnings", ()):
            feedback.pushWarning(f"{event['flight']}: {warning}")
    elif event["event"] == "result":
        for line in event["summary"].splitlines():
            tell = feedback.pushWarning if line.startswith("Warning: ") else feedback.pushInfo
            tell(line)
