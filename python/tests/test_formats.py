"""Narrow types against ml_dtypes, MX against gfloat, and the other formats against NumPy."""

import re

import gfloat
import gfloat.formats
import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import tensim

F32 = np.float32
FLOATS = {
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e8m0": ml_dtypes.float8_e8m0fnu,
}
INTEGERS = {"i4": ml_dtypes.int4, "u4": ml_dtypes.uint4, "u2": ml_dtypes.uint2}
GPUS = [None, "volta", "hopper"]
MX = {
    "mxfp8": gfloat.formats.format_info_mxfp8_e4m3,
    "mxfp6": gfloat.formats.format_info_mxfp6_e3m2,
    "mxfp4": gfloat.formats.format_info_mxfp4_e2m1,
    "mxint8": gfloat.formats.format_info_mxint8,
}


def convert(x, source, target):
    text = f"input x: {source}[{len(x)}]; output y: {target}[{len(x)}]\ny = convert(x, {target})"
    return tensim.compile(text).run({"x": x}).outputs["y"]


def assert_same_bits(ours, theirs):
    """Every NaN is the same to tensim."""
    assert ours.dtype == theirs.dtype
    is_nan = np.isnan(theirs)
    np.testing.assert_array_equal(np.isnan(ours), is_nan)
    np.testing.assert_array_equal(*(x[~is_nan].view(f"u{x.itemsize}") for x in (ours, theirs)))


@pytest.mark.parametrize("name", FLOATS | INTEGERS)
def test_every_element_has_the_value_that_ml_dtypes_gives(name):
    dtype = (FLOATS | INTEGERS)[name]
    bits = (ml_dtypes.finfo if name in FLOATS else ml_dtypes.iinfo)(dtype).bits
    elements = np.arange(1 << bits, dtype=np.uint8).view(dtype)
    assert_same_bits(convert(elements, name, "f32"), elements.astype(F32))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FLOATS)
def test_every_float_rounds_as_in_ml_dtypes(name):
    # Each boundary between two results is a bf16, so these are all of them, and their neighbours.
    upper = np.arange(1 << 16, dtype=np.uint32) << 16
    x = np.concatenate([upper, upper + 1, upper + 0xFFFF]).view(F32)
    # In a type without NaNs, ml_dtypes tells them apart by their signs.
    expected = np.where(np.isnan(x), F32("nan"), x).astype(FLOATS[name])
    assert_same_bits(convert(x, "f32", name), expected)


@pytest.mark.parametrize("name", INTEGERS)
def test_every_integer_in_range_packs_as_in_ml_dtypes(name):
    limits = ml_dtypes.iinfo(INTEGERS[name])
    x = np.arange(-128, 128).astype(np.int8)
    expected = x.clip(limits.min, limits.max).astype(INTEGERS[name])
    np.testing.assert_array_equal(convert(x, "i8", name).astype(int), expected.astype(int))


def blocks(depth, *, finite=True):
    """Rows of random blocks at every magnitude, and then those at the edges."""
    random = np.random.default_rng(depth)
    gains = 2.0 ** random.integers(-149, 125, (40, 1))
    rows = [*(random.standard_normal((40, depth)) * gains), *random.standard_normal((8, depth))]
    # Ties, and the largest magnitudes of a binade, which saturate.
    rows += [*(random.integers(-256, 257, (8, depth)) / 64), np.linspace(-1, 1, depth) * 1.99999]
    rows += [np.zeros(depth), -np.zeros(depth), random.integers(-9, 9, depth) * 2.0**-149]
    rows += [np.linspace(-1, 1, depth) * 3.4e38]
    for special in [] if finite else [np.inf, -np.inf, np.nan]:
        rows.append(np.where(np.arange(depth) % 40 == 3, special, random.standard_normal(depth)))
    return np.array(rows).astype(F32)


@pytest.fixture
def layer(tmp_path):
    """Saves a model of `y = x @ w.T` for some weights."""

    def save(w, rows):
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, (rows, w.shape[1]))
        node = helper.make_node("Gemm", ["x", "w"], ["y"], transB=1)
        y, stored = helper.make_empty_tensor_value_info("y"), numpy_helper.from_array(w, "w")
        graph = helper.make_graph([node], "layer", [x], [y], [stored])
        path = tmp_path / "layer.onnx"
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)
        return path

    return save


