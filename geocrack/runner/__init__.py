"""Running many calls at once (`pool`), and resuming a run that was interrupted (`journal`)."""

from geocrack.runner.journal import Arrays, Journal, Outcome
from geocrack.runner.pool import (
    Pool,
    cluster_pool,
    process_pool,
    stop_if_closed,
    thread_pool,
    usable_cores,
)

__all__ = [
    "Arrays",
    "Journal",
    "Outcome",
    "Pool",
    "cluster_pool",
    "process_pool",
    "stop_if_closed",
    "thread_pool",
    "usable_cores",
]
