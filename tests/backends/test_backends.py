"""Every primitive and reducer on every backend, against the same loops and with the same checks."""

import pickle
import weakref
from dataclasses import dataclass, fields, replace

import numpy as np
import pytest

import stridewise as sw
from stridewise import _native as native
from stridewise._api.registry import OPERATIONS
from stridewise._backends import backend as backends
from stridewise._backends.cpu import CPU
from stridewise._dispatch import run
from stridewise._errors import ArgumentError, OutOfRange, UnsupportedError
from stridewise._primitives.aggregate import AGGREGATE
from stridewise._primitives.copy import COPY
from stridewise._primitives.cumsum import GROUP_CUMSUM
from stridewise._primitives.gather import GATHER
from stridewise._primitives.grouped import OnGroups
from stridewise._primitives.keyed import KEYED_GATHER, KEYED_SCATTER
from stridewise._primitives.last_entry import LAST_ENTRY
from stridewise._primitives.nunique import GROUP_NUNIQUE
from stridewise._primitives.primitive import Primitive, Role
from stridewise._primitives.quantile import GROUP_QUANTILE
from stridewise._primitives.row_dot import ROW_DOT
from stridewise._primitives.scatter import SCATTER
from stridewise._primitives.softmax import GROUP_SOFTMAX
from stridewise._primitives.topk import GROUP_TOPK
from stridewise._primitives.winners import WINNERS
from stridewise._rules.index_rule import BY_ELEMENT, BY_ROW
from stridewise._rules.keys import Positions, read_key
from stridewise._rules.reducers import (
    ASSIGN,
    MAX,
    PROD,
    REDUCERS,
    STATISTICS,
    SUM,
    Vjp,
    reducer_named,
)
from tests import reference
from tests.api.aggregate.loops import Call
from tests.api.labels import loops
from tests.keys import by_numpy
from tests.machines import take_the_device_route
from tests.padding import to_spare, with_spare

torch = pytest.importorskip("torch")
da = pytest.importorskip("dask.array")

from torch._subclasses.fake_tensor import FakeTensorMode  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402


@dataclass
class Case:
    primitive: Primitive
    operands: tuple
    loops: object  # gives the results

    def __repr__(self):
        options = {
            field.name: getattr(self.primitive, field.name) for field in fields(self.primitive)
        }
        return "-".join(f"{name}={x}" for name, x in options.items() if x and name != "key")


