"""Tiny configurations of each kind of model, which between them use every key that tensim reads."""

import random
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

Config = dict[str, Any]


def configurations(seed: int) -> dict[str, Config]:
    """By name. The sizes depend on the seed."""
    draw = random.Random(seed)

    def decoder(model_type: str, **keys: object) -> Config:
        key_heads, width = draw.choice([1, 2]), draw.choice([4, 6, 8])
        heads = key_heads * draw.choice([1, 2, 3])
        sizes = {
            "vocab_size": draw.randrange(20, 32),
            "hidden_size": heads * width,
            "intermediate_size": draw.randrange(9, 30),
            "num_hidden_layers": 2,
            "num_attention_heads": heads,
            "num_key_value_heads": key_heads,
        }
        return {"model_type": model_type, **sizes, **keys}

    def gpt2(**keys: object) -> Config:
        heads = draw.choice([2, 3])
        sizes = {"n_embd": heads * draw.choice([4, 5]), "n_head": heads, "n_layer": 2}
        return {"model_type": "gpt2", "vocab_size": 29, "n_positions": 256, **sizes, **keys}

    llama3 = {
        "rope_type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 32,
    }
    sliding = {"use_sliding_window": True, "sliding_window": draw.randrange(3, 7)}
    return {
        "llama": decoder("llama", attention_bias=True, mlp_bias=True, rms_norm_eps=1e-2),
        "llama3": decoder(
            "llama", head_dim=16, rope_theta=500.0, rope_scaling=llama3, tie_word_embeddings=True
        ),
        "mistral": decoder("mistral", sliding_window=draw.randrange(3, 7)),
        "mixtral": decoder("mixtral", num_local_experts=draw.choice([3, 4]), num_experts_per_tok=2),
        "qwen2": decoder("qwen2", max_window_layers=1, **sliding),
        "qwen3": decoder(
            "qwen3",
            head_dim=10,
            rope_parameters={"rope_type": "default", "rope_theta": 50.0},
            layer_types=["sliding_attention", "full_attention"],
            **sliding,
        ),
        "gpt2": gpt2(),
        "gpt2-options": gpt2(
            n_inner=11,
            activation_function="gelu",
            layer_norm_epsilon=1e-2,
            scale_attn_weights=False,
            scale_attn_by_inverse_layer_idx=True,
            tie_word_embeddings=False,
        ),
    }


def weight(name: str, shape: list[int]) -> NDArray[np.float32]:
    """The same values as `weight` in cli/tests/command/llm/mod.rs, so that no file holds them."""
    state, values = zlib.adler32(name.encode()), []
    for _ in range(int(np.prod(shape))):
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        values.append((state >> 56) / 256 - 0.5)
    is_scale = len(shape) == 1 and name.endswith("weight")
    return np.array(values, np.float32).reshape(shape) + np.float32(is_scale)
