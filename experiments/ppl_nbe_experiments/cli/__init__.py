"""The `ppl-nbe` command.

A command is a plain function in a file of this package. It imports what is heavy in its own body,
so that `--help` and the light commands start at once.
"""

import atexit
import gc
import sys
import warnings
from collections.abc import Callable, Sequence

import typer

from ppl_nbe.errors import InputError
from ppl_nbe_experiments.cli import comparing, studies
from ppl_nbe_experiments.cli.models.contents import describe, sample
from ppl_nbe_experiments.cli.models.fit import fit
from ppl_nbe_experiments.cli.models.query import query
from ppl_nbe_experiments.cli.models.rows import impute, predict, score

COMMANDS: list[Callable[..., None]] = [
    comparing.compare,
    fit,
    query,
    score,
    predict,
    impute,
    sample,
    describe,
    studies.study,
    studies.report,
    studies.data,
]

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in COMMANDS:
    app.command()(command)


@app.callback()
def _about() -> None:
    """Learn naive Bayes mixtures and Bayesian networks, and compare their inference methods."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. Bad input and each warning take one line of standard error."""
    # Most objects come from imports, and are not worth scanning for garbage, now or at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _say("warning", message)
        try:
            app(arguments, prog_name="ppl-nbe")
        except InputError as error:
            _say("error", error)
            sys.exit(1)


def _say(kind: str, message: object) -> None:
    print(f"{kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)
