import numpy as np
import pytest

import stridewise as sw
from tests.tensor.peers import DTYPES, WIDE_UNSIGNED, ours, torch

SHAPES = [(), (1,), (0,), (2, 0), (0,) * 22, (7,), (40,), (3, 19), (2, 2, 3), (1001,), (2, 1, 600)]
SHAPES += [(11, 10, 10), *((n,) for n in range(8, 26, 2))]


@pytest.mark.parametrize("name", DTYPES + WIDE_UNSIGNED)
def test_prints_as_torch_does(name):
    rng, dtype = np.random.default_rng(0), getattr(torch, name)
    for shape in SHAPES:
        for scale, whole, odd in [(1, 0, 0), (9, 1, 0), (9, 1, 1), (1e-5, 0, 1), (1e9, 1, 0)]:
            values = np.array(rng.normal(size=(*shape, 2)) * scale)
            values = values.round() if whole else values
            if odd:
                chosen = rng.random(values.shape) < 0.3
                values[chosen] = rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0], chosen.sum())
            pairs = torch.tensor(values.tolist(), dtype=torch.float64).reshape(*shape, 2)
            theirs = (torch.complex(*pairs.unbind(-1)) if dtype.is_complex else pairs[..., 0]).to(
                dtype
            )
            assert repr(ours(theirs)) == str(ours(theirs)) == repr(theirs)


def test_storages_and_format_specs_match_torch():
    for theirs in (torch.arange(3), torch.tensor(2.5), torch.zeros(0)):
        mine = ours(theirs)
        if torch.__version__ < "2.15":  # `Tensor` follows 2.13, and later ones print no elements
            assert repr(mine.untyped_storage()) == repr(theirs.untyped_storage())
            assert repr(mine.storage()) == repr(theirs._typed_storage())
        assert f"{mine}" == f"{theirs}"
    assert f"{sw.tensor(2.5):.2f}" == "2.50"


def test_a_summary_reads_only_the_edges():
    assert repr(sw.ones(1).expand(2**28, 2**28)) == repr(torch.ones(1).expand(2**28, 2**28))
