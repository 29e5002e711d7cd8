"""Plain text for the terminal. Names and labels come from users' files, and are never markup."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len


def say(text: str) -> None:
    """Print a line, with control characters and what the terminal lacks shown as escapes."""
    encoding = sys.stdout.encoding or "utf-8"
    print(_visible(text).encode(encoding, "backslashreplace").decode(encoding))


def say_table(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> None:
    """Print aligned columns, without cutting or wrapping any cell."""
    lines = [[_visible(_shown(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        padded = zip(line, widths, strict=True)
        say("  ".join(cell + " " * (width - cell_len(cell)) for cell, width in padded).rstrip())


def say_json(content: Any) -> None:
    """Print strict JSON, in which a number that is not finite is null."""
    print(json.dumps(_finite(content), default=str, indent=2))


def _shown(cell: Any) -> str:
    return f"{cell:.6g}" if isinstance(cell, float) else str(cell)


def _visible(text: str) -> str:
    return "".join(c if c >= " " and not "\x7f" <= c <= "\x9f" else repr(c)[1:-1] for c in text)


def _finite(content: Any) -> Any:
    if isinstance(content, dict):
        return {key: _finite(value) for key, value in content.items()}
    if isinstance(content, list):
        return list(map(_finite, content))
    return None if isinstance(content, float) and not math.isfinite(content) else content
