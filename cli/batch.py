"""`survey batch`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .events import JSON, tell, tell_progress, telling_errors
from .options import batch_options

if TYPE_CHECKING:
    from survey.nightly.morning import FlightOutcome


@click.command("batch")
@batch_options
@click.option("--dry-run", is_flag=True, help="Show the plan and write nothing.")
@click.option("--retry", is_flag=True, help="Try failed flights again although they have not changed.")
@JSON
@click.pass_context
def command(context: click.Context, root: Path, out: Path, dry_run: bool, as_json: bool, **options: Any) -> None:
    """Map every new or changed flight under ROOT.

    Flights of one field are chained by date. The exit status is 1 if any flight has failed.

    \b
    Example:
      survey batch flights --out maps
    """
    from survey.nightly.batch import batch

    given = {name: value for name, value in options.items() if value is not None}
    report, progress = (_tell_outcome, tell_progress) if as_json else (_print_outcome, None)
    with telling_errors(as_json):
        result = batch(root, out, dry_run=dry_run, report=report, progress=progress, **given)
    totals = ", ".join(f"{count} {status}" for status, count in result.counts.items() if count) or "No flights"
    summary = f"{totals}. Nothing was written." if dry_run else f"{totals}. See {result.page}"
    if as_json:
        tell("result", out=result.out, page=result.page, summary=summary, counts=result.counts)
    else:
        click.echo(summary)
    context.exit(1 if result.counts["failed"] and not dry_run else 0)


def _tell_outcome(outcome: "FlightOutcome") -> None:
    tell("flight", **asdict(outcome))


def _print_outcome(outcome: "FlightOutcome") -> None:
    follows = f" Follows {outcome.previous}." if outcome.previous and outcome.status in ("mapped", "due") else ""
    click.echo(f"{outcome.status:9} {outcome.flight}: {' '.join(outcome.reason.splitlines())}{follows}")
    for warning in outcome.warnings if outcome.status == "mapped" else ():
        click.echo(f"{'':9} Warning: {warning}")
