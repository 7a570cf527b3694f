"""Microsoft's operators, blocked weights and spelt-out attention, against onnxruntime's results."""

import numpy as np
import onnx
import onnxruntime
import pytest
from ml_dtypes import int4, uint4
from onnx import helper, numpy_helper

MICROSOFT = "com.microsoft"
RANDOM = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return RANDOM.standard_normal(shape).astype(dtype)


@pytest.fixture
def agree(command, tmp_path):
    """Runs nodes on both, and compares their outputs, each after `part` has picked from it."""

    def run(nodes, tensors, outputs, constants=(), part=lambda name, output: output):
        inputs = {name: value for name, value in tensors.items() if name not in constants}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ]
        stored = [numpy_helper.from_array(tensors[name], name) for name in constants]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(nodes, "case", declared, results, stored)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
        model, given, got = (tmp_path / name for name in ("model.onnx", "in.npz", "out.npz"))
        onnx.save(helper.make_model(graph, ir_version=10, opset_imports=opsets), model)
        np.savez(given, **inputs)
        command("run", model, "--in", given, "--out", got, "--check", "--allow", "nonfinite")
        options = onnxruntime.SessionOptions()
        # Otherwise it rounds the input of a product with blocked weights to 8 bits.
        options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "0")
        expected = onnxruntime.InferenceSession(model, options).run(outputs, inputs)
        with np.load(got) as actual:
            for name, wanted in zip(outputs, expected, strict=True):
                within = 1e-2 if wanted.dtype == np.float16 else 2e-5
                pair = part(name, actual[name]), part(name, wanted)
                np.testing.assert_allclose(*pair, within, within, err_msg=name, strict=True)

    return run


def alone(operator, tensors, outputs, domain=MICROSOFT, **attributes):
    """The first arguments of `agree` for one node. An input that is None is left out."""
    names = [name if value is not None else "" for name, value in tensors.items()]
    node = helper.make_node(operator, names, outputs, domain=domain, **attributes)
    given = {name: value for name, value in tensors.items() if value is not None}
    return [node], given, [name for name in outputs if name]


# New positions, the cache's length, and each sequence's length afterwards.
STEPS = {
    "prompt": (5, 0, [5, 5]),
    "padded prompt": (5, 0, [5, 2]),
    "prompt into a buffer": (5, 9, [3, 5]),
    "decode": (1, 6, [7, 7]),
    "ragged decode": (1, 6, [3, 7]),
    "decode in a buffer": (1, 9, [6, 6]),
    "ragged decode in a buffer": (1, 9, [6, 2]),
    "chunk": (3, 4, [7]),
    "chunk in a buffer": (3, 9, [7]),
}
VARIANTS = {
    "plain": {},
    "packed": {"packed": True, "do_rotary": 1, "scale": 0.3},
    "window": {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 3, "softcap": 1.5},
    "half": {"dtype": np.float16, "do_rotary": 1},
    "biased": {"biased": True, "do_rotary": 1},
}


