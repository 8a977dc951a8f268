"""The entry point: finds the subcommand and turns failures into messages and exit statuses."""

import gc
import importlib
import io
import os
import sys

import click

from survey.core.errors import InputError, SurveyError
from survey.core.memory import reuse_freed_memory
from survey.core.version import __version__

COMMANDS = (
    "run",
    "export",
    "inspect",
    "calibrate",
    "train",
    "predict",
    "evaluate",
    "bands",
    "teach",
    "watch",
    "batch",
    "schedule",
    "simulate",
)


class Commands(click.Group):
    """Each subcommand is the `command` of the module with its name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(f"{__package__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (SurveyError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            sys.stdout.flush()
            # Worker threads may be deep in a tile. Every file is written whole, so there is no need to wait.
            os._exit(1)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="survey")
def main() -> None:
    """Map every plant in a flight, and its probability of disease."""


def start() -> None:
    """`main` as a process of its own."""
    # The libraries make a million lasting objects. Searching them for cycles, as they load and again at exit,
    # would take a fifth of a small run.
    gc.set_threshold(100_000)
    # Otherwise torch's idle threads spin, and on a busy machine take the time of those that work.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # On Windows, what goes to a file or a pipe is in a code page, which lacks the letters of most languages.
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")
    reuse_freed_memory()
    try:
        main(prog_name="survey")
    finally:
        gc.freeze()
