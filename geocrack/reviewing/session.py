"""One sitting of a review: all that the page can ask for, with no web in it."""

from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from geocrack.core.errors import GeocrackError
from geocrack.results.edits import read_summary
from geocrack.results.findings import ResultLayers, empty_layer
from geocrack.results.imagery.opening import open_imagery
from geocrack.results.imagery.store import frame_from_summary
from geocrack.results.line_measurer import LineMeasurer
from geocrack.results.read_layers import read_layer, with_standard_fields
from geocrack.results.spot_check import estimate_errors
from geocrack.results.webmap.plane import plane_of
from geocrack.reviewing import page
from geocrack.reviewing.actions import NextSquare, Request, Undo, Workbench
from geocrack.reviewing.file import Change, ChangedElsewhereError, ReviewFile
from geocrack.reviewing.ground import Ground
from geocrack.reviewing.imagery import ReviewImagery
from geocrack.reviewing.order import Stakes, review_order


class Session(ExitStack):
    """The review of the result in `folder`, by one `reviewer`. Close it after use."""

    def __init__(self, folder: Path, reviewer: str) -> None:
        super().__init__()
        path = folder / "cracks.gpkg"
        self._reviewer = reviewer
        self._summary = summary = read_summary(path)
        coverage = with_standard_fields(pd.concat(read_layer(path, "coverage")), "coverage", path)
        crs = coverage.crs
        store = open_imagery(folder, summary, crs)
        layers = ResultLayers(
            cracks=empty_layer("cracks", crs),
            stations=pd.DataFrame(),
            coverage=coverage,
            summary=summary,
        )
        self._measurer = self.enter_context(LineMeasurer(folder, summary, crs))
        frames = [source.frame for source in store.sources.values()]
        if not frames and not layers.is_scaled:
            frames = [frame_from_summary(summary, 0, crs)]
        pixel_m = (layers.finest_pixel_mm if layers.is_scaled else 1) / 1000
        self.file = ReviewFile(
            path, Ground(plane=plane_of(layers, frames), crs=crs, pixel_m=pixel_m)
        )
        self.imagery = self.enter_context(ReviewImagery(folder, summary, store))

    def page(self) -> str:
        """Return the page, for the file as it is now."""
        state = self.state() | {"spotCheck": self._spot_check(), "reviewer": self._reviewer}
        return page.render(self.file, self.imagery, self._summary, **state)

    def state(self) -> dict[str, Any]:
        """Return what tells a page whether it is up to date."""
        self.file.refresh()
        return {"revision": self.file.revision, "canUndo": self.file.can_undo}

    def order(self, stakes: Stakes) -> dict[str, Any]:
        """Return the items of the review, in order."""
        items = page.items_data(review_order(self.file, stakes), self.file.ground)
        return items | {"severities": stakes.severities}

    def act(self, request: Request) -> dict[str, Any]:
        """Save an action, and return the changes for the page to show."""
        file = self.file
        action = request.action
        if request.revision != self.state()["revision"]:
            raise ChangedElsewhereError
        if isinstance(action, NextSquare) and not self.imagery.is_sharp:
            cause = "it needs the imagery at full size, which this result does not hold"
            raise GeocrackError("The spot check", cause, "Put the input beside the result's folder")
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        bench = Workbench(
            file=file,
            measurer=self._measurer,
            is_scaled=self._summary["pixel_mm"] is not None,
            stamp={"reviewer": self._reviewer, "reviewed": now},
        )
        if isinstance(action, Undo):
            saved = file.undo()
        else:
            saved = file.save(action.changes(bench), _viewed(request, bench))
        answer = {
            "revision": file.revision,
            "canUndo": file.can_undo,
            "changes": [page.change_data(each, file) for each in saved if each.layer != "stations"],
        }
        if any(change.layer == "spot_checks" for change in saved):
            answer["spotCheck"] = self._spot_check()
        return answer

    def _spot_check(self) -> dict[str, Any] | None:
        if not len(self.file.tables["spot_checks"]):
            return None
        check = estimate_errors(*map(self.file.placed, ("spot_checks", "cracks", "areas")))
        return check.summary() if check else None


def _viewed(request: Request, bench: Workbench) -> list[Change]:
    if not request.viewed:
        return []
    ground = bench.file.ground
    boxes = ground.to_layer(shapely.box(*np.transpose(request.viewed) * ground.pixel_m))
    return [Change("insert", "viewed", pd.DataFrame({"geometry": boxes, **bench.stamp}))]
