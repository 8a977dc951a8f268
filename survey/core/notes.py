"""What a command tells its user beside the result."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from survey.core.errors import InputError

Kind = Literal["assumption", "problem", "advice", "alert"]

# The word alone or in our file and column names, but not in an option, a path, a quotation or a scout's phrase.
_PLANT = re.compile(r"(?<![-\w'\"/\\])(?<!--unit )(?<!not a )([Pp])lant(?=s?\b(?![-/\\])|_id)")
_BARRED: dict[str | None, str] = {
    "treatment": " No treatment map is made from this flight.",
    "judging": (
        " Until then plants are only counted, and some may be missed. None is called unusual or sick, and no "
        "treatment map is made."
    ),
}


class Notes:
    """Sentences for the user, each kept once and in order. A command makes one and passes it down."""

    def __init__(self) -> None:
        self._kinds: dict[str, Kind] = {}
        self.bars_treatment = self.bars_judging = False

    def assume(self, *texts: str) -> None:
        """What was chosen because no file or option said."""
        self._add("assumption", texts)

    def warn(self, *texts: str) -> None:
        """What is wrong with the input, but did not stop the work."""
        self._add("problem", texts)

    def alert(self, text: str, bars: Literal["treatment", "judging"] | None = None) -> None:
        """A problem with the imagery, which is shown before any result. What bars judging bars treatment too."""
        self._add("alert", (text + _BARRED.get(bars, ""),))
        self.bars_treatment |= bars is not None
        self.bars_judging |= bars == "judging"

    def advise(self, *texts: str) -> None:
        """What the user should know or do about the labels and the model."""
        self._add("advice", texts)

    def include(self, other: "Notes") -> None:
        """Take over the notes of an attempt, once it is known to be the one that counts."""
        self._kinds |= other._kinds
        self.bars_treatment |= other.bars_treatment
        self.bars_judging |= other.bars_judging

    @property
    def texts(self) -> list[str]:
        """Those of every kind, in the order they came."""
        return list(self._kinds)

    @property
    def assumptions(self) -> list[str]:
        return self._of_kind("assumption")

    @property
    def problems(self) -> list[str]:
        """The alerts first."""
        return [*self.alerts, *self._of_kind("problem")]

    @property
    def alerts(self) -> list[str]:
        return self._of_kind("alert")

    @property
    def fault(self) -> str | None:
        """Why plants can only be counted, if that is so."""
        return " ".join(self.alerts) if self.bars_judging else None

    @property
    def advice(self) -> list[str]:
        return self._of_kind("advice")

    def _add(self, kind: Kind, texts: tuple[str, ...]) -> None:
        self._kinds |= dict.fromkeys(texts, kind)

    def _of_kind(self, kind: Kind) -> list[str]:
        return [text for text, own_kind in self._kinds.items() if own_kind == kind]


def listed(names: list[str], most: int = 4) -> str:
    """The first few names, for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def reworded(text: str, unit: str) -> str:
    """A sentence about plants, as one about plots or cells."""
    return _PLANT.sub(lambda found: unit if found[1] == "p" else unit.capitalize(), text)


@contextmanager
def refusals_reworded(unit: str) -> Iterator[None]:
    """What is refused inside speaks of this unit."""
    try:
        yield
    except InputError as error:
        if unit == "plant":
            raise
        raise type(error)(error.source, reworded(error.cause, unit), reworded(error.remedy, unit)) from error
