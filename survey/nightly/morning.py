"""What a batch leaves for the morning: each flight's outcome, the summary and its page."""

import dataclasses
import datetime
import json
import os
import subprocess
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from survey.core.errors import SurveyError
from survey.core.files import whole_file
from survey.formats.dates import date_in_text
from survey.outputs.destination import is_foreign
from survey.outputs.reports.morning_report import morning_page

SUMMARY_FILE = "summary.json"
INDEX_FILE = "index.html"
SPARE_INDEX_FILE = "survey-index.html"
SUMMARY_VERSION = 1

Status = Literal["mapped", "unchanged", "waiting", "failed", "due", "archived"]


@dataclass(frozen=True, slots=True)
class FlightOutcome:
    """One flight's line in the summary. `due` is what a dry run says of a flight that it would map."""

    flight: str
    status: Status
    reason: str
    date: str | None = None
    previous: str | None = None
    log: str | None = None
    run_id: str | None = None
    recipe: str | None = None
    trust: str | None = None
    client: str = ""
    field: str = ""
    counts: dict[str, Any] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)


@dataclass(frozen=True, slots=True)
class BatchResult:
    out: Path
    flights: list[FlightOutcome]

    @property
    def page(self) -> Path:
        """Where the user has an index.html of their own, it takes another name."""
        return self.out / (SPARE_INDEX_FILE if is_foreign(self.out / INDEX_FILE) else INDEX_FILE)

    @property
    def counts(self) -> dict[str, int]:
        always_listed = dict.fromkeys(("mapped", "unchanged", "waiting", "failed"), 0)
        return always_listed | Counter(outcome.status for outcome in self.flights)


def client_and_field(name: str, field: str | None, first_name: str) -> tuple[str, str]:
    """By the folders above a flight, unless it has a `field`. With neither, by the first flight of its chain."""
    *above, _ = PurePosixPath(name).parts
    if len(above) > 1 or (above and date_in_text(PurePosixPath(name).name)):
        return "/".join(above[:-1]), field or above[-1]
    return "/".join(above), field or PurePosixPath(first_name).name


def write_summary(root: Path, result: BatchResult) -> None:
    summary = {
        "format": "survey-batch-summary",
        "format_version": SUMMARY_VERSION,
        "root": str(root),
        "finished": datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
        "counts": result.counts,
        "flights": [asdict(outcome) for outcome in result.flights],
    }
    pages = {
        result.out / SUMMARY_FILE: json.dumps(summary, indent=2, ensure_ascii=False),
        result.page: morning_page(summary, result.out),
    }
    for path, text in pages.items():
        with whole_file(path) as draft:
            draft.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def run_user_command(command: str, result: BatchResult) -> None:
    # Names reach the command only through the environment, so none of them is ever read as shell code.
    facts = {"SURVEY_SUMMARY": str(result.out / SUMMARY_FILE), "SURVEY_INDEX": str(result.page)}
    facts |= {f"SURVEY_{status.upper()}": str(count) for status, count in result.counts.items()}
    if status := subprocess.run(command, shell=True, env=os.environ | facts, check=False).returncode:
        raise SurveyError(f"The batch is done, but its --on-done command ended with status {status}.")
