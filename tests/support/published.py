"""The figures on the manual's accuracy page."""

from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "accuracy.md"


def published(row, column):
    """The number in the first table that has both headings."""
    for paragraph in PAGE.read_text(encoding="utf-8").split("\n\n"):
        headings, *rows = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in paragraph.split("\n"))
        for cells in rows if column in headings else ():
            if cells[:1] == [row]:
                return float(cells[headings.index(column)])
    raise LookupError(f"{PAGE.name} has no table with the row {row!r} and the column {column!r}")
