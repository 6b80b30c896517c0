"""The kinds of output folder that geocrack's commands write."""

from enum import Enum

IMAGERY_FOLDER = "imagery"
"""The subfolder of a result that stores its imagery."""


class OutputKind(Enum):
    """What an output folder holds. A command replaces only an output of its own kind.

    Each value is the word that the folder's manifest records.
    """

    RESULT = "result"
    BATCH = "batch"
    SURVEY = "survey"
    CHANGES = "changes"
    EVALUATION = "evaluation"
    TRAINING_REPORT = "training report"
    IMAGERY = "imagery"
    """A store of imagery that was added to a result after the result was written."""

    @property
    def description(self) -> str:
        """What messages call it, such as "a batch of results"."""
        return _DESCRIPTIONS[self]

    @property
    def usual_files(self) -> tuple[str, ...]:
        """Files that it is known to hold before it is written, the most characteristic first."""
        return _USUAL_FILES[self]


_DESCRIPTIONS = {
    OutputKind.RESULT: "a result",
    OutputKind.BATCH: "a batch of results",
    OutputKind.SURVEY: "a survey",
    OutputKind.CHANGES: "a comparison",
    OutputKind.EVALUATION: "an evaluation",
    OutputKind.TRAINING_REPORT: "a training report",
    OutputKind.IMAGERY: "a result's imagery",
}
_USUAL_FILES = {
    OutputKind.RESULT: ("cracks.gpkg", "map.html", "summary.json", f"{IMAGERY_FOLDER}/index.json"),
    OutputKind.BATCH: ("index.html", "index.csv", "summary.json"),
    OutputKind.SURVEY: ("survey.gpkg", "report.html", "survey.xlsx", "survey.csv", "survey.json"),
    OutputKind.CHANGES: ("changes.gpkg", "map.html", "summary.json"),
    OutputKind.EVALUATION: ("pictures.csv", "worst.jpg", "summary.json"),
    OutputKind.TRAINING_REPORT: ("curves.png", "samples.jpg", "summary.json"),
    OutputKind.IMAGERY: ("index.json",),
}