def stored(text, name, rows, width):
    """The codes of a constant in the text of the tensor IR, each of `width` bits."""
    data = bytes.fromhex(re.search(rf'const "{name}".* = "(\w+)"', text)[1])
    bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
    return (bits.reshape(-1, width) @ (1 << np.arange(width))).reshape(rows, -1)


def in_blocks(x, size):
    return np.split(x, range(size, x.shape[-1], size), axis=-1)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("depth", [64, 76])
@pytest.mark.parametrize("name", MX)
def test_mx_blocks_have_the_codes_that_gfloat_gives(command, layer, name, depth):
    w, format = blocks(depth, finite=False), MX[name]
    text = command("compile", layer(w, 1), "--weights", name, "-O0", "--emit", "tensor")
    scales = stored(text, "w.scale", len(w), 8)
    elements = stored(text, f"w.{name}", len(w), format.element_bits)
    for row, its_scales, its_elements in zip(w.astype(float), scales, elements, strict=True):
        ours = zip(its_scales, in_blocks(its_elements, 32), strict=True)
        for block, (scale, codes) in zip(in_blocks(row, 32), ours, strict=True):
            theirs = gfloat.compute_scale_amax(format.etype.emax, block)
            if np.isnan(theirs):
                # The whole block is NaN, whatever its elements are.
                assert scale == format.stype.code_of_nan
            else:
                assert [scale, *codes] == list(gfloat.encode_block(format, theirs, block / theirs))


def mx(x, name):
    def quantised(block):
        if np.isnan(block).any():
            return np.full(len(block), np.nan)
        return gfloat.quantize_block(MX[name], block, gfloat.compute_scale_amax)

    rows = [np.concatenate([*map(quantised, in_blocks(row, 32))]) for row in x.astype(float)]
    return np.array(rows).astype(F32)


def chain(x, w):
    """`x @ w.T` in ascending order. f64 has each product exactly, and each sum as good as so."""
    y = np.zeros((len(x), len(w)), F32)
    for left, right in zip(x.T.astype(float), w.T.astype(float), strict=True):
        y = (y + np.outer(left, right)).astype(F32)
    return y


