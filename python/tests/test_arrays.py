"""Arrays go in and come out bit for bit."""

import ml_dtypes
import numpy as np
import pytest

import tensim

DTYPES = {
    "f64": np.float64,
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "i64": np.int64,
    "i32": np.int32,
    "i16": np.int16,
    "i8": np.int8,
    "u32": np.uint32,
    "u16": np.uint16,
    "u8": np.uint8,
    "bool": np.bool_,
}


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


LAYOUTS = {
    "plain": lambda array: array,
    "fortran": np.asfortranarray,
    "reversed": lambda array: array[::-1, ::-1],
    "gapped": lambda array: np.repeat(array, 2, axis=1)[:, ::2],
    "broadcast": lambda array: np.broadcast_to(array[1], array.shape),
    "swapped": lambda array: array.astype(array.dtype.newbyteorder()).T.copy().T,
    "unaligned": unaligned,
}


def widen(name, shape="2, 3"):
    """Converting shows that both sides read the bits alike, as a plain copy would not."""
    return tensim.compile(f"""
        input  x: {name}[{shape}]
        output same: {name}[{shape}]
        output wide: f64[{shape}]
        same = x
        wide = convert(x, f64)
    """)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", DTYPES)
def test_every_type_in_every_layout(name, layout):
    x = LAYOUTS[layout](np.array([[1, 2, 3], [96, 0, 5]]).astype(DTYPES[name]))
    outputs = widen(name).run({"x": x}).outputs
    assert outputs["same"].dtype == DTYPES[name]
    assert outputs["same"].tobytes() == x.astype(DTYPES[name]).tobytes()
    assert outputs["wide"].tolist() == x.astype(np.float64).tolist()


@pytest.mark.parametrize("name", ["e4m3", "e5m2", "bf16"])
def test_every_narrow_float_means_what_ml_dtypes_says(name):
    size = np.dtype(DTYPES[name]).itemsize
    x = np.arange(256**size, dtype=f"u{size}").view(DTYPES[name])
    with np.errstate(invalid="ignore"):
        expected = x.astype(np.float64)
    np.testing.assert_array_equal(widen(name, x.size).run({"x": x}).outputs["wide"], expected)


def test_a_scalar_keeps_its_rank():
    same = widen("f32", "").run({"x": np.float32(1.5)}).outputs["same"]
    assert (same.shape, same.item()) == ((), 1.5)


def test_outputs_are_the_callers_own():
    program, x = widen("i32"), np.ones((2, 3), np.int32)
    program.run({"x": x}).outputs["same"] += 1
    assert x.sum() == program.run({"x": x}).outputs["same"].sum() == 6


@pytest.mark.parametrize(
    ("inputs", "complaint"),
    [
        ({"x": np.full((2, 3), 0.1)}, r"(?s)x\[0, 0\] is 0.1, .*astype\(np.float32\)"),
        ({"x": np.ones((2, 3), np.float16)}, r"declared f32, but .* f16\[2, 3\]"),
        ({"x": np.ones((3, 2), np.float32)}, r"declared f32\[2, 3\], but .* shape \[3, 2\]"),
        ({"x": np.ones((0, 3), np.float32)}, r"declared f32\[2, 3\], but .* shape \[0, 3\]"),
        ({"x": np.ones((2, 3), np.complex64)}, "input `x` is of type complex64"),
        ({"x": np.ones((2, 3), ml_dtypes.float8_e4m3fnuz)}, "is of type float8_e4m3fnuz"),
        ({"x": None}, "input `x` is of type object"),
        ({"x": np.ma.masked_equal(np.eye(2, 3, dtype=np.float32), 0)}, "masked"),
        ({"z": np.ones((2, 3), np.float32)}, "no input `z`"),
        ({}, "no value is given for `x`"),
        ("absent.npz", "cannot read absent.npz"),
    ],
)
def test_nothing_is_changed_or_guessed(inputs, complaint):
    with pytest.raises(tensim.InputError, match=complaint):
        widen("f32").run(inputs)


@pytest.mark.parametrize("name", ["f16", "bf16", "i8", "u16"])
@pytest.mark.parametrize("x", [[[1, 2, 3], [96, 0, 5]], np.eye(2, 3)])
def test_numpys_default_types_are_taken_if_every_value_fits(name, x):
    same = widen(name).run({"x": x}).outputs["same"]
    assert (same.dtype, same.tolist()) == (DTYPES[name], np.asarray(x).tolist())


def test_shapes_are_checked_without_values_too():
    tall = {"x": np.ones((3, 2), np.float32)}
    with pytest.raises(tensim.InputError, match="has the shape"):
        widen("f32").run(tall, timing_only=True)
    with pytest.raises(tensim.InputError, match="has the shape"):
        tensim.compile("input x: f32[2, 3]\noutput y: f32[2, 3]\ny = x", inputs=tall)


def test_an_input_needs_its_name():
    with pytest.raises(TypeError, match="by name"):
        widen("f32").run(np.ones((2, 3), np.float32))
