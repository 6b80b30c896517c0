"""Run by QGIS's own Python: open results as a user would, and report what QGIS makes of them."""

import json
import os
import sys
from pathlib import Path

from qgis import core, gui
from qgis.PyQt.QtCore import QSize
from qgis.PyQt.QtWidgets import QLineEdit


def labels(layer):
    """The legend entries that each feature is drawn with."""
    renderer = layer.renderer().clone()
    context = core.QgsRenderContext()
    context.expressionContext().appendScope(core.QgsExpressionContextUtils.layerScope(layer))
    names = {item.ruleKey(): item.label() for item in renderer.legendSymbolItems()}
    renderer.startRender(context, layer.fields())
    found = []
    for feature in layer.getFeatures():
        context.expressionContext().setFeature(feature)
        keys = renderer.legendKeysForFeature(feature, context)
        found.append(sorted(names[key] for key in keys if key in names))
    renderer.stopRender(context)
    return found


def render(layers, path):
    settings = core.QgsMapSettings()
    settings.setLayers(layers)
    settings.setDestinationCrs(layers[0].crs())
    settings.setOutputSize(QSize(880, 660))
    extent = layers[-1].extent()
    extent.scale(1.1)
    settings.setExtent(extent)
    job = core.QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    job.renderedImage().save(str(path))


def draw_a_crack(layer):
    """With the values that the form would save."""
    layer.startEditing()
    line = core.QgsGeometry.fromWkt("LineString (500000.1 6649999.9, 500000.5 6649999.5)")
    feature = core.QgsVectorLayerUtils.createFeature(
        layer, line, {}, layer.createExpressionContext()
    )
    form = gui.QgsAttributeForm(layer, feature)
    form.setMode(gui.QgsAttributeEditorContext.AddFeatureMode)
    return form.save() and layer.commitChanges()


def use_the_form(layer):
    """Open a crack's form, set only its review, and save. Return what the form showed."""
    layer.startEditing()
    form = gui.QgsAttributeForm(layer, layer.getFeature(1))
    form.changeAttribute("review", "accepted")
    shown = [box.text() for box in form.findChildren(QLineEdit)]
    form.resize(460, 420)
    form.grab().save(str(Path.home() / "form.png"))
    assert form.save() and layer.commitChanges()
    return shown


def reject_by_action(layer):
    [action] = [each for each in layer.actions().actions("Canvas") if each.name() == "Reject"]
    core.QgsProject.instance().addMapLayer(layer)
    context = layer.createExpressionContext()
    context.setFeature(layer.getFeature(2))
    exec(core.QgsExpression.replaceExpressionText(action.command(), context))


def inspect_changes(path):
    names = ("changes", "stretches", "matches")
    layers = [core.QgsVectorLayer(f"{path}|layername={name}", name) for name in names]
    return {
        "labels": [labels(layer) for layer in layers[:2]],
        "alias": layers[2].fields().field("length_m").alias(),
    }


def inspect(folder):
    messages.clear()
    if folder.name == "changes":
        return inspect_changes(folder / "changes.gpkg")
    names = ("stations", "cracks", "areas", "coverage")
    layers = [core.QgsVectorLayer(f"{folder}/cracks.gpkg|layername={name}", name) for name in names]
    cracks = layers[1]
    shown = []
    if folder.name == "drawn":
        shown = use_the_form(cracks)
        reject_by_action(cracks)
        saved = draw_a_crack(cracks)
    else:
        saved = cracks.startEditing() and cracks.rollBack()
    render(layers, folder.with_suffix(".png"))
    review = cracks.editorWidgetSetup(cracks.fields().indexOf("review"))
    return {
        "valid": all(layer.isValid() for layer in layers),
        "crs": cracks.crs().authid(),
        "saved": saved,
        "messages": list(messages),
        "labels": labels(cracks),
        "area labels": labels(layers[2]),
        "shown": shown,
        "alias": cracks.fields().field("width_mean_mm").alias(),
        "review": [review.type(), review.config()],
    }


application = core.QgsApplication([], True)
application.initQgis()
gui.QgsGui.editorWidgetRegistry().initEditors()
messages = []
application.messageLog().messageReceived.connect(lambda text, *_: messages.append(text))
report = {Path(folder).name: inspect(Path(folder)) for folder in sys.argv[1:]}
print(json.dumps(report))
sys.stdout.flush()
os._exit(0)  # QGIS may crash while Python takes its objects apart
