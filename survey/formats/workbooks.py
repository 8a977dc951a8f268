"""The sheets of an Excel workbook, as the text that Excel would save."""

import csv
import datetime
import io
import re
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

from survey.core.errors import InputError
from survey.formats.archives import open_zip

MAX_WORKBOOK_CELLS = 5_000_000


def read_sheets(path: Path) -> dict[str, str]:
    """Each visible sheet by its name, as tab-separated text with a line for each row."""
    import openpyxl

    with open_zip(path), path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            return _as_text([sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"], path)
        except InputError:
            raise
        except Exception as error:  # openpyxl passes on whatever its parsers raise.
            cause = f"it is damaged, or is not an Excel workbook ({str(error)[:100]})"
            raise InputError(path, cause, "Open it in a spreadsheet, and save it again as .xlsx or CSV.") from None


def _as_text(sheets: list[Any], path: Path) -> dict[str, str]:
    texts, cell_count = {}, 0
    for sheet in sheets:
        # Some programs state a wrong size, which would hide the rows beyond it.
        sheet.reset_dimensions()
        text = io.StringIO()
        writer = csv.writer(text, delimiter="\t", lineterminator="\n")
        merged = _merged_rows(sheet)
        # By column, the last row and the text of a merged cell that began higher up.
        above: dict[int, tuple[int, str]] = {}
        for number, row in enumerate(sheet.iter_rows(), 1):
            cell_count += len(row) or 1
            if cell_count > MAX_WORKBOOK_CELLS:
                cause = f"it has more than the limit of {MAX_WORKBOOK_CELLS:,} cells for a workbook"
                raise InputError(path, cause, "Save the sheet as CSV.")
            cells = list(map(_cell_text, row))
            above = {column: held for column, held in above.items() if number <= held[0]}
            for column, (_, shown) in above.items() if any(cells) else ():
                cells += [""] * (column + 1 - len(cells))
                cells[column] = shown
            above |= {column: (last, cells[column]) for column, last in merged.get(number, ()) if column < len(cells)}
            writer.writerow(cells)
        texts[sheet.title] = text.getvalue()
    return texts


def _merged_rows(sheet: Any) -> dict[int, list[tuple[int, int]]]:
    """By first row, the column and last row of cells that are merged downwards. Only the first holds their value."""
    from openpyxl.utils import range_boundaries

    merged = defaultdict(list)
    # openpyxl lists them only for a workbook that is loaded whole.
    with sheet._get_source() as source:
        for cells in re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', source.read()):
            column, first, _, last = range_boundaries(cells.decode())
            merged[first].append((column - 1, last))
    return merged


def _cell_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if type(value) in (int, float):
        # A typed 30% is stored as 0.3. A sign in quotes is only decoration.
        is_percent = cell.number_format.endswith("%") and not cell.number_format.endswith("\\%")
        return f"{value * 100:.15g}%" if is_percent else f"{value:.15g}"
    return " ".join(str(value).split())
