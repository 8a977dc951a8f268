"""Writing ONNX graphs a step at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from survey.networks.graph import Graph, onnx_messages

# ONNX's numbers for the types that `Cast` makes.
FLOAT, INT64, DOUBLE = 1, 7, 11
_TYPES = {"float32": FLOAT, "uint8": 2, "int8": 3, "int32": 6, "int64": INT64, "float64": DOUBLE}
_OPSET, _IR_VERSION = 20, 9


class Net:
    """A graph under construction. `head` names the value that the next step takes."""

    def __init__(self, *row_shape: int | str) -> None:
        self.head = "rows"
        self._row_shape = row_shape
        self._nodes: list[tuple[str, list[str], list[str], dict[str, Any]]] = []
        self._constants: dict[str, np.ndarray] = {}

    def add(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> str:
        """Add a node, whose last output becomes the head. Inputs are the names of values, or constants."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        results = [f"v{len(self._nodes)}_{index}" for index in range(outputs)]
        self._nodes.append((operator, names, results, attributes))
        self.head = results[-1]
        return self.head

    def then(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.add(operator, self.head, *inputs, **attributes)

    def constant(self, value: Any, dtype: type | None = None) -> str:
        """Floats are stored as float32 and whole numbers as int64, unless `dtype` says otherwise."""
        array = np.asarray(value)
        name = f"c{len(self._constants)}"
        self._constants[name] = array.astype(dtype or (np.float32 if array.dtype.kind == "f" else np.int64))
        return name

    def graph(self) -> Graph:
        model = onnx_messages().ModelProto(ir_version=_IR_VERSION, opset_import=[{"version": _OPSET}])
        graph = model.graph
        graph.name = "survey"
        sides = [{"dim_param" if isinstance(side, str) else "dim_value": side} for side in self._row_shape]
        shape = {"dim": [{"dim_param": "count"}, *sides]}
        graph.input.add(name="rows", type={"tensor_type": {"elem_type": FLOAT, "shape": shape}})
        graph.output.add(name=self.head, type={"tensor_type": {"elem_type": FLOAT}})
        for name, array in self._constants.items():
            content = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
            graph.initializer.add(name=name, dims=array.shape, data_type=_TYPES[array.dtype.name], raw_data=content)
        for operator, inputs, outputs, attributes in self._nodes:
            listed = [{"name": name, **_attribute(value)} for name, value in attributes.items()]
            graph.node.add(op_type=operator, input=inputs, output=outputs, attribute=listed)
        return Graph(model.SerializeToString())


def _attribute(value: float | str | Sequence[int]) -> dict[str, Any]:
    if isinstance(value, str):
        return {"type": "STRING", "s": value.encode()}
    if isinstance(value, Sequence):
        return {"type": "INTS", "ints": value}
    return {"type": "FLOAT", "f": value} if isinstance(value, float) else {"type": "INT", "i": value}
