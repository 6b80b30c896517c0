"""The former name of `ResultImagery`."""

import json
from pathlib import Path
from typing import Any

from geocrack.results.imagery.sampling import ResultImagery


class Imagery(ResultImagery):
    def __init__(self, folder: Path, sources: Any, plane: Any, crs: Any = None) -> None:
        path = folder / "summary.json"
        summary = json.loads(path.read_bytes()) if path.exists() else {"has_imagery": False}
        super().__init__(folder, summary, plane, crs or plane.crs)
        self.tiles = self.store
