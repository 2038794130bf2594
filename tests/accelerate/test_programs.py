"""Random programs of picks, scales, scatters and writes mean the same with and without us."""

import os
import random
import sys

import pytest

import stridewise as sw

torch = pytest.importorskip("torch")

pytestmark = [pytest.mark.usefixtures("any_size"), pytest.mark.filterwarnings("ignore")]

PROGRAMS = int(os.environ.get("PROGRAMS", "120"))
ROWS, ENTRIES, WIDTH = 5, 9, 3


class Program:
    """Tables are [ROWS, WIDTH], messages [ENTRIES, WIDTH], and weights and indices [ENTRIES]."""

    def __init__(self, seed):
        self.rng, self.lines = random.Random(seed), []
        self.tables, self.messages, self.weights = ["x", "y"], [], ["w"]
        kinds = [
            self.pick,
            self.scale,
            self.scatter,
            self.chain,
            self.softmax,
            self.alias,
            self.write,
        ]
        self.pick()
        for kind in self.rng.choices(kinds, [1, 2, 3, 5, 1, 1, 2], k=self.rng.randint(2, 7)):
            kind()
        self.scatter()
        kept = [x for x in self.messages if self.rng.random() < 0.1] + self.tables
        self.lines.append(f"return {', '.join(kept)}")
        self.source = "def program(x, y, w, i, j, k):\n    " + "\n    ".join(self.lines)

    def one(self, *choices):
        return self.rng.choice(choices)

    def recent(self, names):
        return names[-1] if self.rng.random() < 0.6 else self.rng.choice(names)

    def define(self, names, expression):
        names.append(f"t{len(self.lines)}")
        self.lines.append(f"{names[-1]} = {expression}")

    def index(self):
        return "k" if self.rng.random() < 0.04 else self.one("i", "j")

    def pick(self):
        table, index = self.recent(self.tables), self.index()
        spelling = self.one(
            f"{table}[{self.one(index, 'k')}]",
            f"{table}[{index}, :]",
            f"{table}.index_select(-2, {index})",
            f"torch.gather({table}, 0, {index}[:, None].expand(-1, {WIDTH}))",
            f"{table}.gather(0, {index}[:, None].repeat(1, {WIDTH}))",
            f"{table}[{index}[:, None], torch.arange({WIDTH})]",
        )
        self.define(self.messages, spelling)

    def scale(self):
        m, w = self.recent(self.messages), self.recent(self.weights)
        factor = self.one(
            f"{w}[:, None]", f"{w}.view(-1, 1)", "2", "x[0]", "w[0]", self.one(*self.messages)
        )
        spelling = self.one(
            f"{m} * {factor}",
            f"{factor} * {m}",
            f"{m}.mul_({w}[:, None])",
            f"{m} / ({w}[:, None].abs() + 2)",
            f"{m} * {w}[:, None].float()",
        )
        self.define(self.messages, spelling)

    def scatter(self):
        m, index = self.recent(self.messages), self.index()
        shape = f"({ROWS}, {WIDTH})"
        base = self.one(
            f"{m}.new_zeros({shape})",
            f"{m}.new_zeros({shape})",
            f"{m}.new_full({shape}, 1.0)",
            f"torch.zeros_like({self.one(*self.tables)})",
            self.one(*self.tables),
        )
        wide, in_place = f"{index}.view(-1, 1).expand_as({m})", self.one("", "_")
        own = f"include_self={self.one(True, False)}"
        call = self.one(
            f"scatter_add{in_place}(0, {wide}, {m})",
            f"index_add{in_place}(0, {index}, {m}, alpha={self.one(1, 1, -2)})",
            f"index_put{in_place}(({self.one(index, 'k')},), {m}, accumulate=True)",
            f"scatter_reduce{in_place}(0, {wide}, {m}, '{self.one('sum', 'mean')}', {own})",
            f"scatter_reduce{in_place}(0, {wide}, {m}, '{self.one('amax', 'amin')}', {own})",
            f"scatter_reduce{in_place}(0, {wide} + 0, {m}, '{self.one('amax', 'mean')}', {own})",
            f"index_reduce{in_place}(0, {index}, {m}, '{self.one('amax', 'mean', 'prod')}', {own})",
        )
        if in_place and self.rng.random() < 0.5:  # the base's own name lives on
            self.define(self.tables, base)
            if self.rng.random() < 0.2:
                self.alias()
            self.lines.append(f"{self.tables[-1]}.{call}")
        else:
            self.define(self.tables, f"{base}.{call}")

    def chain(self):
        self.pick()
        for step in (self.write, self.scale, self.write):
            if self.rng.random() < (0.6 if step == self.scale else 0.15):
                step()
        self.scatter()

    def softmax(self):
        w, index, steps = self.recent(self.weights), self.one("i", "j"), []
        zeros, scores = f"w.new_zeros({ROWS})", self.one(w, f"{w}.detach()")
        self.define(
            steps, f"{zeros}.scatter_reduce_(0, {index}, {scores}, 'amax', include_self=False)"
        )
        self.define(steps, f"({w} - {steps[0]}[{index}]).exp()")
        if self.rng.random() < 0.2:
            self.write()
        self.define(
            steps, f"{zeros}.index_add(0, {index}, {steps[1]}){self.one('', ' + 1e-16', ' + 1')}"
        )
        self.define(
            self.weights, f"{steps[1]} / {steps[2]}.index_select(0, {self.one(index, index, 'j')})"
        )
        if self.rng.random() < 0.2:
            self.weights.insert(0, steps[1])

    def alias(self):
        table = self.recent(self.tables)
        self.define(
            self.tables,
            self.one(
                f"{table}[:]",
                f"{table}.detach()",
                f"{table}.contiguous()",
                f"torch.nn.functional.dropout({table}, training=False)",
                f"{table}.t().contiguous().t()",
            ),
        )

    def write(self):
        target = self.recent(self.one(self.tables, self.tables, self.messages, self.weights))
        self.lines.append(
            self.one(
                f"{target}.add_(1)",
                f"{target}[0] = 2",
                f"torch.nn.functional.relu({target}, True)",
                f"with torch.no_grad(): torch.neg({target}, out={target})",
                f"{self.one('i', 'j')}[1:3] = 0",
            )
        )


