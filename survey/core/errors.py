"""Every failure that the product expects."""

from os import PathLike


class SurveyError(Exception):
    """A failure that is not the input's fault, such as a full disk. Commands exit with status 1."""


class InputError(SurveyError):
    """Bad input or usage. Commands exit with status 2."""

    def __init__(self, source: str | PathLike[str], cause: str, remedy: str) -> None:
        # Keeping all three in `args` lets the error cross to and from cluster workers.
        super().__init__(str(source), cause, remedy)
        self.source, self.cause, self.remedy = str(source), cause, remedy

    def __str__(self) -> str:
        return printable(f"{self.source}: {self.cause.rstrip('.')}.\n{self.remedy}")


class OtherFieldError(InputError):
    """An earlier output whose plants are not this flight's."""


def how_to_install(extra: str) -> str:
    return f'Install the `{extra}` extra: in a clone of survey, run `pip install ".[{extra}]"`.'


def printable(text: str) -> str:
    """Text that can be written anywhere: a file's name may hold bytes that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def require_version(path: PathLike[str], found: object, newest: int) -> int:
    """A stored file's format version, from 1 to the `newest` that this release writes. The caller upgrades old ones."""
    if type(found) is not int or found < 1:
        cause = f"its format version is {str(found)[:20]}, which no release writes"
        raise InputError(path, cause, "The file is damaged. Use a copy of it, or make it again.")
    if found > newest:
        cause = f"it has format version {str(found)[:20]}, and this release reads up to version {newest}"
        raise InputError(path, cause, "Upgrade survey: a newer release wrote it.")
    return found


def require_utf8(path: PathLike[str]) -> None:
    """GDAL opens no other path."""
    if printable(str(path)) != str(path):
        raise InputError(path, "its path has a letter in an old encoding, not UTF-8", "Rename the file or its folder.")
