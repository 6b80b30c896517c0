"""What the command shows. Progress and notices go to stderr, and findings to stdout."""

import _thread
import io
import json
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import click

Callbacks = dict[str, Any]
"""The library's `on_progress` and `on_notice` arguments."""

_PROGRESS_INTERVAL_S = 0.25


def make_output_safe() -> None:
    """Let stdout and stderr carry any text, such as "m²" or a Chinese file name.

    Windows gives a redirected stream the system's code page, which lacks most characters, so such
    a stream is switched to UTF-8. Where the encoding is the terminal's, or the user has chosen it
    with PYTHONIOENCODING, characters that it lacks are written as escapes.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            is_chosen = stream.isatty() or "PYTHONIOENCODING" in os.environ
            stream.reconfigure(encoding=None if is_chosen else "utf-8", errors="backslashreplace")


def progress(label: str, quiet: bool) -> AbstractContextManager[Callbacks]:
    """Show a job's progress and notices, and give the callbacks through which it reports them."""
    if quiet:
        return nullcontext({})
    return _json_events() if os.environ.get("GEOCRACK_PROGRESS") == "json" else _progress_bar(label)


@contextmanager
def _json_events() -> Iterator[Callbacks]:
    """Lines of JSON for a program, such as the QGIS plugin, that cancels by closing the pipe.

    That works on Windows too, and a reader that crashes leaves no run behind.
    """
    state = {"share": 0.0}
    ended = threading.Event()

    def send(kind: str, **facts: Any) -> None:
        click.echo(json.dumps({"geocrack": kind, **facts}), err=True)

    def send_progress() -> None:
        try:
            while not ended.wait(_PROGRESS_INTERVAL_S):
                send("progress", **state)
        except OSError:
            _thread.interrupt_main()

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    sender = threading.Thread(target=send_progress, daemon=True)
    sender.start()
    try:
        yield {
            "on_progress": lambda share: state.update(share=round(share, 4)),
            "on_notice": lambda text: send("notice", text=text),
        }
    finally:
        ended.set()
        sender.join()
    send("progress", share=1.0)


@contextmanager
def _progress_bar(label: str) -> Iterator[Callbacks]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=1)
        shown = 0

        def on_progress(share: float) -> None:
            nonlocal shown
            bar.update(task, completed=share)
            if not console.is_terminal and int(share * 10) > shown:  # a log gets a line a tenth
                shown = int(share * 10)
                console.print(f"{label} {share:.0%}")

        yield {"on_progress": on_progress, "on_notice": lambda text: console.print(f"Note: {text}")}


def report(summary: Any, lines: list[str], *, as_json: bool, quiet: bool = False) -> None:
    """Print a finished job's summary as JSON, or else its findings as `lines` of text."""
    if as_json:
        click.echo(json.dumps(summary, indent=2, default=str))
    elif not quiet:
        click.echo("\n".join(lines))


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 crack" or "1,200 cracks"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
