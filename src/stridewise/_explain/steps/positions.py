"""Places in an array, as one coordinate a dim."""

from ..._rules.shapes import Shape

Position = tuple[int, ...]


def ravel(position: Position, shape: Shape) -> int:
    """The place of `position` in row-major order."""
    flat = 0
    for coordinate, size in zip(position, shape, strict=True):
        flat = flat * size + coordinate
    return flat


def unravel(flat: int, shape: Shape) -> Position:
    coordinates = []
    for size in reversed(shape):
        flat, coordinate = divmod(flat, size)
        coordinates.append(coordinate)
    return tuple(reversed(coordinates))


def inside(position: Position, shape: Shape) -> bool:
    return len(position) == len(shape) and all(
        0 <= coordinate < size for coordinate, size in zip(position, shape, strict=True)
    )


def broadcast_position(position: Position, shape: Shape) -> Position:
    """Where an array of `shape`, lined up from the right, holds its value for `position`."""
    if len(position) == len(shape) and 1 not in shape:
        return position
    padded = (0,) * len(shape) + position
    pairs = zip(padded[len(position) :], shape, strict=True)
    return tuple(0 if size == 1 else coordinate for coordinate, size in pairs)
