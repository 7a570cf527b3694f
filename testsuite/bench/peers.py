"""The programs that tensim is measured against, one to a process.

Each prints the CPU seconds of its work alone, without imports, loading or warming up, and each
imports its own library so that no other counts towards its peak memory.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path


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


def inference(model: str, inputs: str, runs: str) -> float:
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feed = dict(np.load(inputs))
    return least_cpu(lambda: session.run(None, feed), int(runs) + 1)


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
    "scalesim": systolic,
}

if __name__ == "__main__":
    print(PEERS[sys.argv[1]](*sys.argv[2:]))