def cases(rows=4):
    """Values are small whole numbers, so there are ties and zeros, and sums are exact."""
    rng, count = np.random.default_rng(0), 3 * rows
    table, source, weight = (rng.integers(-1, 3, (n, 2)) * 1.0 for n in (rows, count, count))
    groups, take = rng.integers(rows - 1, size=(2, count))  # so the last group is empty
    cells, fill = rng.integers(rows - 1, size=(count, 2)), np.array([7.0, 8.0])

    yield Case(COPY, (table.T,), lambda x: x)
    yield Case(GATHER, (table, cells), lambda x, i: reference.gather(x, 0, i))
    yield Case(GATHER.along(0, rule=BY_ROW), (table, groups), lambda x, i: x[i])
    for reducer in REDUCERS:
        reduce = next(iter(reducer.spellings), None)
        for rule, index in [(BY_ROW, groups), (BY_ELEMENT, cells)]:
            loop = reference.index_scatter if rule.by_row else reference.scatter
            for own in (True, False) if reduce else (True,):
                yield Case(
                    SCATTER.along(0, rule=rule, reducer=reducer, include_self=own),
                    (table, index, source, None),
                    lambda x, i, s, _, loop=loop, r=reduce, own=own: loop(x, 0, i, s, r, own),
                )
        for arg in {False, reducer.vjp is Vjp.WINNER} if reduce else ():
            yield Case(
                AGGREGATE.along(0, reducer=reducer, size=rows, return_arg=arg),
                (table, groups, take, weight, fill, None),
                lambda x, g, t, w, f, _, r=reduce, arg=arg: reference.aggregate(
                    x, g, r, 0, rows, t, w, f
                )[: 1 + arg],
            )
    yield Case(
        SCATTER.along(0, rule=BY_ROW, scalar_source=True),
        (table, groups, np.array(5.0), None),
        lambda x, i, s, _: reference.index_scatter(x, 0, i, np.full(source.shape, s)),
    )
    key = read_key((slice(None), groups), (2, rows), Positions, torch_rules=False)[0]
    yield Case(KEYED_GATHER.along(0, key=key), (table.T, groups - rows), lambda x, i: x[:, i])
    for method, reducer in {"set": ASSIGN, "add": SUM, "multiply": PROD, "max": MAX}.items():
        yield Case(
            KEYED_SCATTER.along(0, key=key, reducer=reducer),
            (table.T, source.T, groups - rows),
            lambda x, v, i, method=method: by_numpy(method, x, (slice(None), i), v),
        )
    for log in (False, True):
        yield Case(
            GROUP_SOFTMAX.along(0, size=rows, log=log),
            (source, groups),
            lambda x, g, log=log: reference.group_softmax(x, g, 0, log),
        )
    for name in ("max", "last", "average"):
        with_nans = np.where(table == 2, np.nan, table)
        yield Case(
            AGGREGATE.along(0, reducer=reducer_named(name, STATISTICS), size=rows, skipna=True),
            (with_nans, groups, take, weight + 2, fill, None),
            lambda x, g, t, w, f, _, name=name: Call(
                x, g, (name,), 0, rows, t, w, f, None, True, 1, None
            ).expected(name),
        )
    yield Case(
        ROW_DOT.along(0, shape=(count,)),
        (table, groups, table[::-1], take),
        lambda a, i, b, j: (a[i] * b[j]).sum(1),
    )
    yield Case(LAST_ENTRY.along(0, size=rows), (cells,), last_entries)
    arg = reference.aggregate(table, groups, "amax", 0, rows, take, weight)[1]
    for towards in ("table", "src", "weight"):
        factors = {"table": table + 1, "src": table, "weight": weight, towards: None}
        yield Case(
            WINNERS.along(0, towards=towards, src_shape=table.shape, weight_shape=weight.shape),
            (arg, take, *factors.values()),
            through_winners,
        )
    yield from cases_within_groups(source, groups, rows)
    yield from cases_with_padding(table, source, weight, groups, take, cells)


def cases_within_groups(source, groups, rows):
    fill, with_nans = np.array(7.0), np.where(source == 2, np.nan, source)
    for src, skipna in [(source, False), (with_nans, True)]:
        options = {"size": rows, "skipna": skipna}
        yield Case(
            GROUP_QUANTILE.along(0, qs=(0.5, 0.25), stacked=True, **options),
            (src, groups, fill, None),
            lambda x, g, f, _, own=options: loops.quantile(x, g, q=(0.5, 0.25), fill=f, **own),
        )
        yield Case(
            GROUP_NUNIQUE.along(0, **options),
            (src, groups, None, None),
            lambda x, g, *_, own=options: loops.nunique(x, g, **own),
        )
        yield Case(
            GROUP_TOPK.along(0, k=3, largest=skipna, **options),
            (src, groups, fill, None),
            lambda x, g, f, _, s=skipna: loops.topk(x, g, rows, 3, s, s, fill=f),
        )
        yield Case(
            GROUP_CUMSUM.along(0, **options),
            (src, groups, fill, None),
            lambda x, g, f, _, own=options: loops.cumsum(x, g, fill=f, **own),
        )


