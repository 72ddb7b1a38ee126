"""Running the small networks that ship in the package."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np


def run_network(path: Path, batch: np.ndarray, outputs: Sequence[str] | None = None) -> list[np.ndarray]:
    """Return the named outputs, or all, of the ONNX network at `path` for its one input.

    A call uses one thread and releases the GIL, so callers run windows side by side, and the result does not depend on
    the number of threads.
    """
    session = _session(path)
    return session.run(outputs, {session.get_inputs()[0].name: np.ascontiguousarray(batch, np.float32)})


@cache
def _session(path: Path) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    # Windows vary in shape, and a plan of memory would be kept for each.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])
