"""Progress, as a bar or as JSON lines."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from .events import tell_progress, telling_errors

STEPS = 1000


@contextmanager
def showing_progress(as_json: bool) -> Iterator[Callable[[str, int, int], None] | None]:
    """The callback for a long command. There is no bar where standard error is a file or a pipe, as at night."""
    if as_json:
        with telling_errors(as_json):
            yield tell_progress
        return
    if not sys.stderr.isatty():
        yield None
        return
    with click.progressbar(length=STEPS, file=sys.stderr, bar_template="%(label)-9s [%(bar)s]") as bar:

        def draw(stage: str, done: int, total: int) -> None:
            bar.label = stage
            # The bar is shared by the stages, so it goes back when a new one starts.
            bar.pos = STEPS * done // max(total, 1)
            bar.render_progress()

        yield draw