def cases_with_padding(table, source, weight, groups, take, cells):
    """One value is negative and one is in range. The loops see only the entries that are left."""
    rows, fill = len(table), np.array(7.0)
    for ignored in (-100, 1):
        g, t, c = (np.where(x == 1, ignored, x) for x in (groups, take, cells))
        for rule, index in [(BY_ROW.ignoring(ignored), g), (BY_ELEMENT.ignoring(ignored), c)]:
            spare = to_spare(index, ignored, rows)
            picks = reference.index_select if rule.by_row else reference.gather
            yield Case(
                GATHER.along(0, rule=rule),
                (table, index, fill),
                lambda x, i, f, loop=picks, spare=spare: loop(with_spare(x, 0, f), 0, spare),
            )
            for reducer in REDUCERS if ignored < 0 else [ASSIGN]:
                loop = reference.index_scatter if rule.by_row else reference.scatter
                yield Case(
                    SCATTER.along(0, rule=rule, reducer=reducer),
                    (table, index, source, None),
                    lambda x, i, s, _, loop=loop, r=reducer, spare=spare: loop(
                        with_spare(x, 0), 0, spare, s, *r.spellings[:1]
                    )[:-1],
                )
        used = (g != ignored) & (t != ignored)
        for reducer in REDUCERS[1:] if ignored < 0 else [SUM]:
            yield Case(
                AGGREGATE.along(
                    0, reducer=reducer, size=rows, ignored_group=ignored, ignored_take=ignored
                ),
                (table, g, t, weight, fill, None),
                lambda x, g, t, w, f, _, r=reducer.spellings[0], used=used: reference.aggregate(
                    x, g[used], r, 0, rows, t[used], w[used], f
                )[0],
            )
    key = read_key((groups,), table.shape, Positions, torch_rules=False)[0]
    for ignored in (-100, -3):
        index, spare = np.where(groups == 1, ignored, groups), to_spare(groups, 1, rows)
        yield Case(
            KEYED_GATHER.along(0, key=key, ignored=ignored),
            (table, index, fill),
            lambda x, i, f, spare=spare: with_spare(x, 0, f)[spare],
        )
        yield Case(
            KEYED_SCATTER.along(0, key=key, ignored=ignored, reducer=PROD),
            (table, source, index),
            lambda x, v, i, spare=spare: by_numpy("multiply", with_spare(x, 0), spare, v)[:-1],
        )


def last_entries(index):
    last = np.empty_like(index)
    for e, f in np.ndindex(index.shape):
        last[e, f] = np.flatnonzero(index[:, f] == index[e, f])[-1]
    return last


def through_winners(arg, take, table, src, weight):
    result = np.zeros((len(take) if weight is None else len(arg), 2))
    for (g, f), e in np.ndenumerate(arg):
        if e >= 0:
            places = [(table, (g, f)), (src, (take[e], f)), (weight, (e, f))]
            (own,) = (at for factor, at in places if factor is None)
            result[own] += np.prod([factor[at] for factor, at in places if factor is not None])
    return result


CASES = list(cases())
each_case = pytest.mark.parametrize("case", CASES, ids=repr)
LAZY = (
    type(GATHER),
    type(SCATTER),
    type(AGGREGATE),
    type(KEYED_GATHER),
    type(KEYED_SCATTER),
    type(GROUP_SOFTMAX),
    OnGroups,
)
WITH_GRADIENT_OF_FILL = type(AGGREGATE), type(GROUP_QUANTILE)  # the others' is a number


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def tensors(operands, device="cpu"):
    return tuple(x if x is None else torch.tensor(x.copy(), device=device) for x in operands)


