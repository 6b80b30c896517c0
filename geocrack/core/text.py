"""Text files as users save them."""

import json
from pathlib import Path

from geocrack.core.errors import GeocrackError


def read_text(path: Path) -> str:
    """Return the text of a file in UTF-8 or, as Windows PowerShell's `>` writes it, UTF-16.

    A byte order mark is dropped. Raises `GeocrackError` if the file cannot be read as either.
    """
    try:
        content = path.read_bytes()
        return content.decode(json.detect_encoding(content))
    except OSError as error:
        cause = f"it cannot be read ({error.strerror})"
        raise GeocrackError(path, cause, "Check its name and its permissions") from error
    except UnicodeDecodeError as error:
        cause = "its encoding is neither UTF-8 nor UTF-16"
        raise GeocrackError(path, cause, "Save it again as UTF-8") from error
