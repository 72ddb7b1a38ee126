"""Running the small networks that ship in the package."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

LARGE = 1_000_000
"""An input of more values than this is worth two threads."""


def run_network(path: Path, batch: np.ndarray, outputs: Sequence[str] | None = None) -> list[np.ndarray]:
    """Return the named outputs, or all, of the ONNX network at `path` for its one input.

    A call releases the GIL, so callers run windows side by side. Its own threads depend on the input alone, so the
    result does not depend on how many the machine has.
    """
    return run_session(_shipped(path, 1 + (batch.size > LARGE), os.getpid()), batch, outputs)


def run_session(session: Any, batch: np.ndarray, outputs: Sequence[str] | None = None) -> list[np.ndarray]:
    """Return the same for what `open_session` returned."""
    return session.run(outputs, {session.get_inputs()[0].name: np.ascontiguousarray(batch, np.float32)})


def open_session(path: Path, weights: Mapping[str, np.ndarray] | None = None, threads: int = 1) -> Any:
    """Return the network at `path`, ready to run. `weights` are those that the file names but does not hold."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.log_severity_level = 3
    # Windows vary in shape, and a plan of memory would be kept for each.
    options.enable_mem_pattern = False
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in (weights or {}).values()]
    if weights:
        options.add_external_initializers(list(weights), values)
    return onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])


@cache
def _shipped(path: Path, threads: int, process: int) -> Any:
    """A forked process needs threads of its own."""
    return open_session(path, threads=threads)
