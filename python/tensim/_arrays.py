"""NumPy arrays to and from tensors. Bits are moved, and never converted."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ._errors import InputError
from ._source import StrPath

# NumPy is imported on first use: the command and a sweep's workers would only wait for it.
if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

    from ._native import _Given, _Tensor


@functools.cache
def dtypes() -> dict[str, np.dtype[Any]]:
    """By tensim's names."""
    import ml_dtypes
    import numpy as np

    return {
        "f64": np.dtype(np.float64),
        # NumPy's float32 stands for both, and is read as the later.
        "tf32": np.dtype(np.float32),
        "f32": np.dtype(np.float32),
        "f16": np.dtype(np.float16),
        "bf16": np.dtype(ml_dtypes.bfloat16),
        "e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
        "e5m2": np.dtype(ml_dtypes.float8_e5m2),
        "e8m0": np.dtype(ml_dtypes.float8_e8m0fnu),
        "e3m2": np.dtype(ml_dtypes.float6_e3m2fn),
        "e2m3": np.dtype(ml_dtypes.float6_e2m3fn),
        "e2m1": np.dtype(ml_dtypes.float4_e2m1fn),
        "i4": np.dtype(ml_dtypes.int4),
        "u4": np.dtype(ml_dtypes.uint4),
        "u2": np.dtype(ml_dtypes.uint2),
        "i64": np.dtype(np.int64),
        "i32": np.dtype(np.int32),
        "i16": np.dtype(np.int16),
        "i8": np.dtype(np.int8),
        "u32": np.dtype(np.uint32),
        "u16": np.dtype(np.uint16),
        "u8": np.dtype(np.uint8),
        "bool": np.dtype(np.bool_),
    }


def given(inputs: Mapping[str, ArrayLike] | StrPath | None) -> _Given:
    if isinstance(inputs, str | os.PathLike):
        return inputs
    if not isinstance(inputs, Mapping | None):
        kind = type(inputs).__name__
        raise TypeError(f"inputs are a dict of arrays by name, or a file's path, not {kind}")
    return {name: tensor(name, value) for name, value in (inputs or {}).items()}


def tensor(name: str, value: ArrayLike) -> _Tensor[memoryview]:
    import numpy as np

    if np.ma.is_masked(value):
        raise InputError(f"input `{name}` has masked elements, and a tensor has no mask")
    array = np.asarray(value)
    # A type's name is the same in either byte order.
    names = {dtype.name: ours for ours, dtype in dtypes().items()}
    if array.dtype.name not in names:
        known = ", ".join(names)
        raise InputError(f"input `{name}` is of type {array.dtype}, and not one of {known}")
    bits = np.dtype(f"<u{array.itemsize}")
    words = np.ascontiguousarray(array.view(bits.newbyteorder(array.dtype.byteorder)), bits)
    return names[array.dtype.name], list(array.shape), words.reshape(-1).view(np.uint8).data


def array(raw: _Tensor[bytearray]) -> NDArray[Any]:
    import numpy as np

    name, shape, data = raw
    dtype = dtypes()[name]
    words = np.frombuffer(data, f"<u{dtype.itemsize}").astype(f"=u{dtype.itemsize}", copy=False)
    return words.view(dtype).reshape(shape)
