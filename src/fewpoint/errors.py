"""The errors that bad input raises."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

_Entry = TypeVar("_Entry")


class FewpointError(ValueError):
    """Something that the user can mend. The message says what, in one line."""


class CloudError(FewpointError):
    """One file or array cannot be used."""

    def __init__(self, source: str, cause: str) -> None:
        super().__init__(source, cause)
        self.source = source
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}"


def look_up(kind: str, name: str, table: Mapping[str, _Entry]) -> _Entry:
    """The table's entry, or an error that lists the names it has."""
    if not isinstance(name, str) or name not in table:
        raise FewpointError(f"unknown {kind} {name!r}; choose from {', '.join(table)}")
    return table[name]


def some_of(names: Iterable[str], most: int = 10) -> str:
    """The first few names, for a message."""
    listed = list(names)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def refuse_all(errors: Sequence[CloudError]) -> None:
    """Raise one error that gives each of these its own line, if there are any."""
    if len(errors) == 1:
        raise errors[0]
    if errors:
        raise FewpointError("\n".join([f"{len(errors)} clouds cannot be used:", *map(str, errors)]))
