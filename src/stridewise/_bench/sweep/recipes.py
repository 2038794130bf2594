"""What one random call is, and how it is drawn."""

import math
import random
from dataclasses import dataclass, replace

import numpy as np

from ..._rules.dtypes import extended_float
from ..._rules.shapes import replaced

Shape = tuple[int, ...]
SMALLEST, LARGEST = 10_000, 50_000_000  # bytes

GATHERS = ("gather", "index_select")
OVERWRITES = ("index_copy", "scatter")
SUMS = ("index_add", "scatter_add")
OPS = ("contiguous", *GATHERS, *OVERWRITES, *SUMS, "scatter_reduce")
BY_ELEMENT = ("gather", "scatter", "scatter_add", "scatter_reduce")
PATTERNS = ("uniform", "sorted", "constant", "Zipf")
# Each choice with its odds.
FLOATS = {"float32": 5, "float64": 2, "float16": 1, "bfloat16": 1}
DTYPES = FLOATS | {"int64": 1, "int32": 1, "uint8": 1}
RANKS = {1: 2, 2: 4, 3: 3, 4: 2, 5: 1}
LAYOUTS = {"packed": 4, "permuted": 2, "sliced": 1, "stepped": 1}
COPY_LAYOUTS = {"permuted": 6, "sliced": 1, "stepped": 1}


@dataclass(frozen=True)
class Layout:
    """`order` lists the dims from the outermost in memory to the innermost.

    The innermost is the first half of a longer dim if "sliced", and every other element if
    "stepped".
    """

    kind: str
    order: Shape

    def __str__(self) -> str:
        return f"stored as {_listed(self.order)}" if self.kind == "permuted" else self.kind


@dataclass(frozen=True)
class Recipe:
    number: int  # also the seed of its data
    op: str
    dtype: str
    shape: Shape
    layout: Layout
    on_torch: bool  # whether stridewise is given tensors rather than NumPy arrays
    dim: int = 0
    entries: int = 0  # the index's length along `dim`
    pattern: str = "uniform"
    index_dtype: str = "int64"
    expanded: bool = False  # an index by element that is a 1-D index with stride 0 elsewhere
    source_layout: Layout | None = None
    reduce: str | None = None
    include_self: bool = True
    in_place: bool = False

    @property
    def moved_shape(self) -> Shape:
        """The shape of a scatter's source, or else of the result."""
        return (
            self.shape if self.op == "contiguous" else replaced(self.shape, self.dim, self.entries)
        )

    @property
    def by_row(self) -> bool:
        """Whether a 1-D index says it all."""
        return self.op not in BY_ELEMENT or self.expanded or len(self.shape) == 1

    @property
    def nbytes(self) -> int:
        """The call's size: its input, its index, and its source or else its result."""
        moved = math.prod(self.moved_shape)
        index = (self.entries if self.by_row else moved) * np.dtype(self.index_dtype).itemsize
        return (math.prod(self.shape) + moved) * dtype_named(self.dtype).itemsize + index

    @property
    def name(self) -> str:
        op = self.op + "_" * self.in_place
        if self.op == "scatter_reduce":
            op += f" {self.reduce}" + ("" if self.include_self else " without self")
        parts = [f"#{self.number} {op}", f"{self.dtype} {_listed(self.shape)} {self.layout}"]
        if self.op != "contiguous":
            index = f"{self.pattern} {self.index_dtype}" + " expanded" * self.expanded
            parts.append(f"{self.entries} along dim {self.dim}, {index}")
        if self.source_layout and self.source_layout.kind != "packed":
            parts.append(f"source {self.source_layout}")
        return ", ".join([*parts, "tensors" if self.on_torch else "arrays"])


def dtype_named(name: str) -> np.dtype:
    return np.dtype(extended_float(name) if name == "bfloat16" else name)


def _listed(sizes: Shape) -> str:
    return f"[{','.join(map(str, sizes))}]"


def _weighted(rng: random.Random, odds: dict[str, int]) -> str:
    return rng.choices(list(odds), list(odds.values()))[0]


def _layout(rng: random.Random, rank: int, odds: dict[str, int]) -> Layout:
    kind, packed = _weighted(rng, odds), tuple(range(rank))
    if rank == 1 and kind != "stepped":
        kind = "packed"
    order = packed
    while kind == "permuted" and order == packed:
        order = tuple(rng.sample(packed, rank))
    return Layout(kind, order)


def _shape(rng: random.Random, rank: int, elements: float) -> Shape:
    """About so many elements, split unevenly, so that very short and very long dims both occur."""
    shares = [rng.expovariate(1) for _ in range(rank)]
    sizes = [max(2, elements ** (share / sum(shares))) for share in shares]
    # Powers of two are common in practice, and collide in the caches.
    return tuple(2 ** round(math.log2(n)) if rng.random() < 1 / 3 else round(n) for n in sizes)


def _with_index(rng: random.Random, recipe: Recipe) -> Recipe:
    rank = len(recipe.shape)
    dim = rng.randrange(rank)
    longer = recipe.shape[dim]
    shorter = max(2, round(longer ** rng.uniform(0.3, 1)))
    slots, entries = rng.sample([longer, shorter], 2)
    return replace(
        recipe,
        shape=replaced(recipe.shape, dim, slots),
        dim=dim,
        entries=entries,
        pattern=rng.choice(PATTERNS),
        index_dtype=_weighted(rng, {"int64": 3, "int32": 1}),
        expanded=recipe.op in BY_ELEMENT and rank > 1 and rng.random() < 1 / 4,
    )


def _with_source(rng: random.Random, recipe: Recipe) -> Recipe:
    reduce = "sum" if recipe.op in SUMS else None
    if recipe.op == "scatter_reduce":
        reduce = rng.choice(["sum", "prod", "amax", "amin"] + ["mean"] * (recipe.dtype in FLOATS))
    return replace(
        recipe,
        source_layout=_layout(rng, len(recipe.shape), LAYOUTS | {"packed": 12}),
        reduce=reduce,
        include_self=recipe.op != "scatter_reduce" or rng.random() < 1 / 2,
        in_place=rng.random() < 1 / 2,
    )


def draw(number: int) -> Recipe:
    """The ops take turns, sizes are uniform in their logarithm, and the rest is drawn by odds."""
    rng = random.Random(number)
    op, dtype = OPS[number % len(OPS)], _weighted(rng, DTYPES)
    while True:
        rank = rng.choices(list(RANKS), list(RANKS.values()))[0]
        layout = _layout(rng, rank, COPY_LAYOUTS if op == "contiguous" else LAYOUTS)
        nbytes = SMALLEST * (LARGEST / SMALLEST) ** rng.random()
        shape = _shape(rng, rank, nbytes / dtype_named(dtype).itemsize)
        recipe = Recipe(number, op, dtype, shape, layout, on_torch=rng.random() < 1 / 2)
        if op != "contiguous":
            recipe = _with_index(rng, recipe)
        if op not in ("contiguous", *GATHERS):
            recipe = _with_source(rng, recipe)
        nothing_to_copy = op == "contiguous" and layout.kind == "packed"
        if SMALLEST <= recipe.nbytes <= LARGEST and not nothing_to_copy:
            return recipe
