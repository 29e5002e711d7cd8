from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from ppl_nbe_experiments import Dataset
from ppl_nbe_experiments.datasets.problems import make_problem, open_source
from ppl_nbe_experiments.harness.budget import Budget
from ppl_nbe_experiments.harness.workload import Group, QueryChoices, Workload
from small_problems import clustered_table, diamond

PROBLEM = make_problem("table", Dataset(clustered_table()), seed=0, samples=0)
WORKLOAD = Workload.of(PROBLEM, QueryChoices(), seed=0)


def test_sizes_stop_at_the_width_of_the_table():
    assert len(WORKLOAD.groups) == 3 * 4


@pytest.mark.parametrize(
    ("scenario", "trials", "asked", "observed"),
    [("marginal", 1, 3, 0), ("single", 3, 1, 1), ("multiple", 1, 3, 1)],
)
def test_the_papers_scenarios_take_their_values_from_test_rows(scenario, trials, asked, observed):
    by_row = list(WORKLOAD.trials(Group("mar", scenario, 3)))
    assert len({each[0].row for each in by_row}) == 300
    for each in by_row[:20]:
        assert len(each) == trials
        assert len({target for trial in each for target in trial.targets}) == 3
        for trial in each:
            row = PROBLEM.folds[trial.fold].test.loc[trial.row]
            truth = zip(trial.variables, trial.truth, strict=True)
            values = {v.name: v.states[code] for v, code in truth} | trial.given()
            assert len(values) == asked + observed
            assert values == row[list(values)].to_dict()


def test_a_smaller_budget_gets_a_prefix_of_the_same_trials():
    def chosen(**limits):
        trials = Budget(**limits).select(replace(WORKLOAD, groups=[Group("mar", "single", 2)]))
        return sorted((t.number, t.row, t.targets) for t in trials.values())

    every = chosen(rows=30)
    assert chosen(rows=5) == every[:10]
    assert chosen(work={"single": 15}) == every[:6]  # A row is two queries of two variables.
    assert chosen(work={"single": 1}) == every[:2]
    assert chosen(rows=30, work={"marginal": 1}) == every


def test_unlikely_evidence_is_each_variables_rarest_state():
    problem = make_problem("diamond", open_source(diamond()), seed=0, samples=100)
    workload = Workload.of(problem, QueryChoices(), seed=0)
    rarest = problem.folds[0].test.apply(lambda column: column.value_counts().idxmin())
    trials = [t for [t] in islice(workload.trials(Group("mar", "unlikely", 1)), 30)]
    assert all(rarest[name] == state for t in trials for name, state in t.given().items())
    assert len(np.unique([trial.row for trial in trials])) > 20
