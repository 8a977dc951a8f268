"""`survey schedule`."""

from pathlib import Path
from typing import Any

import click

from survey.core.shipped import model_file

from .options import batch_options


@click.command("schedule")
@batch_options
@click.option("--at", default="02:00", show_default=True, metavar="HH:MM", help="Local time.")
@click.option("--system", type=click.Choice(["systemd", "cron", "windows"]), help="[default: this machine's]")
@click.option("--install", is_flag=True, help="Add the job, or replace the one for this output folder.")
@click.option("--remove", is_flag=True, help="Take that job out again.")
def command(root: Path, out: Path, at: str, system: Any, install: bool, remove: bool, **options: Any) -> None:
    """Print or install the nightly job for systemd, cron or Windows.

    The job runs `survey batch` with the options given here.

    \b
    Example:
      survey schedule flights --out maps --at 02:00 --install
    """
    from survey.nightly.flights import find_flights
    from survey.nightly.schedule import schedule

    if install and remove:
        raise click.UsageError("Give --install or --remove, not both.")
    job = schedule(root, out, at, system, _as_arguments(options))
    if remove:
        click.echo(f"Removed {job.name} from {job.system}." if job.remove() else f"{job.system} has no job for {out}.")
        return
    # A mistyped folder should fail now, not at two in the morning.
    find_flights(root.resolve(), out.resolve())
    if not install:
        click.echo(job.text(), nl=False)
        return
    job.install()
    click.echo(f"Installed {job.name} in {job.system}, for {at} every night.")
    if job.system == "systemd":
        click.echo("To have it run while you are logged out: loginctl enable-linger")


def _as_arguments(options: dict[str, Any]) -> list[str]:
    arguments = []
    for option in command.params:
        if (value := options.get(option.name or "")) is not None:
            arguments.append(option.opts[0])
            # The job starts in another folder. The name of a shipped model only looks like a path.
            is_path = isinstance(value, Path) and (option.name != "model" or model_file(value) == value)
            if not isinstance(value, bool):
                arguments.append(str(value.resolve() if is_path else value))
    return arguments
