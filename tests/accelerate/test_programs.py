"""Random programs mean the same with and without us. `PROGRAMS=5000` runs more of them."""

import multiprocessing
import os
import random
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from itertools import combinations

import pytest

import stridewise as sw
from tests.accelerate.conftest import set_widths
from tests.accelerate.programs import ENTRIES, ROWS, WIDTH, Program

torch = pytest.importorskip("torch")

from torch.utils.checkpoint import checkpoint  # noqa: E402

pytestmark = [pytest.mark.usefixtures("any_size"), pytest.mark.filterwarnings("ignore")]

PROGRAMS = int(os.environ.get("PROGRAMS", "400"))

SETTINGS = {
    "plain": nullcontext,
    "block": nullcontext,
    "checkpoint": nullcontext,
    "threads": nullcontext,
    "fork": nullcontext,
    "autocast": partial(torch.autocast, "cpu"),
    "no_grad": torch.no_grad,
    "inference_mode": torch.inference_mode,
}


def failure(error):
    """Its class, and the line of the program that it came from."""
    frames = traceback.extract_tb(error.__traceback__)
    return type(error).__name__, [frame.lineno for frame in frames if frame.filename == "<string>"]


def described(tensors):
    assert {type(tensor) for tensor in tensors} <= {torch.Tensor}
    places = [(x.untyped_storage().data_ptr(), x.storage_offset()) for x in tensors]
    return {
        "values": [x.detach().clone() for x in tensors],
        "facts": [
            (x.stride(), x.storage_offset(), x.requires_grad, x.is_inference()) for x in tensors
        ],
        "aliases": [a[0] == b[0] for a, b in combinations(places, 2)],
    }


def loss(tensors, generator):
    noise = partial(torch.randn, generator=generator)
    return sum((x * noise(x.shape)).square().sum() for x in tensors if x.requires_grad)


def outcome(function, seed, setting):
    """What a caller can see: the results, its arguments afterwards, and then their gradients."""
    rng, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    integers = partial(torch.randint, generator=generator)
    dtype = torch.float32 if setting == "autocast" else torch.float64
    # Small whole numbers, which tie.
    leaves = [
        integers(-2, 3, shape).to(dtype).requires_grad_(rng.random() < 0.7)
        for shape in [(ROWS, WIDTH), (ROWS, WIDTH), (ENTRIES,), (ENTRIES, WIDTH)]
    ]
    x, y, w, e = (leaf.clone() for leaf in leaves)
    y = x[:] if rng.random() < 0.15 else y
    i, j, k = (integers(low, ROWS, (ENTRIES,)) for low in (0, 0, -ROWS))
    kept, seen = [], {}
    try:
        with SETTINGS[setting]():
            results = [*function(x, y, w, e, i, j, k, kept), *kept, w, e]
        seen["results"] = described([*results, i, j])
        if rng.random() < 0.2 and setting != "inference_mode":
            rng.choice(results).detach().zero_()
            seen["after a write"] = described(results)
        trained = [leaf for leaf in leaves if leaf.requires_grad]
        if torch.is_tensor(total := loss(results, generator)):
            second = rng.random() < 0.4
            gradient = partial(torch.autograd.grad, inputs=trained, materialize_grads=True)
            first = gradient(total, create_graph=second)
            seen["first order"] = [x.detach().clone() for x in first]
            assert {type(x) for x in first} == {torch.Tensor}
            if second and torch.is_tensor(total := loss(first, generator)):
                seen["second order"] = list(gradient(total))
    except (RuntimeError, IndexError, TypeError, ValueError, BufferError) as error:
        seen["error"] = failure(error)
    return seen


def assert_same(found, expected, setting):
    assert found.get("error") == expected.get("error")
    assert found.keys() == expected.keys()
    for stage in expected.keys() - {"error"}:
        ours, theirs = found[stage], expected[stage]
        if isinstance(theirs, dict):
            assert (ours["facts"], ours["aliases"]) == (theirs["facts"], theirs["aliases"])
            ours, theirs = ours["values"], theirs["values"]
        # Sums cancel, so rounding is relative to the largest value. Some pass through float32.
        scale = max(float(x.nan_to_num(0, 0, 0).abs().max()) for x in theirs) + 1
        tolerance = scale * (0.05 if setting == "autocast" else 1e-6)
        torch.testing.assert_close(
            ours,
            theirs,
            rtol=0,
            atol=tolerance,
            equal_nan=True,
            msg=lambda text, s=stage: f"{s}: {text}",
        )


def in_a_block(program, *args):
    with sw.accelerate():
        return program(*args)


def checkpointed(program, *args):
    """The second run must start from the same arguments, whatever the first did to them."""

    def run(*tensors):
        return program(*(x.clone() for x in tensors), [])

    return checkpoint(run, *args[:-1], use_reentrant=False)


def seeded(program, seed, *args):
    torch.manual_seed(seed)
    return program(*args)


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_a_random_program(seed, monkeypatch):
    if seed % 3 == 0:  # the rows are then narrow, and so are stored and multiplied in other ways
        set_widths(monkeypatch, 2 * WIDTH)
    setting = random.Random(-seed).choices(list(SETTINGS), [10, 2, 2, 1, 0.5, 2, 1, 2])[0]
    source, names = Program(seed, smooth=setting == "autocast").source, {}
    if setting == "threads":  # they would draw from one generator in turn
        source = source.replace("F.dropout(", "F.alpha_dropout(")
    print(setting, source[source.index("def program") :], file=sys.stderr)
    exec(source, names)
    plain = names["program"]
    fast = partial(in_a_block, plain) if setting == "block" else sw.accelerate(plain)
    if setting == "checkpoint":
        plain, fast = partial(checkpointed, plain), partial(checkpointed, fast)
    expected = outcome(partial(seeded, plain, seed), seed, setting)

    def check():
        for _ in range(2):  # an index is new, and then sorted
            assert_same(outcome(partial(seeded, fast, seed), seed, setting), expected, setting)

    if setting == "threads":
        with ThreadPoolExecutor(3) as pool:
            for done in [pool.submit(check) for _ in range(3)]:
                done.result()
    else:
        check()
    if setting == "fork" and not torch.cuda.is_available():  # then autograd refuses a fork
        child = multiprocessing.get_context("fork").Process(
            target=lambda: (torch.set_num_threads(1), check())
        )
        child.start()
        child.join(60)
        assert child.exitcode == 0


def test_the_programs_are_fused_and_seldom_fail(capsys):
    fused = failed = 0
    for seed in range(50):
        exec(Program(seed).source, names := {})
        failed += "results" not in outcome(
            sw.accelerate(names["program"], report=True), seed, "plain"
        )
        fused += "\n    fused" in capsys.readouterr().out
    assert fused >= 35 and failed <= 15
