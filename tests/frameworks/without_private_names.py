"""Tries each feature with some of torch's private names hidden, as if a release had renamed them.

Each argument is a list of names with commas between. For each, it prints a line of JSON: the
features that raised, with their errors. A wrong result ends the program.
"""

import json
import os
import sys
from contextlib import ExitStack, contextmanager, nullcontext
from functools import reduce
from types import SimpleNamespace
from unittest import mock

import torch
import torch._dynamo
from torch.fx.experimental.proxy_tensor import make_fx

INDEX = torch.tensor([2, 0, 2])
ATTENTION = torch.nn.MultiheadAttention(4, 1).eval()
LARGE = torch.zeros(1 << 21, dtype=torch.int64)


class Gone:
    def __get__(self, instance, owner):
        raise AttributeError


class Without:
    def __init__(self, real, name):
        self.real, self.name = real, name

    def __getattr__(self, name):
        if name == self.name:
            raise AttributeError(name)
        return getattr(self.real, name)


@contextmanager
def hidden(path):
    """Torch needs the name itself, so it is hidden only while stridewise looks it up."""
    *owners, name = path.removesuffix(".__get__").split(".")
    owner = reduce(getattr, owners, torch)
    if owner in (torch.Tensor, torch.UntypedStorage):
        patch = mock.patch.object(owner, name, Gone())
    elif owner is torch:
        patch = mock.patch.object(torch, name, None)
    else:
        parent = reduce(getattr, owners[:-1], torch)
        patch = mock.patch.object(parent, owners[-1], Without(owner, name))
    with patch:
        yield


def gradient(function, x):
    return torch.autograd.grad(function(x.requires_grad_()).square().sum(), x)[0]


def neighbour_sums(x):
    rows = x[LARGE]
    return torch.cat([x.index_add(0, LARGE, rows), rows[:2]])


def on_a_view(ops, x):
    y = x * 1
    ops.index_add_(y[1:], 0, INDEX, x[:3])
    return y


def on_a_negated_view(ops, x):
    return ops.index_add_(torch.complex(x, x).conj().imag, 0, INDEX, x[:3])


def features(ops):
    def pick(x):
        return ops.index_select(x, 0, INDEX)

    def watched(call):
        with ops.explain():
            return call()

    class Model(torch.nn.Module):
        def forward(self, x):
            return pick(x)

    return {
        "plain": pick,
        "accelerate": lambda x: gradient(ops.accelerate(neighbour_sums), x.outer(x)),
        "explain": lambda x: watched(lambda: pick(torch.einsum("i,j->i", x, x))),
        "attention": lambda x: watched(lambda: ATTENTION(*[x[None]] * 3)[0]),
        "large": lambda x: sum(ops.index_select(x + n, 0, LARGE) for n in range(3)),
        "in place": lambda x: ops.index_add_(x, 0, INDEX, torch.ones(3)),
        "backward": lambda x: gradient(pick, x),
        "view": lambda x: gradient(lambda x: on_a_view(ops, x), x),
        "negated": lambda x: on_a_negated_view(ops, x),
        "vmap": lambda x: torch.vmap(pick)(x.outer(x)),
        "grad": torch.func.grad(lambda x: pick(x).square().sum()),
        "make_fx": lambda x: make_fx(pick)(x * 7)(x),
        "export": lambda x: torch.export.export(Model(), (x * 7,)).module()(x),
        "compile": torch.compile(pick, fullgraph=True, backend="aot_eager"),
    }


def results(calls):
    for name, call in calls.items():
        try:
            yield name, call(torch.arange(1.0, 5.0))
        except Exception as error:
            yield name, error


def try_without(paths, expected):
    with ExitStack() as hiding:
        for path in paths:
            hiding.enter_context(hidden(path))
        import stridewise as sw
        from stridewise._frameworks.torch import private

    assert not any(private.FOUND[path] for path in paths), paths
    outcomes = dict(results(features(sw)))
    errors = {name: str(each) for name, each in outcomes.items() if isinstance(each, Exception)}
    for name in outcomes.keys() - errors:
        assert torch.equal(outcomes[name], expected[name]), (paths, name)
    print(json.dumps(errors), flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)  # OpenMP would hang after a fork
    torchs = SimpleNamespace(
        index_select=torch.index_select,
        index_add_=torch.Tensor.index_add_,
        explain=nullcontext,
        accelerate=lambda model: model,
    )
    expected = dict(results(features(torchs)))
    torch.compiler.reset()
    for paths in sys.argv[1:]:
        if (child := os.fork()) == 0:
            try_without(paths.split(","), expected)
            os._exit(0)
        if os.waitpid(child, 0)[1] != 0:
            sys.exit(1)
