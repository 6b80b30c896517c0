"""Runs one function over blocks, on threads, processes or a Dask cluster, and resumes."""

from geocrack.runner.forking import empty_for_parent, in_parent
from geocrack.runner.journal import Arrays, Journal
from geocrack.runner.pool import (
    Workers,
    cluster,
    processes,
    spreading,
    stop_if_closed,
    threads,
    usable_cores,
)
from geocrack.runner.stream import Outcome, Task, run

__all__ = [
    "Arrays",
    "Journal",
    "Outcome",
    "Task",
    "Workers",
    "cluster",
    "empty_for_parent",
    "in_parent",
    "processes",
    "run",
    "spreading",
    "stop_if_closed",
    "threads",
    "usable_cores",
]
