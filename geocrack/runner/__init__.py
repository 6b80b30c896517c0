"""Running many calls at once (`pool`), and resuming a run that was interrupted (`journal`)."""

from geocrack.runner.forking import empty_for_parent, in_parent
from geocrack.runner.journal import Arrays, Journal, Outcome
from geocrack.runner.pool import (
    Pool,
    cluster_pool,
    process_pool,
    stop_if_closed,
    thread_pool,
    usable_cores,
)
from geocrack.runner.workers import Workers, cluster, processes, spreading, threads

__all__ = [
    "Arrays",
    "Journal",
    "Outcome",
    "Pool",
    "Workers",
    "cluster",
    "cluster_pool",
    "empty_for_parent",
    "in_parent",
    "process_pool",
    "processes",
    "spreading",
    "stop_if_closed",
    "thread_pool",
    "threads",
    "usable_cores",
]
