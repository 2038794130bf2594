"""Random keys that NumPy accepts, and what NumPy does with them."""

import numpy as np

from tests.arrays import pick, scrambled

UFUNCS = {"add": np.add, "multiply": np.multiply, "min": np.minimum, "max": np.maximum}


def random_table_shape(rng):
    return tuple(
        pick(rng, [1, 2, 3, 3, 4, 5, 9]) * (rng.random() > 0.02) for _ in range(rng.integers(5))
    )


def random_slice(rng, size):
    ends = [pick(rng, [None, None, int(rng.integers(-size - 1, size + 2))]) for _ in range(2)]
    return slice(*ends, pick(rng, [None, None, None, 2, -1, -2, 7]))


def random_values_shape(rng, shape):
    """One that broadcasts to `shape`."""
    kept = shape[pick(rng, [0, 0, int(rng.integers(len(shape) + 1))]) :]
    return tuple(size if rng.random() < 0.8 else 1 for size in kept)


def random_positions(rng, size, common):
    low = pick(rng, [0, -size])
    index = np.asarray(rng.integers(low, size, random_values_shape(rng, common)))
    dtype = pick(rng, [np.int64, np.int64, np.int32, np.int8] + [np.uint8, np.uint64] * (low == 0))
    return (
        index.tolist() if index.size and rng.random() < 0.2 else scrambled(rng, index.astype(dtype))
    )


def random_key(rng, shape):
    while True:
        common = tuple(pick(rng, [0, *[1, 2, 3, 4, 7] * 6]) for _ in range(rng.integers(1, 4)))
        items, dim = [], 0
        while dim < len(shape) and rng.random() > 0.1:
            size, choice = shape[dim], rng.random()
            if choice < 0.08:
                items.append(pick(rng, [None, None, True, np.True_, False]))
            elif choice < 0.16 and not any(item is ... for item in items):
                items.append(...)
                dim += int(rng.integers(len(shape) - dim + 1))
            elif choice < 0.26:
                items.append(np.asarray(rng.random(shape[dim : dim + rng.integers(1, 3)]) < 0.6))
                dim += items[-1].ndim
            else:
                if choice < 0.48 or not size:
                    items.append(random_slice(rng, size))
                elif choice < 0.6:
                    items.append(pick(rng, [int, np.int16])(rng.integers(-size, size)))
                else:
                    items.append(random_positions(rng, size, common))
                dim += 1
        key = items[0] if len(items) == 1 and rng.random() < 0.7 else tuple(items)
        try:
            np.empty(shape, bool)[key]
        except IndexError:  # masks that do not broadcast, or parts that an ellipsis has shifted
            continue
        return key


def by_numpy(method, x, key, values):
    """On the cells' flat numbers, since NumPy does not promise the order of an assignment."""
    result, cells = np.array(x, order="C"), np.arange(x.size).reshape(x.shape)[key]
    flat, values = result.reshape(-1), np.broadcast_to(values, np.shape(cells)).ravel()
    if method == "set":
        for cell, value in zip(np.ravel(cells), values, strict=True):
            flat[cell] = value
    else:
        UFUNCS[method].at(flat, np.ravel(cells), values)
    return result
