"""Work spread over threads."""

import threading
from itertools import count

import pytest
from threadpoolctl import threadpool_info

import ppl_nbe as nbe
from ppl_nbe.runtime.threads import parallel_map, single_threaded_blas, thread_count


def test_items_run_side_by_side_and_keep_their_order():
    meeting = threading.Barrier(3, timeout=30)

    def work(item):
        meeting.wait()
        return item, thread_count()

    with nbe.thread_limit(3):
        assert parallel_map(work, range(6)) == [(item, 1) for item in range(6)]


@pytest.mark.parametrize("failing", [0, 1])
@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_a_failure_stops_the_other_threads_nested_work(failing, error):
    meeting = threading.Barrier(2, timeout=30)

    def work(item):
        meeting.wait()
        if item == failing:
            raise error
        for steps in count():
            parallel_map(abs, [steps])
            assert steps < 10**7, "never told to stop"

    with nbe.thread_limit(2), pytest.raises(error):
        parallel_map(work, [0, 1])


def test_the_blas_setting_is_put_back():
    def threads():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    before = threads()
    with single_threaded_blas():
        with single_threaded_blas():
            pass
        assert 1 in threads()
    assert threads() == before
