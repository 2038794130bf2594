"""Random programs of gathers, row-wise ops, scatters, writes and escapes."""

import random

ROWS, ENTRIES, WIDTH = 5, 9, 4

HEADER = """\
import copy, ctypes, pickle
import numpy as np
import torch
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint
from torch.utils.dlpack import from_dlpack, to_dlpack

class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2
    @staticmethod
    def backward(ctx, grad):
        return grad * 2

def lent(x):
    return x.detach().view(torch.int16) if x.dtype is torch.bfloat16 else x.detach()

def program(x, y, w, e, i, j, k, kept):
    early = [lent(t).numpy() for t in (x, y, w, e)]
"""


class Program:
    """Tables are [ROWS, WIDTH], messages [ENTRIES, WIDTH], and weights and indices [ENTRIES].

    A `smooth` program has no op that would turn a difference in rounding into a large one.
    """

    def __init__(self, seed, smooth=False):
        self.rng, self.lines, self.smooth = random.Random(seed), [], smooth
        self.tables, self.messages, self.weights = ["x", "y"], [], ["w"]
        kinds = {
            self.gather: 1,
            self.row_op: 3,
            self.scatter: 2,
            self.chain: 6,
            self.softmax: 0 if smooth else 1,
            self.dot: 1,
            self.linear: 3 if smooth else 1.5,
            self.columns: 1.5,
            self.sparse: 0 if smooth else 0.3,
            self.alias: 1,
            self.view: 1,
            self.write: 2,
            self.escape: 1,
            self.checkpoint: 0.7,
            self.mistake: 0.15,
        }
        self.gather()
        for kind in self.rng.choices(list(kinds), list(kinds.values()), k=self.rng.randint(2, 7)):
            kind()
        self.scatter()
        returned = [x for x in self.messages + self.weights if self.rng.random() < 0.12]
        self.lines.append(f"return {', '.join(returned + self.tables)}")
        self.source = HEADER + "".join(f"    {line}\n" for line in self.lines)

    def one(self, *choices):
        return self.rng.choice(choices)

    def recent(self, names):
        return names[-1] if self.rng.random() < 0.6 else self.rng.choice(names)

    def define(self, names, expression):
        names.append(f"t{len(self.lines)}")
        self.lines.append(f"{names[-1]} = {expression}")

    def index(self):
        return "k" if self.rng.random() < 0.02 else self.one("i", "j")

    def gather(self):
        table, index = self.recent(self.tables), self.index()
        spelling = self.one(
            f"{table}[{self.one(index, index, 'k')}]",
            f"{table}[{index}, :]",
            f"{table}.index_select(-2, {index})",
            f"torch.index_select(input={table}, dim=0, index={index}.int())",
            f"torch.gather({table}, 0, {index}[:, None].expand(-1, {WIDTH}))",
            f"{table}.view({ROWS}, 2, -1)[{index}].flatten(1)",
            f"{table}[None][:, {index}][0]",
            self.one(f"F.embedding({index}, {table})", f"F.embedding({index}, {table}, 1)"),
            self.one(
                f"{table}.gather(0, {index}[:, None].repeat(1, {WIDTH}))",
                f"{table}[{index}[:, None], torch.arange({WIDTH})]",
                f"{table}.t()[:, {index}].t()",
            ),
        )
        self.define(self.messages, spelling)

    def row_op(self):
        m, w = self.recent(self.messages), self.recent(self.weights)
        other = self.one(
            f"{w}[:, None]",
            f"{w}.view(-1, 1)",
            f"{w}[:, None].expand(-1, {WIDTH})",
            f"x[:, :1][{self.index()}]",
            self.one("2", "x[0]", "w[0]", "e"),
            self.one(*self.messages),
        )
        spellings = [
            f"{m} * {other}",
            f"{other} * {m}",
            f"{m} {self.one('+', '-')} {other}",
            f"{m}.{self.one('mul_', 'add_', 'sub_')}({other})",
            f"{m} / ({w}[:, None].detach().abs() * 0 + {self.one(2, 4)})",
            f"{m} * {w}[:, None].float()",
            f"({m}.view({ENTRIES}, 2, -1) * e[:, :2, None]).view_as({m})",
            self.one(f"-{m}", f"{m}.clone()", f"torch.ones_like({m})", f"{m}.add(e, alpha=2)"),
        ]
        if not self.smooth:
            activation = self.one(
                "sigmoid", "tanh", "silu", "gelu", "elu", "softplus", "hardtanh", "selu"
            )
            positive = self.one("exp", "expm1", "log", "sqrt", "rsqrt", "reciprocal")
            spellings += [
                self.one(f"{m}.relu()", f"{m}.relu_()", f"F.leaky_relu({m}, 0.5)", f"{m}.abs()"),
                self.one(f"F.{activation}({m})", f"{m} ** 2", f"{m}.float().to({m}.dtype)"),
                self.one(
                    f"({m}.sigmoid() + 1).{positive}()", f"({m}.tanh() + 2) ** 1.5", f"1 - {m}"
                ),
                self.one(
                    f"{m}.masked_fill(({m} <= 0).logical_or({m} == 1), 3)",
                    f"{m} * ({m} != 1)",
                    f"{m}.minimum(e)",
                    f"{m}.sgn()",
                ),
                self.one(
                    f"torch.where({m} > 0, {m}, {other})",
                    f"{m}.clamp(-1, 1)",
                    f"F.dropout({m})",
                    f"torch.maximum({m}, {self.one(*self.messages)})",
                ),
            ]
        self.define(self.messages, self.one(*spellings))

    def dot(self):
        a, b = self.recent(self.messages), self.one(*self.messages)
        self.define(
            self.weights,
            self.one(
                f"({a} * {b}).sum(-1)",
                f"{a}.sum(1)",
                f"{a}.mean(1)",
                f"{a}.view(-1, 2, 2).sum(1)[:, 1]",
                f"({a}.abs() + 1).norm({self.one(1, 2)}, -1)",
            ),
        )
        if self.rng.random() < 0.3:
            self.define(self.tables, f"x + {a}.sum({self.one('', '0', '(0, 1), True')})")

    def linear(self):
        bias, ends = self.one("None", "x[0]"), f"{self.recent(self.messages)}, x[i] - x[j]"
        names = self.one(self.tables, self.messages, self.messages)
        spellings = [f"F.linear({self.recent(names)}, y[:{WIDTH}], {bias})"]
        if names is self.messages:
            spellings += [
                f"F.linear(torch.cat([{ends}, e], 1), y[:{WIDTH}].repeat(1, 3), {bias})",
                f"F.linear({self.one(self.recent(names), 'e')}[:, :2], y[:{WIDTH}, 2:], {bias})",
                f"{self.recent(names)} @ ({self.one(*names)}.t() @ {self.one('e', *names)}) / 32",
            ]
        self.define(names, self.one(*spellings))
        # A mean gives thirds. Sums of those tie by chance, and no longer do in another order.
        self.smooth |= any("'mean'" in line for line in self.lines)

    def columns(self):
        a, b = self.recent(self.messages), self.one("e", *self.messages)
        self.define(
            self.messages,
            self.one(
                f"torch.cat([{a}[:, 1:], {b}[:, :1]], -1)",
                f"torch.stack([{a}[:, :2], {b}[:, 2:]], {self.one(1, 2)}).flatten(1)",
                f"torch.cat([{a}, {b}], 1)[:, 3:7]",
                f"{a}[:, 2, None] * {b}",
                f"({a}.view(-1, 2, 2).sum(1, keepdim=True) * {b}.view(-1, 2, 2)).flatten(1)",
            ),
        )

    def sparse(self):
        matrix = f"torch.sparse_coo_tensor(torch.stack([i, j]), w.detach().clone(), ({ROWS},) * 2)"
        layout = self.one("", ".to_sparse_csr()")
        self.define(self.tables, f"torch.sparse.mm({matrix}{layout}, {self.recent(self.tables)})")

    def scatter(self):
        m, index = self.recent(self.messages), self.index()
        shape = f"({ROWS}, {WIDTH})"
        base = self.one(
            f"{m}.new_zeros({shape})",
            f"{m}.new_zeros({shape})",
            f"{m}.new_full({shape}, 1.0)",
            f"torch.zeros_like({self.one(*self.tables)}, dtype={m}.dtype)",
            f"{self.one(*self.tables)}.to({m}.dtype)",
        )
        wide, in_place = f"{index}.view(-1, 1).expand_as({m})", self.one("", "_")
        own = f"include_self={self.one(True, False)}"
        calls = [
            f"scatter_add{in_place}(0, {wide}, {m})",
            f"index_add{in_place}(0, {index}, {m}, alpha={self.one(1, 1, -2)})",
            f"index_put{in_place}(({self.one(index, 'k')},), {m}, accumulate=True)",
            f"scatter_reduce{in_place}(0, {wide}, {m}, '{self.one('sum', 'mean')}', {own})",
        ]
        if not self.smooth:
            reducer = self.one("amax", "mean", "prod")
            calls += [
                f"scatter_reduce{in_place}(0, {wide}, {m}, '{self.one('amax', 'amin')}', {own})",
                f"scatter_reduce{in_place}(0, {wide} + 0, {m}, '{reducer}', {own})",
                f"index_reduce{in_place}(0, {index}, {m}, '{reducer}', {own})",
            ]
        call = self.one(*calls)
        if in_place and self.rng.random() < 0.5:  # the base's own name lives on
            self.define(self.tables, base)
            if self.rng.random() < 0.2:
                self.alias()
            self.lines.append(f"{self.tables[-1]}.{call}")
        else:
            self.define(self.tables, f"{base}.{call}")

    def chain(self):
        self.gather()
        steps = [
            self.write,
            self.view,
            self.row_op,
            self.write,
            self.row_op,
            self.columns,
            self.linear,
            self.escape,
        ]
        for step in steps:
            if self.rng.random() < (0.55 if step == self.row_op else 0.15):
                step()
        self.scatter()

    def softmax(self):
        scores, index, steps = self.recent(self.messages), self.one("i", "j"), []
        zeros = f"{scores}.new_zeros({ROWS}, {WIDTH})"
        peaks = f"index_reduce_(0, {index}, {scores}.detach(), 'amax', include_self=False)"
        self.define(steps, f"{zeros}.{peaks}")
        self.define(steps, f"({scores} - {steps[0]}[{index}]).exp()")
        if self.rng.random() < 0.2:
            self.write()
        self.define(steps, f"{zeros}.index_add(0, {index}, {steps[1]}) + 1e-16")
        self.define(self.messages, f"{steps[1]} / {steps[2]}.index_select(0, {index})")

    def alias(self):
        table = self.recent(self.tables)
        self.define(
            self.tables,
            self.one(
                f"{table}[:]",
                f"{table}.detach()",
                f"{table}.contiguous()",
                f"F.dropout({table}, training=False)",
                f"{table}.t().contiguous().t()",
                f"{table}.t().reshape(-1).view({WIDTH}, {ROWS}).t()",
            ),
        )

    def view(self):
        m = self.recent(self.messages)
        self.define(
            self.messages,
            self.one(
                f"{m}.view_as({m})",
                f"{m}.unsqueeze(1).squeeze(1)",
                f"{m}.reshape({ENTRIES}, 2, 2).flatten(1)",
                f"{m}.detach()",
                f"{m}.data",
                f"{m}[...]",
                f"{m}.t().t()",
                f"{m}[:, 1:2].expand(-1, {WIDTH})",
            ),
        )

    def write(self):
        target = self.recent(self.one(self.tables, self.messages, self.messages, self.weights))
        index = self.one("i", "j")
        self.lines.append(
            self.one(
                f"{target}.add_(1)",
                f"{target}[0] = 2",
                f"{target}[1:3].mul_(2)",
                f"{target}.data.mul_(-2)",
                f"lent({target}).numpy()[1] = 0",
                f"np.from_dlpack(lent({target}))[2] = 0",
                f"from_dlpack(to_dlpack({target}))[3] = 1",
                f"early[{self.rng.randrange(4)}][1:4] = 0",
                f"with torch.no_grad(): torch.neg({target}, out={target})",
                self.one(f"{index}[1:3] = 0", f"{index}.data[4] = 1", f"{index}.numpy()[5] = 2"),
            )
        )

    def escape(self):
        m = self.recent(self.messages)
        if self.rng.random() < 0.4:
            self.lines.append(self.one(f"kept.append({m})", f"kept.append({m}[:, 1:])"))
            return
        same = f"dtype={m}.dtype"
        self.define(
            self.messages,
            self.one(
                f"torch.tensor({m}.tolist(), {same})",
                f"pickle.loads(pickle.dumps({m}.detach()))",
                f"copy.deepcopy({m}.detach())",
                f"torch.frombuffer(bytearray(ctypes.string_at("
                f"(held := {m}.contiguous()).data_ptr(), {m}.nbytes)), {same}).view({m}.shape)",
                f"Double.apply({m})",
                f"{m}.as_subclass(torch.Tensor)",
                f"torch.cat([{m}[:4], {m}[4:]])",
            ),
        )

    def checkpoint(self):
        body = (
            "lambda t, w, i, j: torch.zeros_like(t).index_add(0, j, t[i] * w[:, None].to(t.dtype))"
        )
        operands = f"{self.recent(self.tables)}, {self.recent(self.weights)}, i, j"
        self.define(self.tables, f"checkpoint({body}, {operands}, use_reentrant=False)")

    def mistake(self):
        m = self.recent(self.messages)
        self.lines.append(
            self.one(
                f"x[i + {ROWS - 1}]",
                f"x.index_add(0, j + {ROWS - 1}, {m}.to(x.dtype))",
                f"{m} * w[:3, None]",
                f"{m}.view({ENTRIES}, 3)",
                f"x.half().index_add(0, j, {m})",
                f"{m}.sum(2)",
                f"x.index_add(0, j[1:], {m})",
                f"{m}.mul_(e[None])",
            )
        )