@pytest.mark.parametrize("known", [["total"], ["total", "lasts"]], ids=["data", "constant"])
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("step", STEPS)
def test_group_query_attention(agree, step, variant, known):
    (new, held, lens), how = STEPS[step], dict(VARIANTS[variant])
    packed, biased = how.pop("packed", False), how.pop("biased", False)
    dtype, batch, total, size = how.pop("dtype", np.float32), len(lens), max(lens), 32
    angles = normal(12, 8 if packed else size // 2)
    tensors = {
        "q": normal(batch, new, (8 if packed else 4) * size, dtype=dtype),
        **{name: None if packed else normal(batch, new, 2 * size, dtype=dtype) for name in "kv"},
        **{name: normal(batch, 2, held, size, dtype=dtype) for name in ("past_k", "past_v")},
        "lasts": np.array(lens, np.int32) - 1,
        "total": np.array(total, np.int32),
    }
    if "do_rotary" in how:
        tensors |= {"cos": np.cos(angles).astype(dtype), "sin": np.sin(angles).astype(dtype)}
    if biased:
        tensors["ids"] = np.tile(np.arange(2, 2 + new, dtype=np.int64), (batch, 1))
        tensors["bias"] = normal(batch, 1, new, total)

    def in_use(name, x):
        """Past a sequence's end, neither the cache nor what a window sees is specified."""
        if name == "y" and "local_window_size" not in how:
            return x
        return np.concatenate([x[b, ..., :end, :] for b, end in enumerate(lens)], axis=-2)

    outputs = ["y", "present_k", "present_v"]
    case = alone("GroupQueryAttention", tensors, outputs, num_heads=4, kv_num_heads=2, **how)
    agree(*case, constants=known, part=in_use)


@pytest.mark.parametrize("mode", ["PER_TENSOR", "PER_CHANNEL"])
@pytest.mark.parametrize("step", ["prompt into a buffer", "decode", "ragged decode", "chunk"])
def test_a_quantised_cache(agree, step, mode):
    new, held, lens = STEPS[step]
    batch, size = len(lens), 16
    scales = (1,) if mode == "PER_TENSOR" else (1, 2, 1, size)
    tensors = {
        "q": normal(batch, new, 4 * size),
        **{name: normal(batch, new, 2 * size) for name in "kv"},
        **{
            name: RANDOM.integers(-128, 128, (batch, 2, held, size), np.int8)
            for name in ("past_k", "past_v")
        },
        "lasts": np.array(lens, np.int32) - 1,
        "total": np.array(max(lens), np.int32),
        **dict.fromkeys(["cos", "sin", "ids", "bias", "sink"]),
        **{name: RANDOM.uniform(0.01, 0.03, scales).astype(np.float32) for name in ("ks", "vs")},
    }

    def in_use(_, x):
        return np.concatenate([x[b, ..., :end, :] for b, end in enumerate(lens)], axis=-2)

    how = {"k_quant_type": mode, "v_quant_type": mode, "kv_cache_bit_width": 8}
    outputs = ["y", "present_k", "present_v"]
    case = alone("GroupQueryAttention", tensors, outputs, num_heads=4, kv_num_heads=2, **how)
    agree(*case, constants=["total", "ks"], part=in_use)


@pytest.mark.parametrize("known", [["total"], ["total", "lasts"]], ids=["data", "constant"])
@pytest.mark.parametrize("room", [4, 6])
@pytest.mark.parametrize(
    ("new", "lens"), [(9, [9, 9]), (1, [7, 7]), (1, [8, 8]), (1, [3, 10]), (2, [9]), (7, [12])]
)
def test_a_sliding_cache(agree, new, lens, room, known):
    batch, window = len(lens), 4
    tensors = {
        **{name: normal(batch, new, 32) for name in "qkv"},
        **{name: normal(batch, 2, room, 16) for name in ("past_k", "past_v")},
        "lasts": np.array(lens, np.int32) - 1,
        "total": np.array(max(lens), np.int32),
        **{name: normal(12, 8) for name in ("cos", "sin")},
    }

    def in_use(name, x):
        held = [n if n <= room else window + (n - room - 1) % (room - window + 1) for n in lens]
        ends = lens if name == "y" else held
        return np.concatenate([x[b, ..., :end, :] for b, end in enumerate(ends)], axis=-2)

    how = {"sliding_window_cache": 1, "local_window_size": window, "do_rotary": 1}
    outputs = ["y", "present_k", "present_v"]
    case = alone("GroupQueryAttention", tensors, outputs, num_heads=2, kv_num_heads=2, **how)
    agree(*case, constants=known, part=in_use)


@pytest.mark.parametrize(
    "padding",
    [None, [7, 2], [[0, 0, 0, 0, 0, 1, 1], [1, 0, 1, 1, 1, 1, 0]], normal(2, 3, 7) > -0.5],
    ids=["none", "lengths", "keys", "matrix"],
)
@pytest.mark.parametrize("causal", [0, 1])
def test_multi_head_attention_with_a_cache(agree, padding, causal):
    tensors = {
        **{name: normal(2, 3, 16) for name in "qkv"},
        "bias": normal(48),
        "padding": None if padding is None else np.array(padding, np.int32),
        "added": normal(1, 2, 3, 7),
        **{name: normal(2, 2, 4, 8) for name in ("past_k", "past_v")},
    }
    outputs = ["y", "present_k", "present_v"]
    how = {"num_heads": 2, "unidirectional": causal, "mask_filter_value": -20.0}
    agree(*alone("MultiHeadAttention", tensors, outputs, **how))


@pytest.mark.parametrize(
    ("keys", "values", "width"), [((2, 5, 16), (2, 5, 8), 40), ((2, 2, 5, 8), (2, 2, 5, 8), 48)]
)
def test_multi_head_cross_attention(agree, keys, values, width):
    tensors = {"q": normal(2, 3, 16), "k": normal(*keys), "v": normal(*values), "b": normal(width)}
    agree(*alone("MultiHeadAttention", tensors, ["y"], num_heads=2, scale=0.5))


@pytest.mark.parametrize("ids", [[4], [[0, 1, 2], [8, 3, 3]]], ids=["offset", "each"])
@pytest.mark.parametrize(
    ("shape", "pairs", "how"),
    [
        ((2, 3, 16), 4, {}),
        ((2, 2, 3, 8), 4, {"interleaved": 1}),
        ((2, 3, 16), 2, {"num_heads": 2, "rotary_embedding_dim": 4}),
    ],
)
def test_rotary_embedding(agree, ids, shape, pairs, how):
    tables = {"cos": normal(9, pairs), "sin": normal(9, pairs)}
    tensors = {"x": normal(*shape), "ids": np.array(ids, np.int64), **tables}
    agree(*alone("RotaryEmbedding", tensors, ["y"], **how))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("operator", "shapes"),
    [
        ("SkipLayerNormalization", [(2, 3, 8), 8]),
        ("SkipLayerNormalization", [(3, 8), 8, 8, 8]),
        ("SkipSimplifiedLayerNormalization", [(2, 3, 8), 8]),
        ("SkipSimplifiedLayerNormalization", [(1, 3, 8), 8, 8]),
        ("SimplifiedLayerNormalization", [8]),
        ("Gelu", []),
        ("BiasGelu", [8]),
        ("FastGelu", []),
        ("FastGelu", [8]),
        ("QuickGelu", []),
    ],
)
def test_normalisations_and_activations(agree, operator, shapes, dtype):
    shapes = [np.atleast_1d(shape) for shape in [(2, 3, 8), *shapes]]
    tensors = {f"x{at}": normal(*shape, dtype=dtype) for at, shape in enumerate(shapes)}
    outputs = ["y", "", "", "sum"] if operator.startswith("Skip") else ["y"]
    domain = "" if operator.startswith("Simplified") else MICROSOFT
    agree(*alone(operator, tensors, outputs, domain))


