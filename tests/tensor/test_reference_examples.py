"""What tutorials run first, with only the import changed."""

import pytest

import stridewise as torch


def test_gather_on_a_random_matrix():
    torch.manual_seed(100)
    x = torch.randn(2, 3)
    (x00, x01, _), (_, x11, x12) = x.tolist()
    assert torch.gather(x, 0, torch.LongTensor([[0, 1, 1]])).tolist() == [[x00, x11, x12]]
    index = torch.LongTensor([[0, 1, 1], [1, 1, 1]])
    assert x.gather(1, index).tolist() == [[x00, x01, x01], [x11, x11, x11]]


def test_gather_by_keyword():
    x = torch.tensor([[1, 2, 3], [4, 5, 6], [7, 8, 9]])
    index = torch.tensor([[2, 1, 0], [0, 1, 2], [2, 0, 1]])
    printed = "tensor([[7, 5, 3],\n        [1, 5, 9],\n        [7, 2, 6]])"
    assert str(torch.gather(input=x, dim=0, index=index)) == printed
    assert torch.gather(input=x, dim=1, index=index).tolist() == [[3, 2, 1], [4, 5, 6], [9, 7, 8]]


def test_view_and_reshape():
    a = torch.randint(0, 10, (3, 4))
    for view in (a.view(2, 6), a.reshape(2, -1), a.permute(1, 0)):
        assert view is not a and id(view.storage()) == id(a.storage())
    with pytest.raises(TypeError):
        a.view()
    b = a.permute(1, 0)
    assert not b.is_contiguous()
    with pytest.raises(torch.ShapeError):
        b.view(2, 6)
    assert b.reshape(2, 6).storage() is not a.storage()
    assert b.contiguous().storage() is not a.storage()
    assert torch.equal(b.contiguous().view(2, 6), b.reshape(2, 6))


def test_resize():
    a = torch.arange(24).view(4, 6)
    assert a.resize_(6, 4).flatten().tolist() == list(range(24))
    assert a.resize_(3, 3) is a
    assert (a.flatten().tolist(), a.storage().size()) == (list(range(9)), 24)
    assert a.resize_(5, 5).flatten().tolist() == [*range(24), 0]
    assert torch.tensor([[1, 2, 3], [4, 5, 6]])[:, 1].resize_(1, 2).tolist() == [[2, 3]]


def test_the_myths():
    assert torch.arange(12).view(3, 4).t().view(2, 2, 3).stride() == (2, 1, 4)
    assert torch.ones(1, 4).t().is_contiguous()


def test_an_impossible_view_explains_itself():
    x = torch.arange(12).view(3, 4).t()
    with pytest.raises(torch.ShapeError) as caught:
        x.view(12)
    assert str(caught.value) == (
        "view(12) is impossible for shape (4, 3) with strides (1, 4): merging dims 0 and 1 needs "
        "stride[0] = 3 * 4 = 12, but it is 1. Use reshape(12), which copies 96 bytes."
    )
    with pytest.raises(torch.ShapeError, match="copy=False"):
        x.reshape(12, copy=False)
    assert not torch.shares_memory(x.reshape(4, 3, copy=True), x)
