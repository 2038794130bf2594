"""Random chains of layout operations, and indexing, against torch."""

import itertools
import random
from operator import itemgetter, methodcaller

import pytest

import stridewise as sw
from tests.tensor.peers import assert_same, both, ours, torch


def factors(rng, count):
    sizes = []
    for _ in range(rng.randrange(4)):
        sizes.append(rng.choice([n for n in range(1, count + 1) if count % n == 0] or [0, 2]))
        count //= sizes[-1] or 1
    sizes.append(rng.choice([count, count, -1, -1, count + 1]))
    rng.shuffle(sizes)
    return sizes


def random_call(rng, shape, count):
    def dim():
        return rng.randint(-len(shape) - 1, len(shape))

    def small():
        return rng.randint(-1, 4)

    def part():
        bounds = [rng.choice([None, rng.randint(-5, 5)]) for _ in range(2)]
        return rng.choice([small(), None, slice(*bounds), slice(*bounds, rng.randint(0, 3))])

    rank = rng.randrange(4)
    key = [part() for _ in range(rank)]
    key.insert(rng.randint(0, rank), rng.choice([..., slice(None)]))
    wider = [small()] * rng.randrange(2) + [small() if n == 1 else n for n in shape]
    # Negative sizes can leave torch with a broken shape, so they are in test_limits.py alone.
    sizes = [abs(small()) for _ in range(rank)]
    calls = [
        ("view", factors(rng, count)),
        ("view", *factors(rng, count)),
        ("reshape", factors(rng, count)),
        ("permute", rng.sample(range(len(shape)), len(shape))),
        ("transpose", dim(), dim()),
        ("expand", wider),
        ("squeeze",),
        ("squeeze", dim()),
        ("unsqueeze", dim()),
        ("narrow", dim(), small(), small()),
        ("select", dim(), small()),
        ("unfold", dim(), small(), small()),
        ("as_strided", sizes, [small() for _ in range(rank)], small()),
        ("flatten", dim(), dim()),
        ("resize_", sizes),
        ("t",),
        ("contiguous",),
        ("clone",),
    ]
    return itemgetter(tuple(key)) if rng.random() < 0.15 else methodcaller(*rng.choice(calls))


@pytest.mark.parametrize("seed", range(24))
def test_chains_match_torch(seed):
    rng = random.Random(seed)
    for _ in range(150):
        shape = [rng.choice([1, 2, 3, 4, 6]) for _ in range(rng.randrange(5))]
        first = theirs = torch.arange(torch.Size(shape).numel()).view(shape)
        our_first = mine = ours(theirs)
        for _ in range(12):
            call = random_call(rng, mine.shape, mine.numel())
            before = theirs.untyped_storage().nbytes() // 8
            results = both(call, theirs, mine)
            if results:
                got, expected = results
                shared = expected.untyped_storage() is theirs.untyped_storage()
                assert (got.storage() is mine.storage(), got is mine) == (
                    shared,
                    expected is theirs,
                )
                if shared:  # Torch leaves what it grew by uninitialised.
                    torch.empty(0, dtype=torch.long).set_(theirs.untyped_storage())[before:] = 0
                mine, theirs = results
            assert_same(mine, theirs)
            assert mine.storage().nbytes() == theirs.untyped_storage().nbytes()
        assert_same(our_first, first)


PARTS = [1, -5, slice(1, None), None, True, False, [1, 0], [[0], [-1]], [], [0, 9], [0, 1, 1]]
PARTS += [torch.tensor(1), torch.tensor([True, False, True]), torch.eye(3) > 0, ...]


@pytest.mark.parametrize("first", range(len(PARTS)))
def test_index_arrays_and_assignment_match_torch(first):
    for rest in itertools.product(PARTS, repeat=2):
        key = (PARTS[first], *rest)
        if sum(part is ... for part in key) > 1:
            continue
        theirs = torch.arange(81).view(3, 3, 3, 3).transpose(0, 2)
        mine, our_key = ours(theirs), ours(key)
        try:
            expected = theirs[key]
        except IndexError:
            with pytest.raises(IndexError):
                mine[our_key]
            continue
        if not expected.numel() and any(part is PARTS[9] for part in key):
            with pytest.raises(sw.IndexRangeError):  # Torch checks no index of an empty result.
                mine[our_key]
            continue
        assert_same(mine[our_key], expected, layout=False)
        theirs[key] += 100
        mine[our_key] += 100
        assert_same(mine, theirs)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32, torch.float64, torch.complex128])
def test_viewing_as_a_dtype_matches_torch(dtype):
    base = torch.arange(32.0).view(4, 8)
    for theirs in (base, base.t(), base[1:, 4:], base[:, 1:5], base[:, :3], base[0, 0]):
        mine = ours(theirs)
        try:
            expected = theirs.view(dtype)
        except RuntimeError:
            with pytest.raises(sw.ShapeError):
                mine.view(ours(dtype))
        else:
            assert_same(mine.view(ours(dtype)), expected)
            assert mine.view(dtype=ours(dtype)).untyped_storage() is mine.untyped_storage()
