"""From a result to a reviewed one, in the browser."""

import getpass
import threading
import webbrowser
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from geocrack.core.callbacks import OnNotice, OnProgress
from geocrack.core.errors import GeocrackError
from geocrack.core.paths import UserPath, user_path
from geocrack.runner.pool import process_pool

if TYPE_CHECKING:
    from geocrack.results.result import Result
    from geocrack.reviewing.order import Stakes


def review(
    result: "UserPath | Result",
    *,
    port: int = 0,
    browser: bool = True,
    reviewer: str | None = None,
    on_ready: Callable[[str], None] | None = None,
    on_progress: OnProgress | None = None,
    on_notice: OnNotice | None = None,
) -> "Result":
    """Serve a page on which a result is checked and corrected, and then `update` all its files.

    It returns when the reviewer presses Finish, or Ctrl+C. Each action is saved at once, under the
    name `reviewer`, by default that of the account. `on_ready` is given the page's address, which
    is also opened unless `browser` is false. With `port` 0, a free one is chosen.
    """
    from geocrack.api.update import update
    from geocrack.core.fields import FORMAT_VERSION
    from geocrack.results.edits import read_summary
    from geocrack.results.result import Result
    from geocrack.reviewing.server import ReviewServer, listen
    from geocrack.reviewing.session import Session

    folder = _folder_of(result)
    is_old = read_summary(folder / "cracks.gpkg")["format_version"] < FORMAT_VERSION
    with listen(port) as listener, process_pool(1) as pool:
        if is_old:
            update(folder, on_notice=on_notice)
        stakes = pool.submit(_stakes, folder)
        with Session(folder, reviewer or getpass.getuser()) as session:
            server = ReviewServer(session, stakes, listener)
            if on_ready:
                on_ready(server.url)
            if browser:  # some browsers return only when they are closed
                threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
            server.run()
    updated = update(folder, on_progress=on_progress, on_notice=on_notice)
    assert isinstance(updated, Result)
    return updated


def _folder_of(result: "UserPath | Result") -> Path:
    path = user_path(result) if isinstance(result, str | PathLike) else result.folder
    if path.is_file() and path.name.lower() != "cracks.gpkg":
        raise GeocrackError(path, "it is not a result", "Give the result's folder")
    return (path.parent if path.is_file() else path).resolve()


def _stakes(folder: Path) -> "Stakes":
    """It runs in a process of its own, so that the page need not wait for a long road's rating."""
    from geocrack.api.review_stakes import stakes_of

    return stakes_of(folder)
