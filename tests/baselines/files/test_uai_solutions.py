import pytest

import ppl_nbe as nbe
from ppl_nbe_baselines.files.formats import read_marginals, read_partition

TWO = [[0.25, 0.75], [1.0]]


def read(reader, text, folder):
    (folder / "solution").write_bytes(text.encode())
    return reader(folder / "solution")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("MAR\n2 2 0.25 0.75 1 1\n", TWO),
        ("\ufeffmar\r\n2\r\n2\t2.5e-1\t.75\r\n1 1.0", TWO),
        ("MAR\n1\n2 2 0.25 0.75 1 1\n", TWO),
        ("MAR\n2 2 0.5 0.5 1 1\n-BEGIN-\n2 2 0.25 0.75 1 1\n", TWO),
        ("MAR\n1 2 0.25 0.75\n", TWO[:1]),
        ("MAR\n1\n1 2 0.25 0.75\n", TWO[:1]),
    ],
)
def test_marginals_are_read_in_every_competitions_form(text, expected, tmp_path):
    assert [each.tolist() for each in read(read_marginals, text, tmp_path)] == expected


@pytest.mark.parametrize("text", ["PR\n-8.5\n", "PR\r\n1\r\n-85e-1", "PR\n-7\n-BEGIN-\n1\n-8.5"])
def test_the_partition_function_is_read_in_every_competitions_form(text, tmp_path):
    assert read(read_partition, text, tmp_path) == -8.5


@pytest.mark.parametrize(
    ("reader", "text", "cause"),
    [
        (read_marginals, "PR\n3.5", "begins with MAR, not 'PR'"),
        (read_marginals, "MAR\n2 2 0.5 0.5 2 0.5", "ends before the marginal of variable 1"),
        (read_marginals, "MAR\n2 2 0.5 0.5\n2 0.5 0.7", "line 3: the marginal of variable 1"),
        (read_marginals, "MAR\n2 2 nan nan 1 1", "must be probabilities"),
        (read_partition, "PR\n3,5", "only numbers"),
        (read_partition, "PR\nnan", "must be finite"),
        (read_partition, "PR\n3.5 4.5", "expected the end of the file"),
    ],
)
def test_a_faulty_solution_names_the_cause(reader, text, cause, tmp_path):
    with pytest.raises(nbe.InputError, match=cause):
        read(reader, text, tmp_path)