def outcome(function, seed):
    """What a caller can see: the results, its arguments afterwards, and then their gradients."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    shapes = [(ROWS, WIDTH), (ROWS, WIDTH), (ENTRIES,)]
    # Small whole numbers, which tie.
    leaves = [
        torch.randint(-2, 3, shape).double().requires_grad_(rng.random() < 0.7) for shape in shapes
    ]
    x, y, w = (leaf.clone() for leaf in leaves)
    y = x[:] if rng.random() < 0.15 else y
    i, j, k = (torch.randint(low, ROWS, (ENTRIES,)) for low in (0, 0, -ROWS))
    try:
        results = [*function(x, y, w, i, j, k), w, i, j]
    except (RuntimeError, IndexError) as error:
        return IndexError if isinstance(error, IndexError) else RuntimeError, None
    seen = [(t.detach().clone(), t.stride(), t.requires_grad) for t in results]
    losses = [(t * torch.randn(t.shape, dtype=t.dtype)).sum() for t in results if t.requires_grad]
    if rng.random() < 0.3:
        rng.choice(results).detach().zero_()
    try:
        trained = [leaf for leaf in leaves if leaf.requires_grad]
        return seen, losses and torch.autograd.grad(sum(losses), trained, materialize_grads=True)
    except RuntimeError:  # something that was saved has changed
        return seen, None


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_a_random_program(seed, capsys):
    program, names = Program(seed), {"torch": torch}
    exec(program.source, names)
    fast = sw.accelerate(names["program"], report=True)
    print(program.source, file=sys.stderr)
    expected, gradients = outcome(names["program"], seed)
    for _ in range(3):  # an index is new, then sorted, and then known
        found, our_gradients = outcome(fast, seed)
        if isinstance(expected, type):
            assert found is expected
            continue
        torch.testing.assert_close(found, expected, equal_nan=True)
        if gradients is not None:
            # Some weights pass through float32.
            torch.testing.assert_close(
                our_gradients, gradients, rtol=1e-5, atol=1e-5, equal_nan=True
            )
    # Had tracing failed, torch would have run it all, and there would be no report.
    assert isinstance(expected, type) or capsys.readouterr().out
