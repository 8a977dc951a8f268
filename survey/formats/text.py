"""The text in users' files."""

from pathlib import Path

from survey.core.errors import InputError

MEGABYTE = 1 << 20
# A few letters can fit several code pages, so those in which Windows never saves are ruled out.
_NOT_FROM_WINDOWS = frozenset({"koi8-u", "ibm866", "euc-jp", *(f"iso-8859-{part}" for part in (2, 4, 5, 6, 7, 8, 13))})


def require_file(path: Path, limit_mb: int | None = None) -> None:
    """Refuse a path that is not an ordinary, readable file within its size limit."""
    try:
        if not path.is_file():
            raise InputError(path, "there is no such file", "Check the path, or copy the file there.")
        path.open("rb").close()
    except OSError as error:
        raise InputError(path, f"it cannot be read ({error.strerror})", "Check its path and permissions.") from None
    if limit_mb is not None and path.stat().st_size > limit_mb * MEGABYTE:
        cause = f"it is larger than the limit of {limit_mb} MB for this kind of file"
        raise InputError(path, cause, "Check that it is the right file, or split it.")


def read_text(path: Path, limit_mb: int) -> str:
    """A text file's content, with every line ending as a newline."""
    require_file(path, limit_mb)
    return decoded(path.read_bytes(), path)


def decoded(content: bytes, path: Path) -> str:
    """The same, of bytes that came from `path`."""
    from turbohtml.detect import Detection, detect

    text = content.decode(detect(content, Detection(excluded=_NOT_FROM_WINDOWS)).codec or "utf-8")
    if "\0" in text:
        raise InputError(path, "it is not a text file", "Save it as plain UTF-8 text (from a spreadsheet: CSV UTF-8).")
    return text.removeprefix("\N{BYTE ORDER MARK}").replace("\r\n", "\n").replace("\r", "\n")
