"""From QGIS's layers to the files that the command reads, and from its files back to layers."""

from __future__ import annotations

import re
from pathlib import Path
from typing import ClassVar

import qgis.utils
from qgis.core import (
    Qgis,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSource,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsProcessingUtils,
    QgsProject,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsVectorFileWriter,
    QgsVectorLayer,
    QgsWkbTypes,
)

PLACED_PHOTO = "photo.vrt"


def file_of(layer: QgsMapLayer) -> Path | None:
    """Without the layer's name and filter. None for a layer in memory or on a server."""
    parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
    path = Path(parts.get("path") or "")
    return path.absolute() if layer.providerType() in ("gdal", "ogr") and path.is_file() else None


def showing(path: Path, project: QgsProject | None) -> list[QgsMapLayer]:
    """The project's layers that come from this file."""
    layers = project.mapLayers().values() if project else []
    return [layer for layer in layers if (file := file_of(layer)) and _is_same(file, path)]


def _is_same(file: Path, other: Path) -> bool:
    return other.exists() and file.samefile(other)


def picture_file(layer: QgsRasterLayer) -> Path:
    path, stored = file_of(layer), layer.dataProvider().crs()
    if path is None:
        raise QgsProcessingException(
            f"{layer.name()} is not a file on this computer. Save it with Export > Save As."
        )
    if path.name == PLACED_PHOTO and path.with_name("cracks.gpkg").exists():
        raise QgsProcessingException(
            f"{layer.name()} only shows where a photo lies, and would pass for an exact map. "
            "Choose the photo's own file."
        )
    if stored.isValid() and layer.crs().isValid() and layer.crs() != stored:
        raise QgsProcessingException(
            f"{layer.name()} has one CRS in the project and another in its file, so its metres "
            "are in doubt. Correct the file with Raster > Projections > Assign Projection, or "
            "add the layer again."
        )
    return path


def result_file(layer: QgsVectorLayer, project: QgsProject | None) -> Path:
    """The GeoPackage that a layer of a result comes from, once all its edits are in it."""
    path = file_of(layer)
    if path is None or path.suffix != ".gpkg" or not path.with_name("summary.json").exists():
        raise QgsProcessingException(
            f"{layer.name()} is not a result. Choose the layer cracks of a cracks.gpkg, in the "
            "folder that Segment wrote."
        )
    for other in [layer, *showing(path, project)]:
        if other.isModified():
            raise QgsProcessingException(
                f"{other.name()} has edits that are not saved. Use Layer > Save Layer Edits first."
            )
    return path


def saved(source: QgsProcessingFeatureSource, context: QgsProcessingContext) -> str:
    """A file of the features as QGIS has them: filtered, selected, edited, in the layer's CRS."""
    name = re.sub(r"\W+", "_", source.sourceName())[:50]  # messages and reports name the file
    path = QgsProcessingUtils.generateTempFilename(f"{name or 'layer'}.gpkg")
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName, options.layerName, options.fileEncoding = "GPKG", "features", "UTF-8"
    # So that fields named fid or geom stay fields.
    options.layerOptions = ["FID=geocrack_row", "GEOMETRY_NAME=geocrack_shape"]
    shape, transforms = (source.fields(), source.wkbType()), context.transformContext()
    writer = QgsVectorFileWriter.create(path, *shape, source.sourceCrs(), transforms, options)
    if writer.errorMessage() or not all(map(writer.addFeature, source.getFeatures())):
        raise QgsProcessingException(
            f"{source.sourceName()} could not be copied to {path}: {writer.errorMessage()}"
        )
    del writer  # closes the file
    return path


def parts_of(path: Path, names: tuple[str, ...]) -> list[tuple[str, str]]:
    """The name and source of those layers that a GeoPackage has, bottom first.

    QGIS takes a table with both polygons and lines for two layers.
    """
    provider = QgsProviderRegistry.instance().providerMetadata("ogr")
    parts = provider.querySublayers(str(path), Qgis.SublayerQueryFlag.ResolveGeometryType)
    parts.sort(key=lambda part: "Line" in QgsWkbTypes.displayString(part.wkbType()))
    return [(name, part.uri()) for name in names for part in parts if part.name() == name]


class _GoThere(QgsProcessingLayerPostProcessorInterface):
    """A placed photo lies far from where QGIS drew the original, which has no CRS."""

    alive: ClassVar[list] = []  # Processing keeps only the C++ half of each

    def postProcessLayer(
        self, layer: QgsMapLayer, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> None:
        project = context.project()
        # A new project is in degrees, which would skew the photo.
        systems = [other.crs() for other in project.mapLayers().values() if other.crs().isValid()]
        is_new = project.crs().isGeographic() and all(crs == layer.crs() for crs in systems)
        if is_new or not project.crs().isValid():
            project.setCrs(layer.crs())
        if qgis.utils.iface:
            canvas = qgis.utils.iface.mapCanvas()
            canvas.setExtent(canvas.mapSettings().layerExtentToOutputExtent(layer, layer.extent()))
            canvas.refresh()


def load(parts: list[tuple[str, str]], title: str, context: QgsProcessingContext) -> None:
    """Have Processing add layers to the project with their stored styles, the last on top."""
    for name, source in parts:
        rank = len(context.layersToLoadOnCompletion())
        details = QgsProcessingContext.LayerDetails(f"{name} ({title})", context.project())
        details.forceName = True
        details.groupName, details.layerSortKey = title, rank  # these two count from QGIS 3.32
        # Before that, layers are stacked by their ids, which begin with their first names.
        kind = QgsRasterLayer if source.endswith((PLACED_PHOTO, ".tif")) else QgsVectorLayer
        layer = kind(source, f"geocrack{rank:04}")
        if kind is QgsRasterLayer:
            _GoThere.alive.append(_GoThere())
            details.setPostProcessor(_GoThere.alive[-1])
        context.temporaryLayerStore().addMapLayer(layer)
        context.addLayerToLoadOnCompletion(layer.id(), details)
