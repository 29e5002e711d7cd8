"""Results as users hold them: the tables, and the report on them."""

from ppl_nbe.runtime.files import PathLike
from ppl_nbe_experiments.report import page
from ppl_nbe_experiments.report.findings import findings
from ppl_nbe_experiments.results.tables import Tables


class Results(Tables):
    """Tables of results. Every row names its `dataset`. `Results.load` reads a saved folder.

    docs/comparisons.md explains the main columns. These are the others:

    - `error_stderr`, `error_freedom`: the standard error behind `error_low` and `error_high`, and
      its degrees of freedom. The interval is taken on a cube-root scale, from three values or more.
    - `error_vs_exact`, `error_vs_truth`: the error against the engine's own model, and against the
      true one. For MAR these are total variation. So is `error`, in a folder of version 1.
    - `score`: for MAR, 100 at the reference, and 0 for uniform marginals or no answer.
    - `queries`, `with_error`, `estimated`: the queries answered; those that have an error; and
      those whose reference is not proved.
    - `unchecked`, `ruled_out`: answers that had no checks; and those that gave the true values
      probability zero.
    - `setup_seconds`: building the engine, warming it up and compiling.
    - `error_gap`, `error_p_value`, `error_outcome`: as `gap`, `p_value` and `outcome`, for `error`.
    - `given`: a query's evidence, as a JSON object. Evidence on nearly all of over 100 variables is
      a JSON list of those that its test row leaves out.

    Attributes:
        about: The title, the settings and the machines.
        datasets: Their sizes and folds.
        models: Each model's test log likelihood and learning time.
        model_pairs: Each model against the baseline's, with a paired t-test.
        summary: A row for each engine, task, scenario and size.
        totals: The same with the sizes pooled.
        pairs: Each engine against the baseline on the queries that both answered; size 0 pools
            the sizes.
        curves: Error against time, as each engine's effort grows.
        failures: What gave no answer, and why.
        queries: A row for each engine and query, with its evidence.
    """

    def save(self, folder: PathLike) -> None:
        """Write each table as CSV, and `report.html` with its figures and tables beside it."""
        self.write(folder)
        page.write_report(self, folder)

    @property
    def findings(self) -> list[str]:
        """What the tables show, in plain sentences. The first item is the answer in short."""
        return findings(self)

    def __repr__(self) -> str:
        return "\n".join([f"Results: {self.about['title']}", *self.findings])

    def _repr_html_(self) -> str:
        return page.notebook_html(self)
