"""Finding and running the geocrack command, which lives in a Python of its own."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import QgsProcessingException, QgsProcessingFeedback

SETTING = "GEOCRACK_COMMAND"

_SET_IT = (
    "give the full path of bin/geocrack (Scripts\\geocrack.exe on Windows) under "
    "Settings > Options > Processing > Providers > geocrack"
)
# QGIS started from a desktop has no shell's PATH. pipx, uv and Homebrew install to these.
_USUAL_PLACES = ("~/.local/bin", "/opt/homebrew/bin", "/usr/local/bin")
# QGIS points these at its own Python, PROJ and GDAL, which are not geocrack's.
_QGIS_VARIABLES = ("PYTHON", "__PYVENV", "PROJ_", "GDAL_", "OGR_", "GEOTIFF_")
_PATIENCE_S = 60


def find() -> str:
    """The setting may name the command, its folder or its virtual environment."""
    chosen = (ProcessingConfig.getSetting(SETTING) or "").strip()
    if chosen:
        path = Path(chosen).expanduser()
        inside = (path / folder / "geocrack" for folder in ("", "bin", "Scripts"))
        candidates = [path, *inside]
        problem = f"There is no geocrack command at {chosen}. Please {_SET_IT}."
    else:
        folders = [*os.get_exec_path(), *_USUAL_PLACES]
        candidates = [Path(folder, "geocrack").expanduser() for folder in folders]
        problem = (
            "The geocrack command was not found. Install it outside QGIS, with Python 3.11 or "
            "later: in geocrack's source folder, run `pipx install .`. If it is in a virtual "
            f"environment instead, {_SET_IT}."
        )
    for candidate in candidates:
        program = candidate.with_suffix(".exe") if os.name == "nt" else candidate
        if program.is_absolute() and shutil.which(str(program)):
            return str(program)
    raise QgsProcessingException(problem)


def run(words: list[str], feedback: QgsProcessingFeedback) -> str:
    """Pass on what the command says, until it ends or the user cancels, and return that."""
    feedback.pushCommandInfo(shlex.join(words))
    said = []
    with _started(words) as process:
        assert process.stdout
        for line in process.stdout:
            if feedback.isCanceled():
                _stop(process)
                return ""
            if not line.startswith('{"geocrack"'):
                said.append(line.rstrip())
                feedback.pushInfo(said[-1])
                continue
            event = json.loads(line)
            if event["geocrack"] == "progress":
                feedback.setProgress(100 * event["share"])
            elif event["geocrack"] == "notice":
                feedback.pushWarning(event["text"])
    if process.returncode:
        errors = [line.partition(" ")[2] for line in said if line.startswith("Error: ")]
        crash = [f"geocrack stopped with status {process.returncode}.", *said[-1:]]
        raise QgsProcessingException("\n".join(errors or crash))
    return "\n".join(said)


def _started(words: list[str]) -> subprocess.Popen:
    kept = {name: text for name, text in os.environ.items() if not name.startswith(_QGIS_VARIABLES)}
    try:
        return subprocess.Popen(
            words,
            env={**kept, "GEOCRACK_PROGRESS": "json", "PYTHONUTF8": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        problem = f"{words[0]} cannot be run ({error.strerror}). Install it again, or {_SET_IT}."
        raise QgsProcessingException(problem) from error


def _stop(process: subprocess.Popen) -> None:
    """With no one to read it, the command tidies up and ends. Windows has no signal for that."""
    assert process.stdout
    process.stdout.close()
    try:
        process.wait(_PATIENCE_S)
    except subprocess.TimeoutExpired:
        process.kill()
