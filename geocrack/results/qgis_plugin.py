"""Packing the QGIS plugin, whose files are installed with geocrack but run only in QGIS."""

import zipfile
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path

from geocrack.core.paths import UserPath, user_path
from geocrack.results.disk import atomic_file

_FOLDER = "geocrack_qgis"


def write_plugin(output: UserPath) -> Path:
    """Write the plugin's ZIP, with geocrack's own version and licence, and return its path."""
    target = user_path(output)
    target = target / f"{_FOLDER}.zip" if target.suffix.lower() != ".zip" else target
    installed = distribution("geocrack")
    package = find_spec("geocrack.qgis_plugin")  # which cannot be imported outside QGIS
    assert package and package.origin
    with atomic_file(target) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"{_FOLDER}/LICENSE", installed.read_text("licenses/LICENSE") or "")
        for path in sorted(Path(package.origin).parent.glob("*.*")):
            text = path.read_text(encoding="utf-8")
            if path.name == "metadata.txt":
                text += f"version={installed.version}\n"
            archive.writestr(f"{_FOLDER}/{path.name}", text)
    return target
