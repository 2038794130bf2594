"""The strided Tensor: a storage seen through a shape, strides and an offset."""

from .creation import (
    FloatTensor,
    LongTensor,
    arange,
    empty,
    empty_like,
    full,
    full_like,
    ones,
    ones_like,
    tensor,
    zeros,
    zeros_like,
)
from .functions import (
    as_strided,
    clone,
    equal,
    flatten,
    narrow,
    numel,
    permute,
    reshape,
    select,
    squeeze,
    t,
    transpose,
    unsqueeze,
)
from .promotion import (
    bool_,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from .sampling import manual_seed, rand, randint, randn, randperm
from .sharing import as_tensor, from_dlpack, from_numpy
from .storage import Storage, UntypedStorage
from .tensor import Tensor

# PyTorch's other names for the dtypes. Three of them shadow builtins, so they live only here.
bool = bool_
short = int16
int = int32
long = int64
half = float16
float = float32
double = float64
cfloat = complex64
cdouble = complex128

__all__ = [
    "FloatTensor",
    "LongTensor",
    "Storage",
    "Tensor",
    "UntypedStorage",
    "arange",
    "as_strided",
    "as_tensor",
    "bool",
    "cdouble",
    "cfloat",
    "clone",
    "complex64",
    "complex128",
    "double",
    "empty",
    "empty_like",
    "equal",
    "flatten",
    "float",
    "float16",
    "float32",
    "float64",
    "from_dlpack",
    "from_numpy",
    "full",
    "full_like",
    "half",
    "int",
    "int8",
    "int16",
    "int32",
    "int64",
    "long",
    "manual_seed",
    "narrow",
    "numel",
    "ones",
    "ones_like",
    "permute",
    "rand",
    "randint",
    "randn",
    "randperm",
    "reshape",
    "select",
    "short",
    "squeeze",
    "t",
    "tensor",
    "transpose",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "unsqueeze",
    "zeros",
    "zeros_like",
]
