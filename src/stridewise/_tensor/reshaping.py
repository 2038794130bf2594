"""Whether a layout can be seen in another shape without moving data, and why not."""

from functools import lru_cache
from math import prod

from .._errors import ImpossibleView, ShapeError
from .._rules.layout import Layout, checked_shape, row_major
from .arguments import Ints


# Loops view the same few shapes again and again. The keys hold only plain ints, since a cache
# cannot tell 2 from 2.0, and no offset, so that all rows of a batch share one entry.
@lru_cache(maxsize=1024)
def reshaped(shape: Ints, strides: Ints, wanted: Ints) -> tuple[Ints, Ints | None]:
    """The wanted shape with any -1 filled in, and its strides, or None if only a copy will do."""
    wanted = _inferred(shape, wanted)
    if 0 in shape:
        return wanted, strides if wanted == shape else row_major(wanted)
    found = _fit(shape, strides, wanted)
    return wanted, None if isinstance(found, str) else found


def _inferred(shape: Ints, wanted: Ints) -> Ints:
    count = prod(shape)
    known = prod(checked_shape(tuple(size for size in wanted if size != -1)))
    unknowns = wanted.count(-1)
    if unknowns > 1:
        raise ShapeError(f"only one size can be -1, but the shape is {wanted}")
    if unknowns and known == count == 0:
        raise ShapeError(f"the -1 in {wanted} could be any size, as there are no elements")
    fits = known and count % known == 0 if unknowns else known == count
    if not fits:
        raise ShapeError(f"shape {wanted} cannot hold the {count} elements of shape {shape}")
    return tuple(count // known if size == -1 else size for size in wanted)


def _fit(shape: Ints, strides: Ints, wanted: Ints) -> Ints | str:
    """The new strides, or in words the two dims that would have to merge and cannot.

    From the right, each new dim is cut out of a run of evenly spaced elements. While the run does
    not divide by that size, the next old dim has to extend it. For (4, 3) with strides (1, 4) seen
    as (2, 2, 3): the run of 3 at step 4 gives the last dim, then the run of 4 at step 1 gives two.
    """
    old_dims = [dim for dim, size in enumerate(shape) if size > 1]
    found = []
    run, inner = 1, 0
    step = strides[-1] if strides else 1
    for size in reversed(wanted):
        while run % size:
            outer = old_dims.pop()
            if run == 1:
                step = strides[outer]
            elif strides[outer] != run * step:
                return (
                    f"merging dims {outer} and {inner} needs stride[{outer}] = {shape[inner]} * "
                    f"{strides[inner]} = {run * step}, but it is {strides[outer]}"
                )
            run *= shape[outer]
            inner = outer
        found.append(step if size > 1 else abs(step))
        run //= size
        step *= size
    return tuple(found[::-1])


def impossible_view(
    op: str, layout: Layout, asked: Ints, itemsize: int, options: str = ""
) -> ShapeError:
    """The error for a shape that `reshaped` found no strides for."""
    shape, strides, _ = layout
    sizes = ", ".join(map(str, asked))
    problem = ImpossibleView(
        f"{op}({sizes}{options}) is impossible for shape {shape} with strides {strides}",
        str(_fit(shape, strides, _inferred(shape, asked))),
        f"Use reshape({sizes}), which copies {layout.numel() * itemsize} bytes.",
    )
    return ShapeError(problem, op="")  # the problem names the call itself


def reinterpreted(layout: Layout, old_size: int, new_size: int) -> Layout:
    """The same bytes as elements of another size: the last dim grows or shrinks to suit."""
    if old_size == new_size:
        return layout
    shape, strides, offset = layout
    call = f"reading {old_size}-byte elements as {new_size}-byte ones"
    if not shape or strides[-1] != 1:
        raise ShapeError(f"{call} needs a last dim of stride 1, but the strides are {strides}")
    counts = (shape[-1], offset, *strides[:-1])
    if any(count * old_size % new_size for count in counts):
        raise ShapeError(
            f"{call} needs the last size, the offset and the other strides to divide by "
            f"{new_size // old_size}, but they are {shape[-1]}, {offset} and {strides[:-1]}"
        )
    last, offset, *outer = (count * old_size // new_size for count in counts)
    return Layout(checked_shape((*shape[:-1], last)), (*outer, 1), offset)
