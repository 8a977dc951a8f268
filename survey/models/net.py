"""Writing ONNX graphs a step at a time."""

from typing import Any

import numpy as np

from survey.core.container import Graph

_OPSET, _IR_VERSION = 17, 8


class Net:
    """A graph under construction. `head` names the value that the next step takes."""

    def __init__(self, *row_shape: int) -> None:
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
        from onnx import TensorProto, helper, numpy_helper

        graph = helper.make_graph(
            [helper.make_node(*node, **attributes) for *node, attributes in self._nodes],  # type: ignore[arg-type]
            "survey",
            [helper.make_tensor_value_info("rows", TensorProto.FLOAT, ["count", *self._row_shape])],
            [helper.make_tensor_value_info(self.head, TensorProto.FLOAT, None)],
            [numpy_helper.from_array(array, name) for name, array in self._constants.items()],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)
        return Graph(model.SerializeToString())
