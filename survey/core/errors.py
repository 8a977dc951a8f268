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


def printable(text: str) -> str:
    """Text that can be written anywhere: a file's name may hold bytes that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def require_version(path: PathLike[str], found: object, readable: int) -> None:
    """Refuse a stored file in any format version but the one that this release reads."""
    if found != readable:
        cause = f"it has format version {str(found)[:20]}, and this release reads version {readable}"
        raise InputError(path, cause, "Upgrade survey if a newer release wrote it.")


def require_utf8(path: PathLike[str]) -> None:
    """GDAL opens no other path."""
    if printable(str(path)) != str(path):
        raise InputError(path, "its path has a letter in an old encoding, not UTF-8", "Rename the file or its folder.")
