"""Options that several commands share. Each is named as the library's argument is."""

from collections.abc import Callable
from typing import Any

import click

from geocrack.core.grid import TILE_PX

Decorator = Callable[[Any], Any]


def together(*options: Decorator) -> Decorator:
    """Return one decorator that adds several options, in order."""

    def apply(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def output(default: str) -> Decorator:
    """Return `--output` and `--overwrite`. `default` describes the default path in the help."""
    return together(
        click.option(
            "-o", "--output", metavar="PATH", help=f"Where to write.  [default: {default}]"
        ),
        click.option("--overwrite", is_flag=True, help="Replace what geocrack wrote there before."),
    )


as_json = click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
reporting = together(
    as_json, click.option("-q", "--quiet", is_flag=True, help="Print nothing but errors.")
)
document = together(
    click.option(
        "--project",
        metavar="FILE",
        help="The report's title, client, inspector, date, logo and conclusions.",
    ),
    click.option("--no-word", "word", flag_value=False, default=True, help="Write no report.docx."),
)
device = click.option(
    "--device", default="auto", show_default=True, help="auto, cpu, cuda, cuda:N or mps."
)
model = click.option(
    "--model",
    default="fast-unet",
    show_default=True,
    metavar="NAME|FILE",
    help="A shipped model, or a file from `geocrack train`.",
)
reading = together(
    click.option("--gsd", metavar="LENGTH", help="The size of a pixel, such as 2mm."),
    click.option(
        "--distance",
        metavar="LENGTH",
        help="From the camera to a surface seen square on, such as 3m.",
    ),
    click.option("--aoi", metavar="FILE", help="Polygons to keep to, in any vector format."),
    click.option("--bands", metavar="R,G,B", help="The bands to read, such as 3,2,1."),
    click.option("--linear", is_flag=True, help="Values are linear light, not sRGB."),
    click.option(
        "--face-slope", metavar="SLOPE", help="The slope of a dam face that is foreshortened."
    ),
)
tracing = together(
    click.option(
        "--tile",
        default=TILE_PX,
        show_default=True,
        metavar="N",
        help="The side of a tile in pixels. Smaller tiles need less memory.",
    ),
    click.option(
        "--workers",
        type=int,
        metavar="N",
        help="How many cores to use.  [default: all that the free memory allows]",
    ),
    click.option(
        "--format",
        "formats",
        multiple=True,
        metavar="NAME",
        help="Also write shp, dxf, csv, kml, parquet or png. May be repeated.",
    ),
)
