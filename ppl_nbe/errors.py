"""The errors and warnings of the toolkit. Each message is one line that names the cause."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice


class InputError(ValueError):
    """A file, table, query or setting that cannot be used."""


class ImpossibleEvidence(InputError):
    """The model gives the evidence probability zero, so no conditional exists."""

    def __init__(self, message: str = "the evidence has probability zero under this model"):
        super().__init__(message)


class Declined(InputError):
    """No numbers are given: the job is past a limit, or no state fitting the evidence was found."""


class DataWarning(UserWarning):
    """A column or value was not used as it stood."""


class ConvergenceWarning(UserWarning):
    """An approximate answer failed its convergence checks."""


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Begin the message of any `InputError` from the block with where it is from."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}{error}") from error


def listing(items: Iterable[object], most: int = 12) -> str:
    """Quote the first few items, for a message.

    Examples:
        >>> listing("abc", most=2)
        "'a', 'b', ..."
    """
    shown = [repr(item) for item in islice(items, most + 1)]
    return ", ".join(shown if len(shown) <= most else [*shown[:most], "..."])
