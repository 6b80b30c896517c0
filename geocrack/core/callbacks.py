"""The callbacks through which a long job reports to its caller."""

from collections.abc import Callable

OnProgress = Callable[[float], None]
"""Takes the share of the work that is done, from 0 to 1."""
OnNotice = Callable[[str], None]
"""Takes one notice for the user, as a whole sentence."""
