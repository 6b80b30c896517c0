"""Run by QGIS's own Python: install the plugin from its zip, use it, and report what happened."""

import json
import os
import shutil
import sys
from pathlib import Path

import qgis.utils
from qgis import core, gui
from qgis.PyQt.QtCore import QEventLoop, QTimer

archive, command, site = map(Path, sys.argv[1:])
application = core.QgsApplication([], True)
application.initQgis()
gui.QgsGui.editorWidgetRegistry().initEditors()
project = core.QgsProject.instance()
installed = Path.home() / "plugins"
qgis.utils.plugin_paths = [str(installed)]
sys.path += [str(installed), str(Path(application.pkgDataPath(), "python", "plugins"))]

import processing  # noqa: E402
from processing.core.Processing import Processing  # noqa: E402
from processing.core.ProcessingConfig import ProcessingConfig  # noqa: E402
from processing.gui.Postprocessing import handleAlgorithmResults  # noqa: E402


class Log(core.QgsProcessingFeedback):
    def __init__(self):
        super().__init__()
        self.said = {"command": [], "warnings": [], "errors": [], "progress": []}
        self.progressChanged.connect(self.said["progress"].append)

    def pushCommandInfo(self, text):
        self.said["command"].append(text)

    def pushWarning(self, text):
        self.said["warnings"].append(text)

    def reportError(self, text, fatalError=False):
        self.said["errors"].append(text)


def run(name, cancel=False, **parameters):
    """As the dialog does: check, run in the background, and load the layers."""
    algorithm = application.processingRegistry().createAlgorithmById(f"geocrack:{name}")
    log, before = Log(), set(project.mapLayers())
    context = processing.createContext(log)
    is_sound, refusal = algorithm.checkParameterValues(parameters, context)
    if not is_sound:
        return {"refusal": refusal}
    outcome, loop, timer = {}, QEventLoop(), QTimer()
    task = core.QgsProcessingAlgRunnerTask(algorithm, parameters, context, log)
    task.executed.connect(lambda ok, outputs: (outcome.update(outputs, ok=ok), loop.quit()))
    timer.timeout.connect(lambda: cancel and log.progress() > 0 and log.cancel())
    timer.start(100)
    application.taskManager().addTask(task)
    loop.exec()
    timer.stop()
    said = {key: list(values) for key, values in log.said.items()}
    if outcome["ok"]:
        handleAlgorithmResults(algorithm, context, log, parameters=parameters)
    added = [layer for layer in project.layerTreeRoot().layerOrder() if layer.id() not in before]
    legends = [[layer.name(), legend(layer)] for layer in added]
    return {**outcome, **said, "layers": legends}


def legend(layer):
    is_vector = isinstance(layer, core.QgsVectorLayer)
    items = layer.renderer().legendSymbolItems() if is_vector else []
    return [item.label() for item in items if item.label()]


def in_memory(kind, rows):
    layer = core.QgsVectorLayer(
        f"{kind}?crs=EPSG:32632&field=fid:int&field=name:string", "a/b 路", "memory"
    )
    for name, shape in rows.items():
        feature = core.QgsFeature(layer.fields())
        feature.setAttributes([7, name])
        feature.setGeometry(core.QgsGeometry.fromWkt(shape))
        layer.dataProvider().addFeature(feature)
    return project.addMapLayer(layer)


def box(left, right):
    return core.QgsRectangle(500_000 + left, 5_299_990, 500_000 + right, 5_300_000).asWktPolygon()


def review(cracks):
    """Reject the widest crack, and draw one of 0.5 m. Nothing is saved yet."""
    cracks.startEditing()
    widest = max(cracks.getFeatures(), key=lambda crack: crack["width_mean_mm"])
    cracks.changeAttributeValue(widest.id(), cracks.fields().indexOf("review"), "rejected")
    line = core.QgsGeometry.fromWkt("LineString (500000.2 5299999.9, 500000.2 5299999.4)")
    context = cracks.createExpressionContext()
    cracks.addFeature(core.QgsVectorLayerUtils.createFeature(cracks, line, {}, context))


