import pytest

import ppl_nbe as nbe
from ppl_nbe_experiments.studies.sources import find_sources
from ppl_nbe_experiments.studies.study_file import read_study

GOOD = 'datasets = ["iris"]\nengines = ["nbe"]\n'
IRIS = 'datasets = ["iris"]\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("datasets = [", "end of document"),
        ("", "the key 'datasets' is missing"),
        (IRIS, "needs the key 'learners'"),
        (GOOD + "seed = 1", "unknown key 'seed'; did you mean 'seeds'"),
        (GOOD + "seeds = 1", "seeds: should be a valid list; got 1"),
        (GOOD + "sizes = [1, 0]", "sizes[1]: should be greater than 0"),
        (GOOD + 'scenarios = ["singel"]', "scenarios[0]: scenarios are 'marginal'"),
        (GOOD + '[budget]\nrows = "ten"', "budget.rows: should be a valid integer; got 'ten'"),
        (GOOD + "[budget]\nRows = 1", "budget: unknown key 'Rows'; did you mean 'rows'"),
        (GOOD + "[budget]\nwork = { marginl = 1 }", "budget.work.marginl: scenarios are"),
        (GOOD + "budget = 5", "budget: should be a table"),
        (IRIS + 'engines = ["gibs"]', "engines.gibs: unknown engine"),
        (IRIS + "engines.gibbs.options.draw = 1", "engines.gibbs: unknown option 'draw'"),
        (IRIS + 'engines.bp.model = "tree"', "engines.bp: unknown learner 'tree'"),
        (IRIS + "learners.nbe.options.efort = 1", "learners.nbe: nbe has no option 'efort'"),
        (IRIS + "learners.nbe.refit = false", "learners.nbe: unknown key 'refit'"),
        (GOOD + 'tasks = ["mpe"]', "tasks[0]: should be 'mar'"),
        (GOOD + "scenarios = [30]", "from 0 to below 1; got 30"),
        (GOOD + 'baseline = "bp"', "baseline: 'bp' is not one of 'nbe'"),
        (GOOD + 'queries = [{ asks = "a" }]', "queries[0]: unknown key 'asks'"),
        (IRIS + 'learners = ["nbe"]\nsizes = [1]', "sizes: it has no effect"),
        (IRIS + "engines.gibbs.dial.draws = [1]", "a dial has no effect"),
        (IRIS + 'engines.mine.use = "os:system"', "engines.mine: unknown engine"),
        ('datasets = [{ sorce = "a" }]', "datasets[0]: unknown key 'sorce'"),
    ],
)
def test_a_mistyped_study_gets_one_line_that_names_the_key(text, message, tmp_path):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(nbe.InputError) as caught:
        read_study(tmp_path / "study.toml")
    assert message in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(("study", "datasets"), [("paper", 49), ("twenty", 20)])
def test_the_published_studies_are_valid(study, datasets, tmp_path, pytestconfig):
    plan = read_study(pytestconfig.rootpath / f"experiments/studies/{study}.toml")
    assert len(find_sources(plan.datasets, tmp_path, tmp_path)) == datasets
    assert {"nbe", "nbe-paper", "tree-mixture", "tree-network", "marginal"} <= {*plan.learners}
    if study == "twenty":
        assert plan.plan(plan.datasets[0]).estimator("one-parent", 0).max_parents == 1


def test_datasets_are_found_by_name_file_or_pattern(tmp_path):
    def names(*datasets, only=()):
        text = f"\ufeffdatasets = {list(datasets)}\r\nengines = ['nbe']"
        (tmp_path / "study.toml").write_text(text, "utf-8")
        plan = read_study(tmp_path / "study.toml")
        return [s.name for s in find_sources(plan.datasets, tmp_path, tmp_path / "data", only)]

    (tmp_path / "data").mkdir()
    for name in ("mine [1].csv", "data/a.bif.gz", "data/b.bif.gz"):
        (tmp_path / name).touch()
    assert names("zoo", "mine [1].csv", "*.bif.gz", "*/kdd") == [
        *("zoo", "mine [1]", "a", "b", "paper/kdd", "twenty/kdd")
    ]
    assert names("paper/*", only=["car", "paper/zoo"]) == ["car", "zoo"]
    with pytest.raises(nbe.InputError, match="'zooo' is not in the catalogue"):
        names("zooo")
    with pytest.raises(nbe.InputError, match="no dataset 'car'"):
        names("zoo", only=["car"])
