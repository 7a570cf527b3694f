"""Checks three four-bit exports of SmolLM2 against onnxruntime, for a prompt and a decode step.

It needs onnxruntime-genai, PyTorch and transformers. The exports are kept in FOLDER for next time.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import command
import numpy as np
import onnx
import onnxruntime
from onnxruntime.quantization import QuantFormat
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

LIMIT = 1e-3
Tensors = dict[str, np.ndarray]


def build(name: str, folder: Path, precision: str, *options: str) -> Path:
    if not folder.exists():
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", "cpu"]
        flags = ["-m", name, "-p", precision, "-o", str(folder), "-c", str(folder.parent / "cache")]
        extra = ["--extra_options", "hf_token=false", *options]
        subprocess.run([*builder, *flags, *extra], check=True)
    return folder / "model.onnx"


def quantise(floats: Path, path: Path, form: QuantFormat) -> Path:
    if not path.exists():
        model = onnx.load(floats)
        quantiser = MatMulNBitsQuantizer(model, block_size=32, accuracy_level=0, quant_format=form)
        quantiser.process()
        quantiser.model.save_model_to_file(str(path), use_external_data_format=True)
    return path


def ours(tensim: Path, model: Path, inputs: Tensors) -> np.ndarray:
    with tempfile.TemporaryDirectory() as scratch:
        given, out = Path(scratch, "in.npz"), Path(scratch, "out.npz")
        np.savez(given, allow_pickle=False, **inputs)
        command.call(tensim, "run", model, "--in", given, "--out", out)
        with np.load(out) as outputs:
            return np.array(outputs["logits"])


def largest_difference(tensim: Path, model: Path, ids: list[int]) -> float:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "0")
    session = onnxruntime.InferenceSession(model, options)
    caches = [it.name for it in session.get_inputs() if it.name.startswith("past")]
    wanted = ["logits", *(name.replace("past_key_values", "present") for name in caches)]
    held, differences = [np.zeros((1, 3, 0, 64), np.float32)] * len(caches), []
    for new in (ids[:-1], ids[-1:]):
        inputs: Tensors = dict(zip(caches, held, strict=True))
        inputs["input_ids"] = np.array([new])
        inputs["attention_mask"] = np.ones((1, held[0].shape[2] + len(new)), np.int64)
        logits, *held = session.run(wanted, inputs)
        differences.append(np.abs(ours(tensim, model, inputs) - logits).max())
    return float(np.max(differences))


def main() -> int:
    parser = command.parser(__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    args = parser.parse_args()
    stored = json.loads(Path(__file__).with_name("smollm2.json").read_text())
    floats = build(stored["model"], args.folder / "f32", "fp32")
    models = {
        "MatMulNBitsQuantizer": quantise(floats, args.folder / "nbits.onnx", QuantFormat.QOperator),
        "its QDQ form": quantise(floats, args.folder / "qdq.onnx", QuantFormat.QDQ),
        "onnxruntime-genai": build(
            stored["model"], args.folder / "genai", "int4", "accuracy_level=0"
        ),
    }
    ids, status = stored["prompt"] + stored["tokens"], 0
    for name, model in models.items():
        difference = largest_difference(args.tensim, model, ids)
        print(f"{name}: logits differ by {difference:.1e} at most", flush=True)
        status |= not difference <= LIMIT
    return status


if __name__ == "__main__":
    sys.exit(main())
