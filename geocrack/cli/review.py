"""The command that opens a result for review in the browser."""

from typing import Any

import click

import geocrack
from geocrack.cli import options
from geocrack.cli.console import report
from geocrack.cli.update import findings


@click.command()
@click.argument("result")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="The port to serve on.  [default: any free one]",
)
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
@click.option(
    "--reviewer", metavar="NAME", help="Who to record as the reviewer.  [default: your account]"
)
@options.reporting
def review(no_browser: bool, as_json: bool, quiet: bool, **arguments: Any) -> None:
    """Check and correct a result in the browser, and then update all its files."""

    def announce(url: str) -> None:
        click.echo(url if quiet else f"Review at {url}", err=as_json)
        if not quiet:
            ending = "To end, press Finish on the page or Ctrl+C here."
            click.echo(f"Every action is saved at once. {ending}", err=True)

    def notify(text: str) -> None:
        click.echo(f"Note: {text}", err=True)

    reviewed = geocrack.review(
        **arguments, browser=not no_browser, on_ready=announce, on_notice=None if quiet else notify
    )
    report(reviewed.summary, findings(reviewed), as_json=as_json, quiet=quiet)
