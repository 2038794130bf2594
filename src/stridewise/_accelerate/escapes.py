"""Turning one of our tensor subclasses into a plain `torch.Tensor`, once it has real memory."""

from typing import Any

import torch
from torch import Tensor

from .._hosts.torch import private

_OWN_ATTRIBUTES = ("_stridewise", "_has_storage")


class _Save(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        ctx.save_for_backward(tensor)
        return torch.empty(0, device="cpu")


def _view(wrapper: Tensor) -> Tensor:
    """A plain view of all of it, which autograd knows as such."""
    with private.unobserved(), torch.inference_mode(wrapper.is_inference()):
        return torch.ops.aten.alias.default(wrapper)


def twin(wrapper: Tensor) -> Tensor:
    """A plain tensor with the same memory, version counter, attributes and `grad_fn`.

    Unlike a view, it is the very node of the autograd graph that the wrapper is, so a gradient with
    respect to it includes the uses that the wrapper has had.
    """
    with private.unobserved(), torch.inference_mode(wrapper.is_inference()):
        result = values = _view(wrapper).detach()
        if wrapper.grad_fn is not None:
            # Autograd gives whatever a hook unpacks the place of the tensor that it saved.
            with torch.autograd.graph.saved_tensors_hooks(lambda _: values, lambda saved: saved):
                output = _Save.apply(wrapper)
            (result,) = output.grad_fn.saved_tensors
        elif wrapper.requires_grad:
            result.requires_grad_().grad = wrapper.grad
    vars(result).update({k: x for k, x in vars(wrapper).items() if k not in _OWN_ATTRIBUTES})
    return result


def _plain_gradient(grad: Tensor | None) -> Tensor | None:
    return _view(grad) if hasattr(grad, "_stridewise") else grad


def make_plain(wrapper: Tensor, has_aliases: bool = False) -> None:
    """Change the object itself, so that every reference to it now leads to a plain tensor.

    If the program holds other views of the same memory, it becomes one more view, since autograd
    must see a later write through any of them.
    """
    if wrapper.requires_grad and wrapper.grad_fn is None:
        return  # a leaf's gradient would go on arriving at the wrapper
    plain = twin(wrapper)
    if has_aliases:
        attributes, plain = vars(plain), _view(wrapper)
        vars(plain).update(attributes)
    retains_grad = wrapper.retains_grad
    if retains_grad:
        grad = wrapper.grad
        twin(wrapper).retain_grad()  # which displaces the weak reference that would stop the swap
    if wrapper.requires_grad:
        wrapper.register_hook(_plain_gradient)
    private.swap_tensors(wrapper, plain)
    if retains_grad:
        wrapper.retain_grad()
        wrapper.grad = grad
