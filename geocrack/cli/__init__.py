"""The `geocrack` command. Each subcommand parses, calls one library function and reports."""

from typing import Any

import click

from geocrack.cli.compare import compare
from geocrack.cli.console import make_output_safe
from geocrack.cli.cracks import info, segment, trace
from geocrack.cli.models import COMMANDS as MODEL_COMMANDS
from geocrack.cli.mosaic import mosaic
from geocrack.cli.review import review
from geocrack.cli.survey import survey
from geocrack.cli.update import qgis_plugin, update
from geocrack.core.errors import GeocrackError, UsageError


class _Commands(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        make_output_safe()
        return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        """A user's error gets one line. A bug keeps its traceback."""
        try:
            return super().invoke(ctx)
        except GeocrackError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, UsageError) else 1)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_Commands,
    commands=[
        mosaic,
        segment,
        trace,
        info,
        review,
        update,
        survey,
        compare,
        *MODEL_COMMANDS,
        qgis_plugin,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="geocrack")
def main() -> None:
    """Find, trace and measure cracks in drone orthomosaics and photos."""
