from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from ppl_nbe_experiments import Dataset
from ppl_nbe_experiments.datasets.problems import make_problem, open_source
from ppl_nbe_experiments.harness.measuring import Budget
from ppl_nbe_experiments.harness.workload import Asking, Group, Workload
from small_problems import clustered_table, diamond

PROBLEM = make_problem("table", Dataset(clustered_table()), seed=0, samples=0)
WORKLOAD = Workload.of(PROBLEM, Asking(), seed=0)


def test_sizes_stop_at_the_width_of_the_table():
    assert len(WORKLOAD.groups) == 3 * 4


@pytest.mark.parametrize(
    ("scenario", "questions", "asked", "observed"),
    [("marginal", 1, 3, 0), ("single", 3, 1, 1), ("multiple", 1, 3, 1)],
)
def test_the_papers_scenarios_take_their_values_from_test_rows(
    scenario, questions, asked, observed
):
    by_row = list(WORKLOAD.questions(Group("mar", scenario, 3)))
    assert len({each[0].row for each in by_row}) == 300
    for each in by_row[:20]:
        assert len(each) == questions
        assert len({target for question in each for target in question.targets}) == 3
        for question in each:
            row = PROBLEM.folds[question.fold].test.loc[question.row]
            truth = zip(question.variables, question.truth, strict=True)
            values = {v.name: v.states[code] for v, code in truth} | question.given()
            assert len(values) == asked + observed
            assert values == row[list(values)].to_dict()


def test_a_smaller_budget_gets_a_prefix_of_the_same_questions():
    def chosen(**limits):
        questions = Budget(**limits).select(replace(WORKLOAD, groups=[Group("mar", "single", 2)]))
        return sorted((q.number, q.row, q.targets) for q in questions.values())

    every = chosen(rows=30)
    assert chosen(rows=5) == every[:10]
    assert chosen(work={"single": 15}) == every[:6]  # A row is two queries of two variables.
    assert chosen(work={"single": 1}) == every[:2]
    assert chosen(rows=30, work={"marginal": 1}) == every


def test_unlikely_evidence_is_each_variables_rarest_state():
    problem = make_problem("diamond", open_source(diamond()), seed=0, samples=100)
    workload = Workload.of(problem, Asking(), seed=0)
    rarest = problem.folds[0].test.apply(lambda column: column.value_counts().idxmin())
    questions = [q for [q] in islice(workload.questions(Group("mar", "unlikely", 1)), 30)]
    assert all(rarest[name] == state for q in questions for name, state in q.given().items())
    assert len(np.unique([question.row for question in questions])) > 20
