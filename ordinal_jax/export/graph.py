"""Builds an ONNX graph, in which a value is known by its name."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ordinal_jax.errors import InputError

BATCH = "batch"
PRODUCER = "morf-jax"
OPSETS, IR_VERSION = {"": 17, "ai.onnx.ml": 3}, 8
"""Those of onnxruntime 1.13, from 2022."""
MAX_BYTES = 2**31 - 2**24
"""Protobuf's limit, less some room for the nodes."""

Shape = Sequence[int | str]


class Graph:
    """Equal constants are stored once, equal operations are done once, and what no output needs is dropped.

    >>> graph = Graph()
    >>> x = graph.input("x", np.float32)
    >>> twice = graph.op("Mul", x, np.float32(2))
    >>> model = graph.model({"y": (twice, np.float32, [BATCH])}, {})
    >>> [node.op_type for node in model.graph.node]
    ['Mul', 'Identity']
    """

    def __init__(self) -> None:
        self._inputs: dict[str, onnx.ValueInfoProto] = {}
        self._constants: dict[str, np.ndarray] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._names: dict[bytes, str] = {}

    def input(self, name: str, dtype: Any, shape: Shape = (BATCH,)) -> str:
        """`dtype` is NumPy's, or `str` for text. A size that the caller chooses has a name."""
        if name in self._inputs:
            raise _clash(name)
        self._inputs[name] = helper.make_tensor_value_info(name, element_type(dtype), shape)
        return name

    def constant(self, value: Any) -> str:
        array = np.asarray(value, order="C")
        content = repr(array.tolist()).encode() if array.dtype.kind in "OU" else array.tobytes()
        name, _ = self._name(f"{array.dtype}{array.shape}".encode() + content)
        self._constants.setdefault(name, array)
        return name

    def op(self, kind: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        """An input is a value's name, a NumPy array or scalar, or None for an optional one left out."""
        return self.ops(1, kind, *inputs, domain=domain, **attributes)[0]

    def ops(self, outputs: int, kind: str, *inputs: Any, domain: str = "", **attributes: Any) -> list[str]:
        """As `op`, for an operator with several outputs."""
        names = [one if type(one) is str else "" if one is None else self.constant(one) for one in inputs]
        node = helper.make_node(kind, names, [], domain=domain or None, **attributes)
        name, is_new = self._name(node.SerializeToString())
        node.output.extend([name, *(f"{name}.{number}" for number in range(1, outputs))])
        if is_new:
            self._nodes.append(node)
        return list(node.output)

    def cast(self, value: str, dtype: Any) -> str:
        return self.op("Cast", value, to=element_type(dtype))

    def model(
        self, outputs: Mapping[str, tuple[str, Any, Shape]], metadata: Mapping[str, str]
    ) -> onnx.ModelProto:
        """`outputs` gives each one's value, type and shape."""
        if clashes := self._inputs.keys() & outputs:
            raise _clash(min(clashes))
        ends = [helper.make_node("Identity", [value], [name]) for name, (value, *_) in outputs.items()]
        needed, nodes = set(outputs), []
        for node in reversed(self._nodes + ends):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(node.input)
        constants = {name: array for name, array in self._constants.items() if name in needed}
        if (size := sum(array.nbytes for array in constants.values())) > MAX_BYTES:
            raise InputError(
                f"The model's weights take {size / 1e9:.2f} GB, and an ONNX file holds 2 GB. Export the "
                "model of one fold, or export to a file that ends in .jax."
            )
        graph = helper.make_graph(
            nodes[::-1],
            "model",
            list(self._inputs.values()),
            [helper.make_tensor_value_info(name, element_type(t), s) for name, (_, t, s) in outputs.items()],
            [numpy_helper.from_array(_stored(array), name) for name, array in constants.items()],
        )
        domains = {"", *(node.domain for node in nodes)}
        opsets = [helper.make_opsetid(domain, OPSETS[domain]) for domain in sorted(domains)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name=PRODUCER)
        helper.set_model_props(model, dict(metadata))
        return model

    def _name(self, content: bytes) -> tuple[str, bool]:
        """The name of this content, and whether it is new."""
        key, count = hashlib.sha256(content).digest(), len(self._names)
        return self._names.setdefault(key, f"{PRODUCER}/{count}"), len(self._names) > count


def element_type(dtype: Any) -> int:
    kind = np.dtype(dtype)
    return onnx.TensorProto.STRING if kind.kind in "OU" else helper.np_dtype_to_tensor_dtype(kind)


def _stored(array: np.ndarray) -> np.ndarray:
    return array.astype(object) if array.dtype.kind == "U" else array


def _clash(name: str) -> InputError:
    return InputError(
        f"The column {name!r} has the name of another input or output of the ONNX file. Rename it, and train "
        "again."
    )
