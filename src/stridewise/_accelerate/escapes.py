"""Turning one of our tensor subclasses into a plain `torch.Tensor`, once it has real memory."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._frameworks.torch import private

_OWN_ATTRIBUTES = ("_stridewise", "_stridewise_view", "_has_storage", "_is_parameter")


class _Save(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        ctx.save_for_backward(tensor)
        return torch.empty(0, device="cpu")


def plain_view(wrapper: Any) -> Tensor:
    """A plain view of all of it, which autograd knows as such, so they share a version counter."""
    wrapper.write_out("")
    is_inference = wrapper.is_inference()
    with private.unobserved(), torch.inference_mode(is_inference), private.without_dispatch():
        return torch.ops.aten.alias.default(wrapper)


def _lacks_history(view: Tensor) -> bool:
    """Whether it is a view that was made under `no_grad`, of a tensor that needs a gradient."""
    try:
        return bool(private.is_view(view) and view.requires_grad and view.grad_fn is None)
    except RuntimeError:  # which torch raises for such a view once its base has changed
        return True


def _view_of(base: Tensor, view: Tensor) -> Tensor:
    """The same view of another tensor over the same memory."""
    with (
        torch.inference_mode(view.is_inference()),
        torch.set_grad_enabled(not _lacks_history(view)),
    ):
        return base.as_strided(view.shape, view.stride(), view.storage_offset())


def twin(wrapper: Tensor) -> Tensor:
    """A plain tensor with the same memory, version counter, attributes and `grad_fn`.

    Unlike a view, it is the very node of the autograd graph that the wrapper is, so a gradient with
    respect to it includes the uses that the wrapper has had.
    """
    with private.unobserved(), torch.inference_mode(wrapper.is_inference()):
        if _lacks_history(wrapper):
            return _view_of(twin(private.base_of(wrapper)), wrapper)
        result = values = plain_view(wrapper).detach()
        if wrapper.grad_fn is not None:
            # Autograd gives whatever a hook unpacks the place of the tensor that it saved.
            with torch.autograd.graph.saved_tensors_hooks(lambda _: values, lambda saved: saved):
                output = _Save.apply(wrapper)
            (result,) = output.grad_fn.saved_tensors
        elif wrapper.requires_grad:
            result.requires_grad_().grad = wrapper.grad
    return _with_attributes(result, wrapper)


def _with_attributes(plain: Tensor, wrapper: Tensor) -> Tensor:
    vars(plain).update({k: x for k, x in vars(wrapper).items() if k not in _OWN_ATTRIBUTES})
    return plain


def plain_gradient(grad: Tensor | None) -> Tensor | None:
    return plain_view(grad) if grad is not None and hasattr(grad, "_stridewise") else grad


def make_plain(wrapper: Tensor, plain: Tensor | None = None) -> None:
    """Change the object itself, so that every reference to it now leads to a plain tensor: by
    default, its twin. Where torch forbids that, it stays a subclass that has real memory."""
    has_history = not _lacks_history(wrapper) and wrapper.grad_fn is not None
    is_leaf = wrapper.requires_grad and not has_history and not private.is_view(wrapper)
    if is_leaf and private.is_shared(wrapper):
        return  # it is in a graph already, and its gradient will arrive at the wrapper
    plain = twin(wrapper) if plain is None else plain
    retains_grad = wrapper.retains_grad
    grad = wrapper.grad if retains_grad else None
    if has_history:
        # Hooks belong to the node, so they can be added through a twin that is then dropped.
        other = twin(wrapper)
        other.register_hook(plain_gradient)
        # The node's hook for `retain_grad` refers weakly to the wrapper, and torch swaps no tensor
        # that has such a reference. A node has only one of these hooks, so this removes it.
        if retains_grad:
            other.retain_grad()
    private.swap_tensors(wrapper, plain)
    if retains_grad:
        wrapper.retain_grad()
        wrapper.grad = grad


def make_all_plain(wrappers: Sequence[Tensor]) -> None:
    """Views of one base stay so, since autograd must see a later write through any of them."""
    families: dict[int, tuple[Tensor, list[Tensor]]] = {}
    for wrapper in wrappers:
        base = private.base_of(wrapper)
        families.setdefault(id(base), (base, []))[1].append(wrapper)
    for base, family in families.values():
        if len(family) == 1:
            make_plain(family[0])
            continue
        plain = twin(base)
        for view in (wrapper for wrapper in family if wrapper is not base):
            is_rebuilt = view.dtype == base.dtype and not view.retains_grad
            make_plain(view, _with_attributes(_view_of(plain, view), view) if is_rebuilt else None)
        if any(wrapper is base for wrapper in family):
            make_plain(base, plain)
