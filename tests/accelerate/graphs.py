"""What the tests of `accelerate` share."""

import copy

import torch

import stridewise as sw


def sums(x, sources, targets):
    return torch.zeros_like(x).index_add(0, targets, x[sources])


def graph(edges=130_000, width=8):
    """Large enough to be fused. Sums of these whole numbers are exact."""
    return torch.randint(9, (50, width)).double(), *(torch.randint(50, (edges,)) for _ in range(2))


def largest_allocation(call):
    """In bytes, as torch's profiler sees it."""
    with torch.profiler.profile(profile_memory=True) as profile:
        call()
    # The raw events, since `events()` nets all that an op allocates against all that it frees.
    return max(event.nbytes() for event in profile.profiler.kineto_results.events())


def _mapped(function, value):
    if isinstance(value, tuple | list):
        return tuple(_mapped(function, x) for x in value)
    if isinstance(value, dict):
        return {key: _mapped(function, x) for key, x in value.items()}
    return function(value) if isinstance(value, torch.Tensor) else value


def results(model, arguments):
    """The outputs, and their gradients for the parameters and for each float argument."""
    inputs, outputs = [], []

    def trainable(x):
        if x.is_floating_point() and x.layout == torch.strided:
            inputs.append(x := x.clone().requires_grad_())
        return x

    torch.manual_seed(1)
    _mapped(outputs.append, model(*_mapped(trainable, arguments)))
    assert {type(x) for x in outputs} == {torch.Tensor}
    losses = [x.sin().sum() for x in outputs if x.requires_grad]
    if not losses:
        return outputs, None
    parameters = model.parameters() if isinstance(model, torch.nn.Module) else ()
    wanted = [*inputs, *(x for x in parameters if x.requires_grad)]
    return outputs, torch.autograd.grad(sum(losses), wanted, materialize_grads=True)


def check(model, arguments, **tolerance):
    """It agrees with itself unaccelerated. What was fused is left in the report."""
    fast = sw.accelerate(copy.deepcopy(model), report=True)
    for _ in range(3):  # an index is new, then sorted, and then known
        torch.testing.assert_close(
            results(fast, arguments), results(model, arguments), equal_nan=True, **tolerance
        )