LOWEST = np.finfo(np.float32).min
SPELLINGS = {
    "added": "t = Div s c; m = Add added t; p = Softmax m",
    "filled": "t = Mul c s; m = Where seen t fill; p = Softmax m",
    "filled and added": "t = Where causal s lowest; m = Add t added; p = Softmax m",
    "guarded": "m = Where seen s hidden; w = Softmax m; nan = IsNaN w; p = Where nan zero w",
    "capped": "a = Div s c; b = Tanh a; t = Mul b c; m = Where causal t fill; p = Softmax m",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_attention_that_is_spelt_out(agree, spelling):
    """The first sequence is padded at its start, so that some of its queries see no key."""
    causal, unpadded = np.tri(4, dtype=bool), np.arange(4) >= np.reshape([2, 0], (2, 1, 1, 1))
    numbers = {"c": 3, "fill": -1e4, "lowest": LOWEST, "hidden": -np.inf, "zero": 0}
    constants = {name: np.array(x, np.float32) for name, x in numbers.items()} | {"causal": causal}
    tensors = {
        **{"q": normal(2, 3, 4, 8), "k": normal(2, 3, 8, 4), "v": normal(2, 1, 4, 6)},
        **{"seen": causal & unpadded, "added": np.where(unpadded, np.float32(0), LOWEST)},
    }
    lines = [
        line.split() for line in f"s = MatMul q k; {SPELLINGS[spelling]}; y = MatMul p v".split(";")
    ]
    nodes = [helper.make_node(operator, inputs, [name]) for name, _, operator, *inputs in lines]
    agree(nodes, tensors | constants, ["y"], constants)


def packed(bits, *shape):
    """Random elements in the bytes that they fill along the last axis."""
    return RANDOM.integers(0, 256, (*shape[:-1], -(-shape[-1] * bits // 8)), np.uint8)


@pytest.mark.parametrize("zero", ["absent", "packed", "float"])
@pytest.mark.parametrize(
    ("bits", "depth", "block", "dtype"),
    [
        (4, 64, 32, np.float32),
        (4, 75, 16, np.float32),
        (4, 96, 32, np.float16),
        (8, 75, 32, np.float32),
        (2, 80, 16, np.float32),
    ],
)
def test_matmul_n_bits(agree, bits, depth, block, dtype, zero):
    if zero == "float" and bits != 4:
        pytest.skip("onnxruntime has such zero points only for four bits")
    columns, blocks = 11, -(-depth // block)
    zeros = {
        "absent": None,
        "packed": packed(bits, columns, blocks),
        "float": normal(columns, blocks, dtype=dtype),
    }
    tensors = {
        "a": normal(2, 3, depth, dtype=dtype),
        "b": packed(bits, columns, blocks, block),
        "scales": normal(columns, blocks, dtype=dtype) / 2**bits,
        "zeros": zeros[zero],
        "g_idx": None,
        "bias": normal(columns, dtype=dtype),
    }
    case = alone("MatMulNBits", tensors, ["y"], K=depth, N=columns, bits=bits, block_size=block)
    agree(*case, constants=[name for name in case[1] if name != "a"])


@pytest.mark.parametrize("has_zero", [False, True])
@pytest.mark.parametrize(
    ("dtype", "axes"), [(int4, (0, 1)), (uint4, (1, 0)), (int4, (0, 0)), (np.uint8, (0, 1))]
)
def test_gather_block_quantized(agree, dtype, axes, has_zero):
    def elements(*shape):
        if dtype == np.uint8:
            return packed(4, *shape)
        return RANDOM.integers(0, 16, shape, np.uint8).view(dtype)

    blocks = [3 if axis == axes[1] else 40 for axis in (0, 1)]
    tensors = {
        "data": elements(40, 40),
        "ids": np.array([[39, 0, -2], [17, 17, 5]]),
        "scales": normal(*blocks),
        "zeros": elements(*blocks) if has_zero else None,
    }
    how = {"gather_axis": axes[0], "quantize_axis": axes[1], "block_size": 16}
    case = alone("GatherBlockQuantized", tensors, ["y"], **how)
    agree(*case, constants=[name for name in case[1] if name != "ids"])


@pytest.mark.parametrize("axis", [0, 1], ids=["along the sum", "across it"])
@pytest.mark.parametrize("dtype", [int4, uint4, np.int8])
def test_blocked_weights(agree, dtype, axis):
    blocks = [(5, 40), (75, 3)][axis]
    tensors = {
        "x": normal(3, 75),
        "q": RANDOM.integers(0, 16, (75, 40), np.uint8).view(dtype),
        "scales": normal(*blocks) / 16,
        "zeros": RANDOM.integers(0, 16, blocks, np.uint8).view(dtype),
    }
    how = {"axis": axis, "block_size": 16}
    nodes = [
        helper.make_node("DequantizeLinear", ["q", "scales", "zeros"], ["w"], **how),
        helper.make_node("MatMul", ["x", "w"], ["y"]),
    ]
    agree(nodes, tensors, ["y"], constants=["q", "scales", "zeros"])
