"""ONNX Runtime in process. A session, and so its spinning threads, ends with the call."""

import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from operators_cases import Arrays

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
import onnxruntime

WARM_RUNS = 2
LEAST_RUNS = 3


def open_session(model: Path, cores: list[int]) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = len(cores)
    options.log_severity_level = 3
    if len(cores) > 1:
        # The caller is the first thread. This setting counts cores from 1.
        places = ";".join(str(core + 1) for core in cores[1:])
        options.add_session_config_entry("session.intra_op_thread_affinities", places)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def answers(model: Path, inputs: Arrays) -> Arrays:
    session = open_session(model, sorted(os.sched_getaffinity(0))[:1])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def median_us(run: Callable[[], object], seconds: float) -> float:
    taken: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(taken) < WARM_RUNS + LEAST_RUNS:
        run()
        taken.append(time.perf_counter() - start)
    return statistics.median(taken[WARM_RUNS:]) * 1e6


def latency_us(model: Path, inputs: Arrays, outputs: Arrays, seconds: float) -> float:
    """The better of plain runs, and of runs bound to memory shaped like `outputs`, with a thread
    pinned to each core of the affinity mask."""
    cores = sorted(os.sched_getaffinity(0))
    session = open_session(model, cores)
    binding = session.io_binding()
    # Its own allocator aligns to cache lines, which NumPy's does not.
    for arrays, bind in (
        (inputs, binding.bind_ortvalue_input),
        (outputs, binding.bind_ortvalue_output),
    ):
        for name, array in arrays.items():
            value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, array.dtype.type)
            value.update_inplace(array)
            bind(name, value)
    os.sched_setaffinity(0, cores[:1])
    try:
        bound = median_us(lambda: session.run_with_iobinding(binding), seconds)
        return min(bound, median_us(lambda: session.run(None, inputs), seconds))
    finally:
        os.sched_setaffinity(0, cores)
