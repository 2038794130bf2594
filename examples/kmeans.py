"""k-means on seeded points, in NumPy. The centroids move by aggregate, checked against add.at."""

import argparse
import sys

import numpy as np

import stridewise as sw

MOST_ROUNDS = 30


def nearest(points: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    # A point's own squared length is the same for every centroid, so it is left out.
    return ((centroids**2).sum(axis=1) - 2 * (points @ centroids.T)).argmin(axis=1)


def moved(points: np.ndarray, labels: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """The mean of each cluster. One that has no points stays where it was."""
    return sw.aggregate(points, labels, "mean", size=len(centroids), fill=centroids)


def moved_by_numpy(points: np.ndarray, labels: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    totals = np.zeros_like(centroids)
    np.add.at(totals, labels, points)
    counts = np.bincount(labels, minlength=len(centroids)).astype(points.dtype)[:, None]
    return np.divide(totals, counts, out=centroids.copy(), where=counts > 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=100_000, help="default 100,000")
    parser.add_argument("--clusters", type=int, default=32, help="default 32")
    args = parser.parse_args()
    if not 1 <= args.clusters <= args.points:
        parser.error("--clusters must be from 1 to the number of points")

    rng = np.random.default_rng(0)
    centres = 3 * rng.standard_normal((args.clusters, 32), np.float32)
    points = centres[rng.integers(args.clusters, size=args.points)]
    points += rng.standard_normal(points.shape, np.float32)
    centroids = points[rng.choice(args.points, args.clusters, replace=False)]
    print(f"{args.points:,} points of {points.shape[1]} features, {args.clusters} clusters")

    ours, numpys = sw.Timer(), sw.Timer()
    for number in range(1, MOST_ROUNDS + 1):
        labels = nearest(points, centroids)
        spread = np.square(points - centroids[labels]).sum(axis=1).mean()
        print(f"round {number:2}: mean squared distance {spread:.3f}")
        ours.start()
        updated = moved(points, labels, centroids)
        ours.stop()
        numpys.start()
        expected = moved_by_numpy(points, labels, centroids)
        numpys.stop()
        if updated.tobytes() != expected.tobytes():
            sys.exit("error: aggregate differs from NumPy")
        if np.allclose(updated, centroids, atol=0.02):
            break
        centroids = updated
    print(
        f"Moving the centroids took {ours.avg() * 1e3:.1f} ms a round with aggregate, and "
        f"{numpys.avg() * 1e3:.1f} ms with np.add.at.\nThe results match NumPy bit for bit."
    )


if __name__ == "__main__":
    main()
