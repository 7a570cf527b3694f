"""The programs that tensim is measured against, one to a process.

Each prints the CPU seconds of its work alone, without imports, loading or warming up, and each
imports its own library so that no other counts towards its peak memory.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onnxruntime import InferenceSession


def least_cpu(work: Callable[[], object], runs: int) -> float:
    def timed() -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return min(timed() for _ in range(runs))


def matmul(size: str, runs: str) -> float:
    import numpy as np

    a, b = np.random.default_rng(0).random((2, int(size), int(size)), dtype=np.float32)
    return least_cpu(lambda: a @ b, int(runs) + 1)


def one_thread(model: str) -> "InferenceSession":
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def inference(model: str, inputs: str, runs: str) -> float:
    import numpy as np

    session, feed = one_thread(model), dict(np.load(inputs))
    return least_cpu(lambda: session.run(None, feed), int(runs) + 1)


def decoding(model: str, prompt_length: str, new_tokens: str) -> float:
    """Greedy decoding of a model as onnxruntime-genai exports it."""
    import numpy as np

    session = one_thread(model)
    caches = [it for it in session.get_inputs() if it.name.startswith("past")]
    wanted = ["logits", *(it.name.replace("past_key_values", "present") for it in caches)]
    config = json.loads(Path(model).with_name("genai_config.json").read_text())["model"]["decoder"]
    empty = np.zeros((1, config["num_key_value_heads"], 0, config["head_size"]), np.float32)

    def decode() -> None:
        held, new = [empty] * len(caches), list(range(int(prompt_length)))
        for _ in range(int(new_tokens)):
            feed: dict[str, Any] = {it.name: cache for it, cache in zip(caches, held, strict=True)}
            feed["input_ids"] = np.array([new])
            feed["attention_mask"] = np.ones((1, held[0].shape[2] + len(new)), np.int64)
            logits, *held = session.run(wanted, feed)
            new = [int(logits[0, -1].argmax())]

    return least_cpu(decode, 2)


def systolic(topology: str, config: str) -> float:
    """SCALE-Sim at its fastest: with no traces written."""
    from scalesim.scale_sim import scalesim

    with tempfile.TemporaryDirectory() as folder:
        # It insists on a layout file, even when the configuration uses none.
        layout = Path(folder, "layout.csv")
        layout.write_text("Layer name,\n")
        simulator = scalesim(
            save_disk_space=True,
            verbose=False,
            config=config,
            topology=topology,
            layout=str(layout),
        )
        return least_cpu(lambda: simulator.run_scale(top_path=folder), 1)


PEERS: dict[str, Callable[..., float]] = {
    "numpy": matmul,
    "onnxruntime": inference,
    "decoding": decoding,
    "scalesim": systolic,
}

if __name__ == "__main__":
    print(PEERS[sys.argv[1]](*sys.argv[2:]))
