from time import perf_counter

import pytest

import stridewise as sw


def test_laps_lie_within_the_clock_readings_around_them():
    timer = sw.Timer()
    first = timer.stop()
    before = perf_counter()
    timer.start()
    second = timer.stop()
    assert 0 <= second <= perf_counter() - before
    assert (timer.times, timer.cumsum()) == ([first, second], [first, first + second])
    assert timer.sum() == 2 * timer.avg() == first + second


def test_there_is_no_mean_of_no_laps():
    with pytest.raises(sw.StridewiseError, match="no laps"):
        sw.Timer().avg()


def test_benchmark_prints_and_lets_errors_through(capsys):
    with pytest.raises(KeyError), sw.Benchmark() as b:
        raise KeyError
    assert capsys.readouterr().out == f"Done: {b.elapsed:.4f} sec\n"
    assert (b.description, b.timer.times) == ("Done", [b.elapsed])
