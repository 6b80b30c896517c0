"""A review that is served on a thread, and a browser tab that works it."""

import threading
from concurrent.futures import Future
from contextlib import contextmanager

from geocrack.reviewing.order import Stakes
from geocrack.reviewing.server import ReviewServer, listen
from geocrack.reviewing.session import Session

SETTLED = """() => document.body.getAttribute("aria-busy") !== "true"
    && Object.values(leafletMap._layers).every((layer) => !layer.isLoading?.())"""
ON_SCREEN = """([x, y]) => {
    const { origin, unit } = JSON.parse(document.getElementById("data").textContent).plane;
    const place = leafletMap.unproject([origin[0] + x * unit, origin[1] + y * unit], 0);
    const point = leafletMap.latLngToContainerPoint(place);
    return [point.x + leafletMap.getContainer().getBoundingClientRect().left, point.y];
}"""


@contextmanager
def served(folder, stakes=None):
    """Yield the address of a review of `folder`, and its session."""
    future = Future()
    future.set_result(stakes or Stakes())
    with listen(0) as listener, Session(folder, "Ana Ñ") as session:
        server = ReviewServer(session, future, listener)
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            yield server.url, session
        finally:
            server.stop()
            thread.join()


def visit(page, url):
    page.goto(url)
    page.wait_for_selector("body.ordered")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    page.wait_for_function(SETTLED)


def on_screen(page, point):
    """Return where a point of the page's plane lies in the window."""
    return page.evaluate(ON_SCREEN, [float(each) for each in point])
