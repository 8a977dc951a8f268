"""The manual's examples work as they are written."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

import survey

REPOSITORY = Path(__file__).parents[1]
PAGES = {
    path.relative_to(REPOSITORY).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted((REPOSITORY / "docs").rglob("*.md"))
}
PYTHON_EXAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)
SAMPLE_COMMAND = re.compile(r"^ *survey (\w+ sample_flights/.*|export .*|simulate .*)$", re.MULTILINE)
LINK = re.compile(r'(?:\]\(|src=")([^):#"]*)(?:#([^)]+))?[)"]')


@pytest.fixture
def clone(tmp_path, monkeypatch, sample_flights):
    (tmp_path / "sample_flights").symlink_to(sample_flights)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if PYTHON_EXAMPLE.search(text)])
def test_python_examples_run_in_order(page, clone, capsys):
    exec("\n".join(PYTHON_EXAMPLE.findall(PAGES[page])), {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if SAMPLE_COMMAND.search(text)])
def test_commands_on_the_sample_flights_run_in_order(page, clone, survey_command):
    for command in SAMPLE_COMMAND.findall(PAGES[page]):
        assert survey_command(*shlex.split(command, comments=True)).output


@pytest.mark.parametrize("page", ["README.md", "CHANGELOG.md", "sample_flights/README.md", *PAGES])
def test_links_lead_somewhere(page):
    path = REPOSITORY / page
    for target, anchor in LINK.findall(path.read_text(encoding="utf-8")):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)$", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_source_and_the_model_cards_name_only_pages_that_exist():
    files = [path for pattern in ("*.py", "*.md") for path in (REPOSITORY / "survey").rglob(pattern)]
    named = {page for path in files for page in re.findall(r"docs/[\w/-]+\.md", path.read_text(encoding="utf-8"))}
    assert named
    assert named <= set(PAGES)


def test_every_file_and_column_of_a_run_is_described(sample_flights, tmp_path):
    result = survey.run(sample_flights / "palm_hyperspectral", tmp_path, fronds=False)
    written = {*result.record, *(path.name for path in tmp_path.iterdir())}
    for table in ("plants", "blocks", "history", "to_scout", "label_log"):
        written |= set(pd.read_csv(tmp_path / f"{table}.csv"))
    patterns = []
    for name in re.findall(r"`([^`]+)`", PAGES["docs/reference/outputs.md"]):
        # Names such as `p_<class>`, `*.qml`, `.dbf` and `_outer` each stand for several.
        patterns.append(re.sub(r"<\w+>|\\\*|^(?=_|\\\.)", ".+", re.escape(name)))
    patterns = [pattern for pattern in patterns if pattern not in (r".+\.tif", r".+\.csv")]
    assert {name for name in written if not re.fullmatch("|".join(patterns), name)} == set()
