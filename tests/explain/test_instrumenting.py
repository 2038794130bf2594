"""NumPy and Paddle code is recorded unmodified, and runs as it would have."""

import functools
import linecache
import sys
import threading
import traceback
import types
from textwrap import dedent

import numpy as np
import pytest
from numpy import take as pick

import stridewise as sw
from tests.explain.programs import said


def ops(explanation):
    return [step.op for step in explanation.steps]


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Code in a file of its own, whose asserts pytest has not rewritten."""

    def load(source):
        (file := tmp_path / "mine.py").write_text(dedent(source), encoding="utf-8")
        loaded = types.ModuleType("mine")
        loaded.__file__ = str(file)
        monkeypatch.setitem(sys.modules, "mine", loaded)
        exec(compile(dedent(source), str(file), "exec", dont_inherit=True), vars(loaded))
        return loaded

    return load


def test_numpy_code():
    def program(a, order):
        np.take_along_axis(a, order, axis=1)
        flat = a.T.reshape(2, 6)
        np.add.at(flat, [0, 0], 1)
        a[[0, 0, 2]] += 1
        return np.concatenate([pick(a, [1]), a[0]])

    a = np.arange(12).reshape(3, 4)
    explanation = sw.explain(program, a, np.array([[1], [0], [3]]))
    assert [(step.op, step.bytes_copied) for step in explanation.steps] == [
        ("take_along_axis", 24),
        ("T", 0),
        ("reshape", 96),
        ("add.at", 0),
        ("__getitem__", 96),
        ("__setitem__", 0),
        ("take", 8),
        ("__getitem__", 0),
        ("concatenate", 40),
    ]
    assert explanation.result.tolist() == [2, 1, 2, 3, 4]
    for words in [
        "Its strides come from T at",
        "-> out (flat)",
        "np.add.at(a, [0, 0, 2], 1), which adds them all",
        "copied 264 bytes",
    ]:
        assert words in said(explanation)


def test_paddles_own_index_add():
    paddle = pytest.importorskip("paddle")

    def program(value):
        return paddle.index_add(paddle.ones([5, 3]), paddle.to_tensor([0, 4, 2]), 0, value)

    explanation = sw.explain(program, paddle.arange(9.0).reshape([3, 3]))
    assert "out[4,0] = input[4,0] + source[1,0] = 1 + 3 = 4" in str(explanation)


def test_the_order_of_evaluation_stays(module):
    mine = module(
        """
        import numpy as np
        def program():
            log, a = [], np.arange(6).reshape(2, 3)
            def noted(name, value):
                log.append(name)
                return value
            noted("a", a)[noted("key", [0, 0])] += noted("value", 1)
            noted("b", a)[noted("key", 1)], noted("c", a)[0, 0] = noted("pair", (7, 8))
            noted("d", np).take(noted("e", a), axis=noted("axis", 0), *noted("rest", [[1]]))
            for noted("f", a)[0, 1] in noted("items", [5]):
                del noted("g", log)[0]
            return log, a.tolist(), [row[0] for row in a.T], f"{a[0, 0]=}", sorted(locals())
        """
    )
    explanation = sw.explain(mine.program)
    assert explanation.result == mine.program()
    assert ops(explanation).count("__setitem__") == 4


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_other_syntax_means_what_it_did(module):
    mine = module(
        """
        from __future__ import annotations
        import dataclasses, enum, typing
        import numpy as np
        class Base:
            def reshape(self): return "base"
            def __getitem__(self, key): return key
        def program():
            class Kind(enum.Enum):
                T = [1][0]
            @dataclasses.dataclass
            class Mine(Base, typing.Generic[typing.TypeVar("T")]):
                limit: typing.ClassVar[int] = 3
                __hidden: list[int] = (4,)
                def reshape(self): return super().reshape(), self.__hidden[0]
            match Kind(1):
                case Kind.T:
                    records = np.zeros(2, "i4,f4")[::-1]
                    masked = np.ma.array([1, 2], mask=[0, 1])[[1, 0]]
            grown = np.arange(3)
            grown[[0]].sort()
            grown.resize(4)
            return repr([
                Mine().reshape(), Mine()[1:2, ...], Mine.__annotations__, records["f0"], masked,
                grown, np.array([None, [1]], object)[1], np.matrix([[1, 2]])[0],
            ])
        """
    )
    explanation = sw.explain(mine.program)
    assert explanation.result == mine.program()
    assert "__getitem__" in ops(explanation)


@pytest.mark.parametrize(
    "failing",
    [
        "a[[0, 9]]",
        "a[9] += 1",
        "a[[0]] = [1, 2]",
        "np.take(a, 9)",
        "(a\n        .ravel()\n        .reshape(\n5))",
        "a.reshape(-1).mT",
        "[][0]",
        "a.no_such_thing[0]",
        "np.split(a, 4)",
    ],
)
def test_tracebacks_stay(module, failing):
    mine = module(
        "import traceback, numpy as np\n"
        "def program(a):\n"
        "    try:\n"
        f"        {failing}\n"
        "    except Exception:\n"
        "        return traceback.format_exc()\n"
    )
    assert sw.explain(mine.program, np.ones((2, 3))).result == mine.program(np.ones((2, 3)))


def test_a_failure_in_torch_has_no_frame_of_ours():
    torch = pytest.importorskip("torch")
    (step,) = sw.explain(lambda x: x.view(3), torch.ones(2)).steps
    frames = traceback.extract_tb(step.error.__traceback__)
    assert frames[-1].filename == __file__


def first_row(a):
    return a[0]


class Model:
    def __init__(self):
        self.stages = [functools.partial(self.turned)]

    @staticmethod
    @functools.lru_cache
    def table():
        return np.arange(4).reshape(2, 2)

    def turned(self, a):
        return a.T

    def __call__(self):
        return self.stages[0](first_row(self.table())[None])


def test_the_functions_that_it_leads_to_are_recorded_and_then_restored():
    codes = first_row.__code__, Model.turned.__code__
    assert ops(sw.explain(Model())) == ["reshape", "__getitem__", "__getitem__", "T"]
    assert (first_row.__code__, Model.turned.__code__) == codes
    assert all("__explain__" not in code.co_names for code in codes)


def test_a_module_that_it_imports(tmp_path, monkeypatch):
    (tmp_path / "imported_now.py").write_text(
        '"""Docs."""\ndef twice(a):\n    return a[[0, 0]]\n', encoding="utf-8"
    )
    monkeypatch.syspath_prepend(tmp_path)

    def program():
        import imported_now

        return imported_now, imported_now.twice(np.arange(2))

    explanation = sw.explain(program)
    imported = sys.modules.pop("imported_now")
    assert (ops(explanation), imported.__doc__) == (["__getitem__"], "Docs.")
    assert imported.twice(np.arange(2)).tolist() == [0, 0]


def test_numpys_own_functions_and_methods():
    assert ops(sw.explain(np.take, [4, 5], [1])) == ["take"]
    assert ops(sw.explain(np.ones(4).reshape, 2, 2)) == ["reshape"]


def test_other_threads_are_not_recorded():
    def program(a):
        thread = threading.Thread(target=first_row, args=(a,))
        thread.start()
        thread.join()
        return a.T

    assert ops(sw.explain(program, np.ones((2, 2)))) == ["T"]


def test_it_says_when_there_is_no_source():
    explanation = sw.explain(eval("lambda a: a[[0]]"), np.arange(2))
    assert "ops in <lambda> are not seen: its source cannot be had" in said(explanation)
    assert "not seen" not in said(sw.explain(eval("lambda a: a[[0]]"), sw.arange(2)))


def test_an_edited_file_is_not_run_in_place_of_the_function(module):
    old = module("def program(a):\n    return a[0]\n").program
    module("def program(a):\n    return a[1]\n")
    linecache.checkcache()
    explanation = sw.explain(old, np.arange(2))
    assert explanation.result == 0
    assert "not what its source compiles to" in said(explanation)


def test_a_file_that_uses_numba_is_left_alone(module):
    mine = module("def program(a):\n    return a[0]\ndef other():\n    import numba\n")
    assert "it imports Numba" in said(sw.explain(mine.program, np.arange(2)))


def test_a_compiled_function_keeps_its_one_graph():
    torch = pytest.importorskip("torch")
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    @torch.compile(backend=backend, fullgraph=True)
    def compiled(x):
        return x[1:].T.reshape(-1) + 1

    x = torch.arange(6).view(3, 2)
    assert sw.explain(lambda: compiled(x)).result.tolist() == [3, 5, 4, 6]
    assert len(graphs) == 1


def test_a_function_that_paddle_compiles(module):
    pytest.importorskip("paddle")
    mine = module(
        """
        import paddle
        def inner(x):
            return x[[2, 0]].reshape([-1]) + x.T[0].sum()
        def program(x):
            return paddle.jit.to_static(inner)(x)[1:].tolist()
        """
    )
    explanation = sw.explain(mine.program, mine.paddle.arange(6.0).reshape([3, 2]))
    assert explanation.result == [11, 6, 7]
    assert ops(explanation) == ["__getitem__"]


def test_a_loop_over_cells_still_shows_its_failure_and_its_lost_write():
    def program(a):
        for i in range(300):
            a[i % 4] += 1
        a[a > 2][0] = -1
        return a[4]

    a = np.zeros(4)
    *_, copied, _, failed = sw.explain(program, a).steps
    assert a.tolist() == [75] * 4
    assert "writes into the copy" in copied.warnings[0]
    assert isinstance(failed.error, IndexError)


def test_a_with_block():
    a, x = np.ones((2, 2)), sw.ones(2, 3)
    with sw.explain(only="t") as explanation:
        turned = x.t()
        first_row(a)
        turned.view(6)
        first_row(a)
    assert ops(explanation) == ["t", "__getitem__", "view"]
    assert "-> out (turned)" in str(explanation)
    assert "not seen" not in said(explanation)
    x.t()
    assert len(explanation.steps) == 3
    with pytest.raises(sw.StridewiseError, match="needs its own explain"), explanation:
        pass
    with pytest.raises(ZeroDivisionError), sw.explain():
        x.numel() / 0


def test_a_with_block_says_what_it_cannot_see():
    a = np.ones(2)
    with sw.explain() as explanation:
        a[[0, 0]] += 1
    assert "ops in the with block itself are not seen" in said(explanation)


def test_an_array_with_its_own_arithmetic_is_drawn(module):
    mine = module("""
        import numpy as np

        class Lengths(np.ndarray):
            def __array_ufunc__(self, *args, **options):
                return NotImplemented

        def pick(x):
            return x.T.reshape(6)[[0, 1]]
    """)
    lengths = np.arange(6).reshape(2, 3).view(mine.Lengths)
    explanation = sw.explain(mine.pick, lengths)
    assert ops(explanation) == ["T", "reshape", "__getitem__"]
    assert [step.sources(1) for step in explanation.steps[1:]] == [
        [("input", (0, 1))],
        [("input", (1,))],
    ]
    assert sw.explain(lengths).steps[0].sources((1, 1)) == [("storage", (4,))]
