"""The tools of the toolbox."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputHtml,
    QgsProcessingOutputVectorLayer,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterVectorLayer,
)

from . import layers
from .tool import FolderTool, Parameters, Tool

STANDARDS = ["astm-d6433", "ltpp", "jtg-5210", "usace", "fhwa-tunnel", "aashto-mbei", "bre-251"]
FORMATS = ["shp", "dxf", "csv", "kml", "parquet", "png"]

_LINES = [QgsProcessing.SourceType.TypeVectorLine]
_POLYGONS = [QgsProcessing.SourceType.TypeVectorPolygon]
_FORMAT_CHOICE: dict[str, Any] = {"options": FORMATS, "allowMultiple": True}
_MOST_LOADED = 10


class Mosaic(Tool):
    """Join overlapping photos, or the frames of a video, into one orthomosaic.

    Photos from a drone need nothing else. For a wall, give the camera's distance; for a camera on
    a vehicle, its height. Lengths take a unit, such as 3m or 10ft.
    """

    def define(self) -> None:
        folder = QgsProcessingParameterFile.Behavior.Folder
        self.addParameter(
            QgsProcessingParameterFile("INPUT", "Folder of photos", folder, optional=True)
        )
        self.addParameter(QgsProcessingParameterFile("VIDEO", "Or a video", optional=True))
        self.option("DISTANCE", "Distance from the camera to a wall, such as 3m")
        self.option("CAMERA_HEIGHT", "Or the height of a vehicle's camera, such as 1.4m")
        self.option(
            "TRACK", "The camera's positions, as GPX, SRT or CSV", QgsProcessingParameterFile
        )
        for name, label in {
            "GSD": "Pixel size of the mosaic, such as 2mm",
            "SURFACE": "ground for a map, or face for an elevation",
            "FIELD_OF_VIEW": "Field of view across the long side, in degrees",
            "TIME_OFFSET": "Seconds from the camera's clock to the track's",
        }.items():
            self.option(name, label, advanced=True)
        self.option(
            "WORKERS", "Cores to use", QgsProcessingParameterNumber, advanced=True, minValue=1
        )
        self.option(
            "OVERWRITE", "Replace an earlier mosaic", QgsProcessingParameterBoolean, advanced=True
        )
        label = "Mosaic (if skipped, a new file beside the input)"
        self.addParameter(
            QgsProcessingParameterFileDestination(
                "OUTPUT", label, "GeoTIFF (*.tif)", optional=True, createByDefault=False
            )
        )

    def inputs(self, parameters: Parameters, context: QgsProcessingContext) -> list[Path]:
        chosen = [self.parameterAsFile(parameters, name, context) for name in ("INPUT", "VIDEO")]
        if chosen.count("") != 1:
            raise QgsProcessingException("Choose either a folder of photos or a video.")
        return [Path("".join(chosen)).absolute()]

    def _plan(self, parameters: Parameters, context: QgsProcessingContext) -> list[str]:
        words = super()._plan(parameters, context)
        usual = self.arguments[0].with_name(f"{self.arguments[0].stem}_mosaic.tif")
        return [*words, f"--output={self.output_path(usual, parameters, context)}", "--json"]

    def outputs(self) -> dict[str, str]:
        """Photos that form separate groups give a mosaic each."""
        summary, _ = json.JSONDecoder().raw_decode(self.printed, self.printed.index("{\n"))
        self.mosaics = [Path(each["path"]) for each in summary["mosaics"]]
        return {"OUTPUT": str(self.mosaics[0])}

    def load(self, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> None:
        for path in self.mosaics:
            layers.load([("mosaic", str(path))], path.stem, context)


class Segment(FolderTool):
    """Find and measure the cracks in an orthomosaic or a photo.

    A picture with no scale is measured in pixels, unless you give its pixel size or the camera's
    distance. Lengths take a unit, such as 2mm or 10ft.

    To review the result, edit the layer cracks: set Review to rejected on false lines, draw the
    missed ones, save, and run Update.

    After Cancel, the same settings go on from where the run stopped.
    """

    geopackage, main_layer, page = "cracks.gpkg", "cracks", "map.html"
    layer_names = ("coverage", "areas", "cracks", "stations")
    beside = "beside the picture"

    def define(self) -> None:
        self.addParameter(QgsProcessingParameterRasterLayer("INPUT", "Orthomosaic or photo"))
        self.addParameter(
            QgsProcessingParameterMultipleLayers(
                "MORE",
                "Further tiles or photos",
                QgsProcessing.SourceType.TypeRaster,
                optional=True,
            )
        )
        self.option("AOI", "Area to keep to", QgsProcessingParameterFeatureSource, types=_POLYGONS)
        self.option("GSD", "Pixel size, such as 2mm, if the picture has no scale")
        self.option("DISTANCE", "Or the camera's distance, such as 3m")
        label = "Last time's cracks, to keep their numbers and review"
        self.option("PREVIOUS", label, QgsProcessingParameterVectorLayer, types=_LINES)
        for name, label, kind, details in [
            ("MODEL", "A shipped model, or your own", QgsProcessingParameterFile, {}),
            (
                "THRESHOLD",
                "Probability that a crack must reach",
                QgsProcessingParameterNumber,
                {"type": QgsProcessingParameterNumber.Type.Double, "minValue": 0, "maxValue": 1},
            ),
            ("FORMAT", "Further formats", QgsProcessingParameterEnum, _FORMAT_CHOICE),
            ("WORKERS", "Cores to use", QgsProcessingParameterNumber, {"minValue": 1}),
            ("MASK", "Also write mask.tif", QgsProcessingParameterBoolean, {}),
            ("LINEAR", "Values are linear light", QgsProcessingParameterBoolean, {}),
        ]:
            self.option(name, label, kind, advanced=True, **details)
        self.option("DOWNSCALE", "Search the image shrunk 1, 2, 4 or 8 times", advanced=True)
        self.option("BANDS", "Red, green and blue bands, such as 3,2,1", advanced=True)
        self.option("FACE_SLOPE", "Slope of a dam's face, such as 0.75H:1V", advanced=True)
        self.option("DEVICE", "Device: auto, cpu, cuda or mps", advanced=True)

    def inputs(self, parameters: Parameters, context: QgsProcessingContext) -> list[Path]:
        first = self.parameterAsRasterLayer(parameters, "INPUT", context)
        others = self.parameterAsLayerList(parameters, "MORE", context)
        return [layers.picture_file(layer) for layer in [first, *others]]

    def usual_folder(self, inputs: list[Path]) -> Path:
        return inputs[0].with_name(f"{inputs[0].stem}_cracks")

    def load(self, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> None:
        """Pictures that form no mosaic have a result each."""
        rows = json.loads((self.folder / "summary.json").read_bytes()).get("results")
        folders = [self.folder / row["folder"] for row in rows] if rows else [self.folder]
        if len(folders) > _MOST_LOADED:
            feedback.pushWarning(f"{_MOST_LOADED} results were loaded. index.html lists them all.")
        for folder in folders[:_MOST_LOADED]:
            photos = [("photo", str(path)) for path in folder.glob(layers.PLACED_PHOTO)]
            parts = layers.parts_of(folder / self.geopackage, self.layer_names)
            layers.load([*photos, *parts], folder.name, context)


class Update(Tool):
    """Measure the lines that you drew or reshaped, and bring every file of the result up to date.

    Save your edits first. Drawn lines are moved onto the crack under them, and widths that you
    typed stay. The map, the other formats and any survey in the result's folder are written again.
    """

    def define(self) -> None:
        self.addParameter(QgsProcessingParameterVectorLayer("RESULT", "Cracks", _LINES))
        self.option("FORMAT", "Formats to add", QgsProcessingParameterEnum, **_FORMAT_CHOICE)
        self.addOutput(QgsProcessingOutputVectorLayer("CRACKS", "cracks"))
        self.addOutput(QgsProcessingOutputHtml("PAGE", "map.html"))

    def inputs(self, parameters: Parameters, context: QgsProcessingContext) -> list[Path]:
        layer = self.parameterAsVectorLayer(parameters, "RESULT", context)
        return [layers.result_file(layer, context.project())]

    def outputs(self) -> dict[str, str]:
        [path] = self.arguments
        return {"CRACKS": f"{path}|layername=cracks", "PAGE": str(path.with_name("map.html"))}

    def load(self, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> None:
        for path in self.arguments[0].parent.glob("**/*.gpkg"):
            for layer in layers.showing(path, context.project()):
                layer.reload()
                layer.updateFields()
                layer.triggerRepaint()


class _FromResults(FolderTool):
    """A tool whose inputs are results, chosen by their layer cracks."""

    ending: str

    def result(self, name: str, label: str) -> None:
        self.addParameter(QgsProcessingParameterVectorLayer(name, label, _LINES))

    def units(self, label: str) -> None:
        self.option("UNITS", label, QgsProcessingParameterFeatureSource, types=_POLYGONS)
        self.field("ID_FIELD", "Field that names each unit", "UNITS")

    def report(self) -> None:
        label = "The report's title, client and logo"
        self.option("PROJECT", label, QgsProcessingParameterFile, advanced=True)

    def field(self, name: str, label: str, layer: str) -> None:
        kind = QgsProcessingParameterField
        self.option(name, label, kind, advanced=True, parentLayerParameterName=layer)

    def inputs(self, parameters: Parameters, context: QgsProcessingContext) -> list[Path]:
        names = [each.name() for each in self.parameterDefinitions() if each.type() == "vector"]
        chosen = [self.parameterAsVectorLayer(parameters, name, context) for name in names]
        return [layers.result_file(layer, context.project()) for layer in chosen]

    def usual_folder(self, inputs: list[Path]) -> Path:
        result = inputs[-1].parent
        return result.with_name(f"{result.name.replace('_cracks', '')}_{self.ending}")


class Survey(_FromResults):
    """Turn cracks into quantities, ratings, a work list and a report.

    For asphalt, choose astm-d6433, ltpp or jtg-5210; for dams, usace; for tunnels, fhwa-tunnel;
    for bridges, aashto-mbei; for buildings, bre-251.

    Give centre lines with a width, or your own units, or a grid. With none, the whole result is
    one unit. Lengths take a unit, such as 7m or 24ft.

    Every crack that is not rejected counts, whatever the layer's filter or selection.
    """

    geopackage, main_layer, page = "survey.gpkg", "units", "report.html"
    layer_names = ("units", "distresses")
    beside, ending = "beside the result", "survey"

    def define(self) -> None:
        self.result("RESULT", "Cracks")
        self.option(
            "STANDARD",
            "Standard",
            QgsProcessingParameterEnum,
            options=STANDARDS,
            defaultValue=STANDARDS[0],
            usesStaticStrings=True,
            optional=False,
        )
        self.option("ROAD", "Centre lines", QgsProcessingParameterFeatureSource, types=_LINES)
        self.option("WIDTH", "Width of the carriageway, such as 7m")
        self.option("INTERVAL", "Length of a unit, such as 100m")
        self.units("Or your own units")
        self.option("GRID", "Or square units, such as 5m")
        self.option("IMPERIAL", "Report in feet and inches", QgsProcessingParameterBoolean)

        self.field("WIDTH_FIELD", "Field of each line's width", "ROAD")
        self.field("ROUTE_FIELD", "Field of each line's route", "ROAD")
        self.field("START_FIELD", "Field of each route's start chainage", "ROAD")
        self.option("LANES", "Lanes", QgsProcessingParameterNumber, advanced=True, minValue=1)
        self.option(
            "PICTURED",
            "Cracks with a photo",
            QgsProcessingParameterNumber,
            advanced=True,
            minValue=0,
        )
        for name, label in {
            "START": "Chainage at the start, such as 1+200",
            "ORIGIN": "Station and elevation of a wall's bottom left, such as 120m,85m",
            "RADIUS": "Radius of an unrolled tunnel, such as 3m",
            "CROWN": "Its crown: top, middle or bottom",
            "SEAL": "Widths to seal, such as 5mm..19mm",
            "INSPECTED": "Other distresses that you looked for, such as pothole,patch or all",
        }.items():
            self.option(name, label, advanced=True)
        for name, label, kind in [
            ("REVERSE", "Chainage starts at the other end", QgsProcessingParameterBoolean),
            ("BY_LANE", "A unit for each lane", QgsProcessingParameterBoolean),
            ("PRICES", "Unit prices, as CSV", QgsProcessingParameterFile),
            ("CHECKS", "Widths read in the field, as CSV", QgsProcessingParameterFile),
        ]:
            self.option(name, label, kind, advanced=True)
        self.report()
        self.parameter(
            QgsProcessingParameterFile(
                "OWN_STANDARD", "Your own standard, as TOML", extension="toml", optional=True
            ),
            advanced=True,
        )

    def words_for(
        self, name: str, parameters: Parameters, context: QgsProcessingContext
    ) -> list[str]:
        if name == "STANDARD" and (
            own := self.parameterAsFile(parameters, "OWN_STANDARD", context)
        ):
            return [f"--standard={own}"]
        return super().words_for(name, parameters, context)


class Compare(_FromResults):
    """Find the cracks that are new, longer, wider or gone between two results.

    The two are aligned by their cracks. Every crack that is not rejected counts, whatever the
    layer's filter or selection.
    """

    geopackage, main_layer, page = "changes.gpkg", "changes", "map.html"
    layer_names = ("units", "areas", "stretches", "changes")
    beside, ending = "beside the new result", "changes"

    def define(self) -> None:
        self.result("OLD", "Old cracks")
        self.result("NEW", "New cracks")
        self.units("Units to total by")
        self.report()
        self.option("STANDARD", "Standard to rate both by, such as astm-d6433")
        self.option("OLD_DATE", "Date of the old imagery, such as 2026-05-31", advanced=True)
        self.option("NEW_DATE", "Date of the new imagery", advanced=True)
        self.option("MAX_OFFSET", "How far apart the two may lie, such as 2m", advanced=True)
        self.option("TIE_POINTS", "Tie points", QgsProcessingParameterFile, advanced=True)
        self.option(
            "THOROUGH",
            "Read all the imagery of a long road",
            QgsProcessingParameterBoolean,
            advanced=True,
        )
