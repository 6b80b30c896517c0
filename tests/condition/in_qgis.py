"""Run by QGIS's own Python: add every layer of a survey, as dropping the file in does."""

import json
import sys

from qgis import core
from qgis.PyQt.QtCore import QSize

application = core.QgsApplication([], True)
application.initQgis()
path, picture = sys.argv[1:]
provider = core.QgsProviderRegistry.instance().providerMetadata("ogr")
options = core.QgsProviderSublayerDetails.LayerOptions(core.QgsCoordinateTransformContext())
found = provider.querySublayers(path, core.Qgis.SublayerQueryFlag.ResolveGeometryType)
layers = [part.toLayer(options) for part in found if part.name() != "layer_styles"]
layers.sort(key=lambda layer: (layer.name(), layer.geometryType()))

settings = core.QgsMapSettings()
settings.setLayers(layers)
settings.setDestinationCrs(layers[-1].crs())
settings.setOutputSize(QSize(1000, 400))
settings.setExtent(layers[-1].extent().buffered(1))
job = core.QgsMapRendererSequentialJob(settings)
job.start()
job.waitForFinished()
job.renderedImage().save(picture)
report = [
    {
        "name": layer.name(),
        "legend": [item.label() for item in layer.renderer().legendSymbolItems()],
        "aliases": layer.attributeAliases(),
    }
    for layer in layers
]
print(json.dumps(report))
