"""`stridewise demo`."""

import numpy as np

from stridewise._cli import demo, main


def test_the_demo_draws_its_examples_and_agrees_with_numpy(capsys):
    assert main(["demo"]) == 0
    output = capsys.readouterr().out
    assert max(map(len, output.splitlines())) <= 80
    assert output.count("equal to NumPy") == 3
    for expected in [
        "out[0,1] = input[index[0,1], 1] = input[1,1] = 5",
        "tensor([[7, 5, 3],",
        "Its strides come from permute at c.py:5.",
        "resize_: storage moved",
        "out[4,0] = input[4,0] + source[1,0] = 1 + 4 = 5",
        "The same result: True",
    ]:
        assert expected in output


def test_a_wrong_result_fails_the_demo(capsys, monkeypatch):
    race = demo.Race("ones", lambda: np.zeros(1), "np.ones", lambda: np.ones(1))
    monkeypatch.setattr(demo, "_races", lambda: [race])
    assert main(["demo"]) == 1
    assert "ones: DIFFERS FROM NUMPY" in capsys.readouterr().out
