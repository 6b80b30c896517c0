"""What the tables of a standard's file share: strict checking, and mistakes named by their key."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import PydanticCustomError

Positive = Annotated[float, Field(gt=0)]
Percent = Annotated[float, Field(ge=0, le=100)]
Range = Annotated[list[Positive], Field(min_length=2, max_length=2)]

_PLAIN_CAUSES = {"extra_forbidden": "there is no such key", "missing": "it is missing"}
_MOST_MISTAKES = 5


class Table(BaseModel):
    """A table of a TOML file, which refuses unknown keys and values of the wrong type."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


def mistake(key: str, cause: str) -> PydanticCustomError:
    """Return the error to raise for `key`, which lies below the table that is being checked."""
    return PydanticCustomError("mistake", "{cause}", {"key": key, "cause": cause})


def describe_mistakes(error: ValidationError) -> str:
    """Return the first few mistakes, each such as "linear.width_mm: the limits must rise"."""
    return "; ".join(map(_describe, error.errors()[:_MOST_MISTAKES]))


def _describe(found: Mapping[str, Any]) -> str:
    path = list(found["loc"])
    if path[:1] == ["index"]:
        del path[1:2]  # the method, which is no key
    if found["type"].startswith("union_tag"):
        path.append("method")
    if key := found.get("ctx", {}).get("key"):
        path.append(key)
    where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    cause = _PLAIN_CAUSES.get(found["type"], found["msg"].removeprefix("Value error, "))
    return f"{where[1:]}: {cause[0].lower()}{cause[1:]}"