@pytest.fixture(params=["cpu", "decomposed", "cuda", "dask"])
def execute(request, monkeypatch):
    """Runs a primitive on NumPy operands, by one backend."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    if request.param == "decomposed":
        take_the_device_route(monkeypatch)

    def on_backend(primitive, operands):
        if request.param == "cpu":
            return as_tuple(run(primitive, operands))
        if request.param == "dask":
            lazy = tuple(x if x is None else da.from_array(x, 3) for x in operands)
            if (
                list(primitive.roles)[-1] == "fill" and operands[-1].ndim == 0
            ):  # a gather's is a number
                lazy = (*lazy[:-1], operands[-1])
            return da.compute(*as_tuple(run(primitive, lazy)), scheduler="sync")
        # Only a recorded overwrite promises which write wins on a device.
        primitive = primitive.recorded if isinstance(primitive, type(SCATTER)) else primitive
        results = run(primitive, tensors(operands, "cuda" if request.param == "cuda" else "cpu"))
        return tuple(result.cpu().numpy() for result in as_tuple(results))

    on_backend.name = request.param
    return on_backend


def concrete(kind):
    """The kinds that have no children."""
    own = set() if kind.__subclasses__() else {kind}
    return own.union(*map(concrete, kind.__subclasses__()))


def test_the_cases_cover_every_primitive_and_reducer():
    assert {type(case.primitive) for case in CASES} == concrete(Primitive)
    assert {reducer.name for reducer in REDUCERS} == set(native.module.reducers)
    assert {type(op.primitive) for op in OPERATIONS.values() if op.primitive} <= concrete(Primitive)


def spoiled(case, name, change):
    operands = dict(zip(case.primitive.roles, case.operands, strict=True))
    return tuple((operands | {name: change(operands[name])}).values())


def bad_operands(case):
    """Wrong in dtype or in shape, which every backend must say in the same words."""
    for (name, role), operand in zip(case.primitive.roles.items(), case.operands, strict=True):
        if operand is not None and role is Role.INDEX:
            yield sw.DTypeError, spoiled(case, name, lambda x: x * 1.0)
            if case.primitive.name not in ("last_entry", "at"):  # which take any shape
                yield sw.ShapeError, spoiled(case, name, lambda x: x[..., None, None])
        elif operand is not None and role is Role.VALUES:
            yield sw.DTypeError, spoiled(case, name, lambda x: x.astype(complex))
            yield sw.ShapeError, spoiled(case, name, lambda x: np.stack([x] * 5, -1))


@each_case
def test_results_ties_and_bad_inputs(case, execute):
    primitive = case.primitive
    if execute.name == "dask" and not isinstance(primitive, LAZY):
        with pytest.raises(UnsupportedError, match="no lazy form"):
            execute(primitive, case.operands)
        return
    expected = as_tuple(case.loops(*case.operands))
    for ours, theirs in zip(execute(primitive, case.operands), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-14, atol=1e-15, strict=True)

    if primitive.name == "winners":  # its operands come from an aggregate, never from a user
        return
    for error, operands in bad_operands(case):
        with pytest.raises(error) as on_cpu:
            run(primitive, operands)
        with pytest.raises(error) as here:
            execute(primitive, operands)
        assert str(here.value) == str(on_cpu.value)
    # On a device it is torch that checks an index's values. A GPU would not survive it.
    spared = execute.name == "cuda" or (execute.name, primitive.name) == (
        "decomposed",
        "last_entry",
    )
    error = (IndexError, RuntimeError) if execute.name == "decomposed" else sw.IndexRangeError
    for name in (name for name, role in primitive.roles.items() if role is Role.INDEX):
        for shift in () if spared else (-9, 19):
            with pytest.raises(error, match=r"out of (range|bounds|DATA bounds)"):
                execute(primitive, spoiled(case, name, lambda x, shift=shift: x + shift))


def gradients(case, only=None, make=tensors, order=2):
    """Of the float operands, or of `only` one: the first order, and then the second."""
    operands = dict(zip(case.primitive.roles, make(case.operands), strict=True))
    leaves = [
        x.requires_grad_()
        for name, x in operands.items()
        if x is not None and x.is_floating_point() and only in (None, name)
        if name != "fill" or isinstance(case.primitive, WITH_GRADIENT_OF_FILL)
        if not isinstance(case.primitive, type(GROUP_NUNIQUE))
    ]
    results = as_tuple(run(case.primitive, tuple(operands.values())))[:1]
    found = []
    for _ in range(order if leaves else 0):
        loss = sum((result * result).sum() for result in results)
        results = torch.autograd.grad(loss, leaves, create_graph=True, materialize_grads=True)
        found.append(results)
    return found


@each_case
def test_gradients_are_the_same_on_a_device_ties_included(case, monkeypatch):
    expected = gradients(case)
    take_the_device_route(monkeypatch)
    torch.testing.assert_close(gradients(case), expected)


class Counting(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.ops = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.ops.append(str(function))
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("number", range(len(CASES)), ids=list(map(repr, CASES)))
def test_plans_and_gradients_run_on_fake_tensors_in_a_fixed_number_of_ops(number):
    """A fake tensor has no values, so whatever branched on data would raise."""
    traces = []
    for rows in (5, 500, 50_000):
        case = SHAPES_ONLY[rows][number]
        with FakeTensorMode(), Counting() as counting:
            found = gradients(case, make=empty_like_each)
            result = as_tuple(run(case.primitive, empty_like_each(case.operands)))[0]
        traces.append(counting.ops)
    assert traces[0] == traces[1] == traces[2]
    assert result.numel() >= 50_000
    assert len(found) == (2 if result.is_floating_point() else 0)


def empty_like_each(operands):
    return tuple(
        x if x is None else torch.empty(x.shape, dtype=getattr(torch, x.dtype.name))
        for x in operands
    )


class ShapesOnly(dict):
    def __missing__(self, rows):
        with pytest.MonkeyPatch.context() as patch:  # the loops would take minutes
            patch.setattr(reference, "aggregate", lambda x, *_: (x, np.zeros(x.shape, int)))
            return self.setdefault(rows, list(cases(rows)))


SHAPES_ONLY = ShapesOnly()


def test_an_unknown_reducer_raises_at_every_level(execute):
    x, index = np.ones(2), np.zeros(2, int)
    mode = replace(SUM, name="mode", spellings=("mode",))
    for call in [
        lambda: sw.index_reduce(x, 0, index, x, "mode"),
        lambda: sw.aggregate(x, index, "assign"),
        lambda: execute(SCATTER.along(0, reducer=mode), (x, index, x, None)),
        lambda: execute(
            AGGREGATE.along(0, reducer=mode, size=1), (x, index, None, None, x[:1], None)
        ),
        lambda: execute(
            AGGREGATE.along(0, reducer=ASSIGN, size=1), (x, index, None, None, x[:1], None)
        ),
    ]:
        with pytest.raises(
            ArgumentError, match=r"reduce must be sum, prod, mean, amax( or|,) amin"
        ):
            call()
    with pytest.raises(ValueError, match="reducer"):
        native.module.reduce(x, 0, index, x, reducer=len(REDUCERS))


def test_the_cache_of_plans_is_bounded_and_keeps_no_array():

    for length in range(backends.MOST_PROGRAMS + 10):
        x, groups = np.zeros(length), sw.Groups(np.zeros(length, int), 1)
        assert sw.aggregate(x, groups).shape == (1,)
    assert 0 < len(CPU.programs) <= backends.MOST_PROGRAMS
    alive = [weakref.ref(x), weakref.ref(groups._data)]
    del x, groups
    assert [ref() for ref in alive] == [None, None]


def test_a_cached_plan_serves_only_calls_that_are_alike():
    x, index = np.arange(4).reshape(2, 2), np.array([1, 0])
    assert sw.index_select(x, 1, index).tolist() == [[1, 0], [3, 2]]
    for dim in (True, 1.0):
        with pytest.raises(sw.DTypeError, match="dim must be an integer"):
            sw.index_select(x, dim, index)
    dim = torch.tensor(1)
    sw.index_select(x, dim, index)
    assert sw.index_select(x, dim.zero_(), index).tolist() == [[2, 3], [0, 1]]
    labelled = x.view(np.dtype(int, metadata={"unit": "m"}))
    assert sw.index_select(labelled, 1, index).dtype.metadata == {"unit": "m"}
    sums = [sw.index_add(np.array([-0.0]), 0, [0], [1], alpha=zero) for zero in (0.0, -0.0)]
    assert np.signbit(sums).tolist() == [[False], [True]]


def test_an_error_carries_its_facts_through_a_pickle():
    with pytest.raises(sw.IndexRangeError) as caught:
        sw.index_fill(np.zeros((1, 3)), -1, [0, -1], 1)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.op, error.problem) == ("index_fill", OutOfRange("index", (1,), -1, 1, 3))
    assert error.args == (str(caught.value),) == (f"index_fill: {error.problem}",)
