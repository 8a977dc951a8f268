"""ONNX graphs: running one on the calling thread, and vetting one that came from outside."""

from __future__ import annotations

import importlib.util
import math
import os
import threading
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from survey.core.errors import InputError

_NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"
MAX_NODES = 4000
MAX_TENSOR_VALUES = 2**28
DAMAGED_REMEDY = "Copy the file again, or make a new one with this version of survey."

# Arithmetic only: nothing that loops, draws at random, or sizes its output by the values it is given.
OPERATORS = frozenset(
    """Abs Add And ArgMax AveragePool BatchNormalization Cast Clip Concat Constant Conv ConvTranspose DepthToSpace Div
    Equal Erf Exp Expand Flatten Gather GatherElements Gelu Gemm GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual
    HardSigmoid HardSwish Identity LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax MatMul Max MaxPool Mean
    Min Mul Neg Not Or PRelu Pad Pow Reciprocal ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum ReduceSumSquare Relu
    Reshape Resize Shape Sigmoid Slice Softmax Softplus SpaceToDepth Split Sqrt Squeeze Sub Sum Tanh TopK Transpose
    Unsqueeze Where""".split()  # noqa: SIM905
)


class Graph:
    """An ONNX graph of one float32 input, run on the calling thread. It can be pickled, and shared by threads.

    `source` is the file of a graph that came from outside. Such a graph is vetted before it runs.
    """

    def __init__(self, onnx_bytes: bytes, source: str | None = None) -> None:
        self.onnx_bytes, self.source = onnx_bytes, source
        self._lock = threading.Lock()
        self._session: Any = None
        self._input_name = ""
        self._outline = None if source is None else _vetted_outline(onnx_bytes, source)
        self._vetted_shapes: list[tuple[int, ...]] = []

    def __reduce__(self) -> tuple[type[Graph], tuple[bytes, str | None]]:
        return Graph, (self.onnx_bytes, self.source)

    def run(self, values: np.ndarray) -> np.ndarray:
        """The graph's first output."""
        return self.run_all(values)[0]

    def run_all(self, values: np.ndarray) -> list[np.ndarray]:
        values = np.ascontiguousarray(values, np.float32)
        try:
            with self._lock:
                self._vet(values.shape)
                if self._session is None:
                    self._session = _open_session(self.onnx_bytes)
                    self._input_name = self._session.get_inputs()[0].name
                session = self._session
            return session.run(None, {self._input_name: values})
        except Exception as error:  # The errors of onnxruntime share no narrower base.
            if self.source is None or isinstance(error, InputError | MemoryError):
                raise
            raise InputError(self.source, f"its network is damaged ({str(error)[:200]})", DAMAGED_REMEDY) from error

    def release(self) -> None:
        """Give back the working memory that onnxruntime keeps. The graph can still be run."""
        with self._lock:
            self._session = None

    def _vet(self, shape: tuple[int, ...]) -> None:
        if self._outline is None:
            return
        if not any(all(map(int.__le__, shape, vetted)) for vetted in self._vetted_shapes):
            if _largest_tensor(self._outline, shape) > MAX_TENSOR_VALUES:
                raise InputError(str(self.source), "its network would need unbounded memory", DAMAGED_REMEDY)
            self._vetted_shapes.append(shape)


@cache
def onnx_messages() -> Any:
    """ONNX's protobuf classes. Their module is loaded alone, since importing the whole package takes a second."""
    package = importlib.util.find_spec("onnx")
    assert package and package.origin
    path = Path(package.origin).with_name("onnx_ml_pb2.py")
    spec = importlib.util.spec_from_file_location("onnx.onnx_ml_pb2", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except (OSError, ImportError):
        # The file is private to onnx, and a later release may move it.
        return importlib.import_module("onnx")
    return module


def _vetted_outline(onnx_bytes: bytes, source: str) -> bytes:
    """The graph without its weights, once it is known to hold nothing but arithmetic."""
    from google.protobuf.message import DecodeError

    try:
        model = onnx_messages().ModelProto.FromString(onnx_bytes)
    except DecodeError as error:
        raise InputError(source, "its network is damaged", DAMAGED_REMEDY) from error
    graph = model.graph
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    tensors = [*graph.initializer, *(attribute.t for attribute in attributes)]
    foreign = sorted({str(node.op_type) for node in graph.node if node.domain or node.op_type not in OPERATORS})
    if foreign:
        raise InputError(source, f"its network uses operators that survey does not run: {foreign[:5]}", DAMAGED_REMEDY)
    if any(tensor.external_data or tensor.data_location for tensor in tensors):
        raise InputError(source, "its network refers to other files", DAMAGED_REMEDY)
    nested = any(part.HasField("g") or part.graphs or part.HasField("sparse_tensor") for part in attributes)
    if nested or model.functions or graph.sparse_initializer or len(graph.input) != 1:
        raise InputError(source, "its network is not of a form that survey writes", DAMAGED_REMEDY)
    if not 0 < len(graph.node) <= MAX_NODES:
        raise InputError(source, f"its network is empty or has more than {MAX_NODES} steps", DAMAGED_REMEDY)
    for tensor in [tensor for tensor in graph.initializer if len(tensor.raw_data) > 1024]:
        declared = graph.input.add(name=tensor.name).type.tensor_type
        declared.elem_type = tensor.data_type
        for side in tensor.dims:
            declared.shape.dim.add(dim_value=side)
        tensor.Clear()
    small = [tensor for tensor in graph.initializer if tensor.name]
    # Shapes that the file declares are not to be believed. As outputs, all of them get inferred.
    for part in ("initializer", "value_info", "output"):
        graph.ClearField(part)
    graph.initializer.extend(small)
    for name in (name for node in graph.node if node.op_type != "Constant" for name in node.output if name):
        graph.output.add(name=name)
    return model.SerializeToString()


def _largest_tensor(outline: bytes, input_shape: tuple[int, ...]) -> float:
    """How many values the graph's largest intermediate holds for an input of this shape; infinite if unknowable."""
    model = onnx_messages().ModelProto.FromString(outline)
    for dimension, size in zip(model.graph.input[0].type.tensor_type.shape.dim, input_shape, strict=True):
        dimension.dim_value = size
    # An unknown rank reads as an empty shape.
    shapes = [value.shape or [None] for value in _open_session(model.SerializeToString(), to_run=False).get_outputs()]
    return max(math.prod(side if isinstance(side, int) else math.inf for side in shape) for shape in shapes)


@cache
def load_onnxruntime() -> Any:
    """Unless it is told otherwise as it loads, it stores an id in the user's home and reports its use to its maker."""
    was_set = _NO_TELEMETRY in os.environ
    os.environ.setdefault(_NO_TELEMETRY, "1")
    try:
        import onnxruntime
    finally:
        if not was_set:
            os.environ.pop(_NO_TELEMETRY, None)
    return onnxruntime


def _open_session(onnx_bytes: bytes, to_run: bool = True) -> Any:
    onnxruntime = load_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    # Its plan for each new shape of input takes more memory and saves no time.
    options.enable_mem_pattern = False
    if not to_run:
        # Optimising would already compute whatever depends on constants alone.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.load_model_format", "ONNX")
    return onnxruntime.InferenceSession(onnx_bytes, options, providers=["CPUExecutionProvider"], enable_fallback=0)
