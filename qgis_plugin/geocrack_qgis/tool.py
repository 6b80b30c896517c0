"""What the tools share. Each parameter is the command's option of the same name."""

from __future__ import annotations

from itertools import chain, count
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputHtml,
    QgsProcessingOutputVectorLayer,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterString,
    QgsProcessingUtils,
)

from . import command, layers

Parameters = dict  # a name's value, in any of the forms that Processing takes


def flag(name: str) -> str:
    return f"--{name.lower().replace('_', '-')}"


class Tool(QgsProcessingAlgorithm):
    """A subclass is named as its command is, and its docstring is its help."""

    def __init__(self) -> None:
        super().__init__()
        self._options: list[str] = []

    def define(self) -> None:
        """Add the command's own parameters."""
        raise NotImplementedError

    def inputs(self, parameters: Parameters, context: QgsProcessingContext) -> list[Path]:
        """The command's arguments."""
        raise NotImplementedError

    def outputs(self) -> dict[str, str]:
        """What the tool returns, once the command has succeeded."""
        raise NotImplementedError

    def load(self, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> None:
        """Show what was written in the project."""
        raise NotImplementedError

    def name(self) -> str:
        return type(self).__name__.lower()

    def displayName(self) -> str:
        return type(self).__name__

    def shortDescription(self) -> str:
        return self.shortHelpString().partition("\n")[0]

    def shortHelpString(self) -> str:
        return "\n".join(" ".join(part.split()) for part in (self.__doc__ or "").split("\n\n"))

    def tags(self) -> list[str]:
        return ["crack", "cracks", "pavement", "concrete", "inspection"]

    def createInstance(self) -> Tool:
        return type(self)()

    def parameter(self, parameter: QgsProcessingParameterDefinition, *, advanced: bool) -> None:
        if advanced:
            mark = QgsProcessingParameterDefinition.Flag.FlagAdvanced
            parameter.setFlags(parameter.flags() | mark)
        self.addParameter(parameter)

    def option(
        self,
        name: str,
        label: str,
        kind: type = QgsProcessingParameterString,
        *,
        advanced: bool = False,
        **details: Any,
    ) -> None:
        """The label names the option, since the command's messages and the manual do."""
        is_switch = kind is QgsProcessingParameterBoolean
        details = {"defaultValue": False} if is_switch else {"optional": True, **details}
        self.parameter(kind(name, f"{label} ({flag(name)})", **details), advanced=advanced)
        self._options.append(name)

    def initAlgorithm(self, configuration: dict | None = None) -> None:
        self.define()

    def output_path(
        self, usual: Path, parameters: Parameters, context: QgsProcessingContext
    ) -> Path:
        """The output that was chosen, or else the first of `usual`, usual_2... that is free."""
        if chosen := self.parameterAsFileOutput(parameters, "OUTPUT", context):
            return usual.parent / Path(chosen).expanduser()  # QGIS's working folder could be any
        stem, suffix = (usual.stem, ".tif") if usual.suffix == ".tif" else (usual.name, "")
        numbered = (usual.with_name(f"{stem}_{number}{suffix}") for number in count(2))
        return next(path for path in chain([usual], numbered) if not path.exists())

    def checkParameterValues(
        self, parameters: Parameters, context: QgsProcessingContext
    ) -> tuple[bool, str]:
        is_sound, problem = super().checkParameterValues(parameters, context)
        if is_sound:
            try:
                self._plan(parameters, context)
            except QgsProcessingException as error:
                return False, str(error)
        return is_sound, problem

    def _plan(self, parameters: Parameters, context: QgsProcessingContext) -> list[str]:
        """The start of the command line. Raises `QgsProcessingException` if it cannot be run."""
        program = command.find()
        self.arguments = self.inputs(parameters, context)
        return [program, self.name(), *map(str, self.arguments)]

    def prepareAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        """This runs on the main thread, which alone may touch the project's layers."""
        self._words = self._plan(parameters, context)
        for name in self._options:
            self._words += self.words_for(name, parameters, context)
        return True

    def words_for(
        self, name: str, parameters: Parameters, context: QgsProcessingContext
    ) -> list[str]:
        definition = self.parameterDefinition(name)
        kind = definition.type()
        if kind == "boolean":
            return [flag(name)] if self.parameterAsBoolean(parameters, name, context) else []
        values: list[Any]
        if kind == "source":
            source = self.parameterAsSource(parameters, name, context)
            values = [] if source is None else [layers.saved(source, context)]
        elif kind == "vector":  # a result, chosen by its layer cracks
            layer = self.parameterAsVectorLayer(parameters, name, context)
            values = [layers.result_file(layer, context.project())] if parameters.get(name) else []
        elif kind == "enum" and definition.allowMultiple():
            places = self.parameterAsEnums(parameters, name, context)
            values = [definition.options()[place] for place in places]
        else:
            values = [self.parameterAsString(parameters, name, context).strip()]
        # Joined by "=", a value may begin with a dash.
        return [f"{flag(name)}={value}" for value in values if value]

    def processAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, str]:
        self.printed = command.run(self._words, feedback)
        return {} if feedback.isCanceled() else self.outputs()

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, str]:
        if context.project() and not feedback.isCanceled():
            self.load(context, feedback)
        return {}


class FolderTool(Tool):
    """A tool that writes a folder with a GeoPackage and a page."""

    geopackage: str
    layer_names: tuple[str, ...]
    """Bottom first."""
    main_layer: str
    page: str
    beside: str
    """Where the output goes by default, in words."""

    def usual_folder(self, inputs: list[Path]) -> Path:
        raise NotImplementedError

    def initAlgorithm(self, configuration: dict | None = None) -> None:
        self.define()
        label = "Replace what geocrack wrote in the output folder"
        self.option("OVERWRITE", label, QgsProcessingParameterBoolean, advanced=True)
        # Not a temporary folder by default: a review would go with it when QGIS closes.
        label = f"Output folder (if skipped, a new one {self.beside})"
        self.addParameter(
            QgsProcessingParameterFolderDestination(
                "OUTPUT", label, optional=True, createByDefault=False
            )
        )
        self.addOutput(QgsProcessingOutputVectorLayer(self.main_layer.upper(), self.main_layer))
        self.addOutput(QgsProcessingOutputHtml("PAGE", self.page))

    def _plan(self, parameters: Parameters, context: QgsProcessingContext) -> list[str]:
        words = super()._plan(parameters, context)
        self.folder = self.output_path(self.usual_folder(self.arguments), parameters, context)
        if layers.showing(self.folder / self.geopackage, context.project()):
            raise QgsProcessingException(
                f"{self.folder / self.geopackage} is in this project, so it cannot be replaced. "
                "Skip the output folder to get a new one, or remove those layers first."
            )
        return [*words, f"--output={self.folder}"]

    def outputs(self) -> dict[str, str]:
        outputs = {"OUTPUT": str(self.folder), "PAGE": str(self.folder / "index.html")}
        if (path := self.folder / self.geopackage).exists():
            outputs[self.main_layer.upper()] = f"{path}|layername={self.main_layer}"
            outputs["PAGE"] = str(self.folder / self.page)
        return outputs

    def load(self, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> None:
        parts = layers.parts_of(self.folder / self.geopackage, self.layer_names)
        layers.load(parts, self.folder.name, context)

    def prepareAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        is_ready = super().prepareAlgorithm(parameters, context, feedback)
        if Path(QgsProcessingUtils.tempFolder()) in self.folder.parents:
            feedback.pushWarning("QGIS deletes this folder when it closes, with any review in it.")
        return is_ready
