"""Running the small networks that ship in the package."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np


def run_network(path: Path, batch: np.ndarray, outputs: Sequence[str] | None = None) -> list[np.ndarray]:
    """Return the named outputs, or all, of the ONNX network at `path` for its one input.

    A call uses one thread and releases the GIL, so callers run windows side by side, and the result does not depend on
    the number of threads.
    """
    return run_session(_shipped(path), batch, outputs)


def run_session(session: Any, batch: np.ndarray, outputs: Sequence[str] | None = None) -> list[np.ndarray]:
    """Return the same for what `open_session` returned."""
    return session.run(outputs, {session.get_inputs()[0].name: np.ascontiguousarray(batch, np.float32)})


def open_session(path: Path, weights: Mapping[str, np.ndarray] | None = None) -> Any:
    """Return the network at `path`, ready to run. `weights` are those that the file names but does not hold."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    # Windows vary in shape, and a plan of memory would be kept for each.
    options.enable_mem_pattern = False
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in (weights or {}).values()]
    if weights:
        options.add_external_initializers(list(weights), values)
    return onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])


_shipped = cache(open_session)
