from typing import Any

import numpy as np
from scipy import sparse

from ..jobs import Aggregate, Attention, Job
from . import Spellings

to_numpy = np.asarray


def coo_matrix(job: Aggregate) -> Any:
    """The matrix whose product with `src` is a sum or a mean."""
    size = len(job.src)
    weight = np.ones(len(job.take), job.src.dtype) if job.weight is None else job.weight
    if job.reduce == "mean":
        weight = weight / np.bincount(job.groups, minlength=size).astype(weight.dtype)[job.groups]
    return sparse.coo_array((weight, (job.groups, job.take)), shape=(size, size))


def spellings(job: Job) -> Spellings:
    if not isinstance(job, Aggregate) or isinstance(job, Attention) or job.reduce == "max":
        return
    if job.reused:
        matrix = coo_matrix(job).tocsr()
        yield "CSR", lambda: matrix @ job.src
    else:
        yield "CSR", lambda: coo_matrix(job).tocsr() @ job.src
        yield "COO", lambda: coo_matrix(job) @ job.src
