"""Language models, against what transformers gave for a tiny one."""

import json
import runpy

import numpy as np
import pytest
from safetensors.numpy import save_file

import tensim


@pytest.fixture
def stored(root, tmp_path):
    """The model itself is put in `tmp_path`."""
    stored = json.loads((root / "cli/tests/models/qwen3.json").read_text())
    weight = runpy.run_path(str(root / "testsuite/llm/tiny.py"))["weight"]
    (tmp_path / "config.json").write_text(json.dumps(stored["config"]))
    weights = {name: weight(name, shape) for name, shape in stored["shapes"].items()}
    save_file(weights, tmp_path / "model.safetensors")
    return stored


def test_tokens_and_figures(stored, tmp_path):
    generation = tensim.generate(tmp_path, prompt=np.array(stored["prompts"]), new_tokens=8)
    assert generation.tokens == stored["tokens"]
    sizes = {"prompt_length": 7, "new_tokens": 8, "batch": 2}
    timed = tensim.generate(tmp_path, **sizes, timing_only=True)
    assert timed.tokens is None
    assert timed.tokens_per_second == generation.tokens_per_second
    assert timed.decode.cycles == generation.to_dict()["decode"]["cycles"]
    assert "tokens a second" in str(timed)


def test_one_step(stored, tmp_path):
    program = tensim.compile(tmp_path, defines={"batch": 2, "tokens": 7})
    logits = program.run({"input_ids": stored["prompts"]}).outputs["logits"]
    np.testing.assert_allclose(logits, stored["logits"], atol=1e-4)


def test_bad_prompts(stored, tmp_path):
    with pytest.raises(TypeError, match="tokenizer"):
        tensim.generate(tmp_path, prompt="Hello")
    with pytest.raises(ValueError, match="one length"):
        tensim.generate(tmp_path, prompt=[[1], [1, 2]])
    with pytest.raises(tensim.InputError, match="has token 999"):
        tensim.generate(tmp_path, prompt=[999])