def use():
    slab = project.addMapLayer(core.QgsRasterLayer(str(site / "-slab 路.tif"), "slab"))
    yield "missing", run("segment", INPUT=slab)
    ProcessingConfig.setSettingValue("GEOCRACK_COMMAND", str(site))
    yield "misplaced", run("segment", INPUT=slab)
    ProcessingConfig.setSettingValue("GEOCRACK_COMMAND", str(command.parents[1]))

    areas = in_memory("Polygon", {"left": box(0, 1), "right": box(1, 2)})
    areas.selectByExpression("name = 'left'")
    selected = core.QgsProcessingFeatureSourceDefinition(areas.id(), True)
    yield "segment", run("segment", INPUT=slab, AOI=selected, FORMAT=[2, 3])
    [cracks] = project.mapLayersByName("cracks (-slab 路_cracks)")
    taken = str(site / "-slab 路_cracks")
    yield "loaded", run("segment", INPUT=slab, OUTPUT=taken, OVERWRITE=True)
    slab.setCrs(core.QgsCoordinateReferenceSystem("EPSG:2263"))
    yield "other CRS", run("segment", INPUT=slab)

    shutil.copytree(taken, site / "old")
    review(cracks)
    yield "unsaved", run("survey", RESULT=cracks.source())
    assert cracks.commitChanges(False)  # as Save Layer Edits does, which leaves the file open
    areas.setSubsetString("name = 'left'")
    yield "survey", run("survey", RESULT=cracks, UNITS=areas, STANDARD="usace", ORIGIN="-5m,10m")
    yield "update", run("update", RESULT=cracks)
    drawn = list(cracks.getFeatures())[-1]
    yield "drawn length", drawn["length_m"]
    cracks.changeAttributeValue(drawn.id(), cracks.fields().indexOf("note"), "seen")
    yield "saved after update", cracks.commitChanges(False)
    yield "no photos", run("mosaic")
    yield "bad length", run("survey", RESULT=cracks, GRID="5")
    yield "no result", run("survey", RESULT=in_memory("LineString", {}))
    old = f"{site}/old/cracks.gpkg|layername=cracks|subset=crack_id = 1"
    yield "compare", run("compare", OLD=old, NEW=cracks, OUTPUT="TEMPORARY_OUTPUT")

    yield "photos", run("segment", INPUT=str(site / "drone.jpg"), MORE=[str(site / "wall.jpg")])
    yield "placed photo", run("segment", INPUT=project.mapLayersByName("photo (drone)")[0])
    yield "project CRS", project.crs().authid()
    yield "cancel", run("segment", cancel=True, INPUT=str(site / "long.vrt"))


Processing.initialize()
assert core.QgsZipUtils.unzip(str(archive), str(installed.mkdir() or installed))[0]
qgis.utils.updateAvailablePlugins()
assert qgis.utils.loadPlugin("geocrack_qgis") and qgis.utils.startProcessingPlugin("geocrack_qgis")
# As on Windows and macOS. Each would break geocrack's own Python, PROJ or GDAL.
core.QgsCoordinateReferenceSystem("EPSG:32632")
os.environ.update(PYTHONHOME=str(site), PYTHONPATH=str(site / "shadow"), GDAL_SKIP="GTiff")

report = dict(use())
tools = application.processingRegistry().providerById("geocrack").algorithms()
report["labels"] = {t.name(): [p.description() for p in t.parameterDefinitions()] for t in tools}
report["standards"] = (
    next(t for t in tools if t.name() == "survey").parameterDefinition("STANDARD").options()
)
report["formats"] = (
    next(t for t in tools if t.name() == "segment").parameterDefinition("FORMAT").options()
)
report["unloaded"] = qgis.utils.unloadPlugin("geocrack_qgis")
report["provider left"] = bool(application.processingRegistry().providerById("geocrack"))
(site / "report.json").write_text(json.dumps(report))
os._exit(0)  # QGIS may crash while Python takes its objects apart