def product(x, w, machine="typical", **formats):
    (m, k), n = x.shape, len(w)
    text = f"input x: f32[{m}, {k}]; input w: f32[{n}, {k}]; output y: f32[{m}, {n}]"
    program = tensim.compile(f"{text}\ny = matmul(x, w.T)", machine, **formats)
    return program.run({"x": x, "w": w}).outputs["y"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("machine", ["typical", "tensor-core", "gemmini"])
@pytest.mark.parametrize("name", MX)
def test_the_machine_multiplies_the_mx_values_that_gfloat_gives(name, machine):
    x = blocks(75, finite=False)
    w = np.concatenate([np.eye(75), np.random.default_rng(1).standard_normal((9, 75))]).astype(F32)
    assert_same_bits(product(x, w, machine, precision=name), chain(mx(x, name), mx(w, name)))


def nvfp4(x):
    """Each element times its block's scale, and the scale of the tensor."""
    outer, parts = np.abs(x).max() / F32(6 * 448), []
    for block in in_blocks(x, 16):
        ratio = np.abs(block).max(axis=1, keepdims=True) / F32(6) / outer
        scale = ratio.clip(2**-6, 448).astype(FLOATS["e4m3"]).astype(F32)
        parts.append((block / (scale * outer)).astype(FLOATS["e2m1"]).astype(F32) * scale)
    return np.concatenate(parts, axis=1), outer


def uneven(rows, depth, seed):
    random = np.random.default_rng(seed)
    x = random.standard_normal((rows, depth)) * random.lognormal(0, 3, (rows, 1))
    x[1], x[2, :20] = 0, 0
    return x.astype(F32)


@pytest.mark.parametrize("machine", ["typical", "tensor-core"])
def test_nvfp4(machine):
    x, w = uneven(20, 75, 0), uneven(30, 75, 1)
    (a, a_outer), (b, b_outer) = nvfp4(x), nvfp4(w)
    assert_same_bits(product(x, w, machine, precision="nvfp4"), chain(a, b) * b_outer * a_outer)


@pytest.mark.parametrize(("name", "largest"), [("i8", 127), ("fp8", 448)])
def test_scales_for_each_row_and_column(name, largest):
    def quantised(x):
        scale = np.maximum(np.abs(x).max(axis=1, keepdims=True) / F32(largest), F32(2.0**-149))
        elements = np.round(x / scale) if name == "i8" else (x / scale).astype(FLOATS["e4m3"])
        return elements.astype(F32), scale

    x, w = uneven(20, 75, 7), uneven(30, 75, 8)
    (a, a_scale), (b, b_scale) = quantised(x), quantised(w)
    assert_same_bits(product(x, w, precision=name), chain(a, b) * b_scale.T * a_scale)


def pruned(w, kept, group):
    parts = in_blocks(w, group)
    ranks = [np.argsort(np.argsort(-np.abs(part), kind="stable")) for part in parts]
    return np.where(np.concatenate(ranks, axis=1) < kept, w, 0)


@pytest.mark.parametrize("has_it", [[], ["any"]])
@pytest.mark.parametrize(("kept", "group"), [(2, 4), (1, 4), (3, 8)])
def test_sparsity_keeps_the_largest_of_each_group(layer, kept, group, has_it):
    x, w = uneven(5, 75, 2), uneven(30, 75, 3)
    w[3] = np.round(w[3] / np.abs(w[3]).max() * 2)
    machine = tensim.Machine("typical", {"matrix.sparsity": has_it})
    run = tensim.compile(layer(w, 5), machine, sparsity=f"{kept}:{group}").run({"x": x})
    assert_same_bits(run.outputs["y"], chain(x, pruned(w, kept, group)))
    assert run.report.macs == 5 * 30 * (75 // group * kept + min(75 % group, kept))


def test_tensor_cores_cut_what_a_fused_sum_keeps():
    text = "input a: f16[1, 5]; input b: f16[5, 1]; output c: f32[1, 1]\nc = matmul(a, b)"
    a = np.array([[1, 2.0**-12, 2.0**-12, 2.0**-12, 2.0**-12]], np.float16)
    runs = (tensim.compile(text, arithmetic=gpu).run({"a": a, "b": a.T}) for gpu in GPUS)
    assert [run.outputs["c"].item() for run in runs] == [1, 1, 1 + 2.0**-22]


def test_i4_weights_may_be_sparse_too(layer):
    x, w = uneven(5, 72, 4), uneven(30, 72, 5)
    parts = []
    for block in in_blocks(pruned(w, 2, 4), 32):
        scale = np.maximum(np.abs(block).max(axis=1, keepdims=True) / F32(7), F32(2.0**-149))
        parts.append(np.round(block / scale) * scale)
    run = tensim.compile(layer(w, 5), weights="i4", sparsity="2:4").run({"x": x})
    assert_same_bits(run.outputs["y"], chain(x, np.concatenate(parts, axis=1)))


@pytest.mark.parametrize("name", ["mxfp8", "mxfp4"])
def test_the_blocks_of_a_convolution_run_along_its_channels(name):
    random = np.random.default_rng(6)
    x, w = (random.standard_normal(shape).astype(F32) for shape in [(1, 40, 4, 4), (5, 40, 3, 3)])
    text = "input x: f32[1, 40, 4, 4]; input w: f32[5, 40, 3, 3]; output y: f32[1, 5, 2, 2]\n"
    y = tensim.compile(f"{text}y = conv(x, w)", precision=name).run({"x": x, "w": w}).outputs["y"]
    x, w = (np.apply_along_axis(lambda row: mx(row[None], name)[0], 1, it) for it in (x, w))
    windows = [x[0, :, p : p + 3, q : q + 3].ravel() for p in (0, 1) for q in (0, 1)]
    assert_same_bits(y.reshape(5, 4), chain(w.reshape(5, -1), np.array(windows)))
