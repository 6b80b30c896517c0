"""The command that joins photos or a video into an orthomosaic."""

from typing import TYPE_CHECKING, Any

import click

from geocrack.cli import options
from geocrack.cli.console import counted, progress, report
from geocrack.core.units import format_length

if TYPE_CHECKING:
    from geocrack.mosaicking.output import Mosaic


@click.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@options.output("<input>_mosaic.tif")
@click.option("--gsd", metavar="LENGTH", help="The mosaic's pixel.  [default: the pictures' own]")
@click.option("--distance", metavar="LENGTH", help="From the camera to a wall, such as 3m.")
@click.option(
    "--known-length",
    nargs=3,
    metavar="PHOTO:X,Y PHOTO:X,Y LENGTH",
    help="Two points on the surface, and the length between them.",
)
@click.option(
    "--surface",
    default="auto",
    show_default=True,
    metavar="KIND",
    help="ground for a map, or face for an elevation.",
)
@click.option(
    "--camera-height", metavar="LENGTH", help="Of a vehicle's or walker's camera, such as 1.4m."
)
@click.option(
    "--field-of-view", type=float, metavar="DEGREES", help="Across the pictures' long side."
)
@click.option("--track", metavar="FILE", help="The camera's positions, as GPX, SRT or CSV.")
@click.option(
    "--time-offset",
    type=float,
    metavar="SECONDS",
    help="What to add to the camera's clock to get the track's.",
)
@click.option("--workers", type=int, metavar="N", help="How many cores to use.  [default: all]")
@options.reporting
def mosaic(as_json: bool, quiet: bool, **arguments: Any) -> None:
    """Join overlapping photos, or a video, into one orthomosaic to measure on."""
    from geocrack.api.mosaic import mosaic

    with progress("Mosaicking", quiet) as callbacks:
        result = mosaic(**arguments, **callbacks)
    lines = [line for each in result.mosaics for line in _findings(each)]
    report(result.summary, lines, as_json=as_json, quiet=quiet)


def _findings(mosaic: "Mosaic") -> list[str]:
    size = f"{mosaic.width_px:,} x {mosaic.height_px:,} px"
    name = click.format_filename(mosaic.path)
    lines = [f"Wrote {name}: {size} from {counted(mosaic.pictures, 'picture')}"]
    if mosaic.pixel_mm:
        lines.append(
            f"  {mosaic.area_m2:,.1f} m² at {format_length(mosaic.pixel_mm / 1000)} a pixel, "
            f"in {mosaic.crs or 'a local grid'}. "
            f"Scale ±{mosaic.scale_error:.1%}, from {mosaic.scale_source}."
        )
    if mosaic.centre_line and mosaic.length_m:
        name = click.format_filename(mosaic.centre_line)
        lines.append(f"  Its centre line, {format_length(mosaic.length_m)} long, is in {name}.")
    return lines
