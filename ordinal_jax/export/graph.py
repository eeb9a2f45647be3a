"""Builds an ONNX graph, in which a value is known by its name."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ordinal_jax.errors import InputError

BATCH = "batch"
PRODUCER = "morf-jax"
OPSETS, IR_VERSION = {"": 20, "ai.onnx.ml": 4}, 9
OLDEST_RUNTIME = "1.17"
"""The first onnxruntime that knows those, from February 2024."""
MAX_BYTES = 2**31 - 2**24
"""Protobuf's limit, less some room for the nodes."""

Shape = Sequence[int | str | None]
Typed = tuple[str, Any, Shape]
"""A value, its type and its shape."""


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
        self._depth = 0

    def input(self, name: str, dtype: Any, shape: Shape = (BATCH,)) -> str:
        """`dtype` is NumPy's, or `str` for text. A size that the caller chooses has a name."""
        self._inputs[name] = _described(name, dtype, shape)
        return name

    def optional_input(self, name: str, dtype: Any, shape: Shape, default: str) -> str:
        """The value of an input that a caller may leave out."""
        tensor = _described(name, dtype, shape).type
        self._inputs[name] = helper.make_value_info(name, helper.make_optional_type_proto(tensor))
        given = helper.make_node("OptionalGetElement", [name], [f" {name}"])
        branches = {
            "then_branch": _graph([given], [], {f" given {name}": (f" {name}", dtype, shape)}),
            "else_branch": _graph([], [], {f" default {name}": (default, dtype, shape)}),
        }
        return self.op("If", self.op("OptionalHasElement", name), **branches)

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

    def body(
        self, arguments: Sequence[tuple[Any, Shape]], make: Callable[..., list[Typed]]
    ) -> onnx.GraphProto:
        """A loop's graph, from the types of its arguments. What does not depend on them stays outside."""
        self._depth += 1
        names = [self._name(repr((self._depth, *one)).encode())[0] for one in enumerate(arguments)]
        results = make(*names)
        self._depth -= 1
        varying, nodes = set(names), []
        for node in self._nodes:
            if not varying.isdisjoint(_reads(node)):
                nodes.append(node)
                varying.update(node.output)
        inputs = [_described(name, *argument) for name, argument in zip(names, arguments, strict=True)]
        ends = (self._name(repr(("result", names, *one)).encode())[0] for one in enumerate(results))
        return _graph(nodes, inputs, dict(zip(ends, results, strict=True)))

    def model(self, outputs: Mapping[str, Typed], metadata: Mapping[str, str]) -> onnx.ModelProto:
        graph = _graph(self._nodes, list(self._inputs.values()), outputs)
        needed = {name for node in graph.node for name in _reads(node)}
        constants = {name: array for name, array in self._constants.items() if name in needed}
        if (size := sum(array.nbytes for array in constants.values())) > MAX_BYTES:
            raise InputError(
                f"The model's weights take {size / 1e9:.2f} GB, and an ONNX file holds 2 GB. Export the "
                "model of one fold, or export to a file that ends in .jax."
            )
        domains = {"", *(node.domain for node in graph.node)}
        opsets = [helper.make_opsetid(domain, OPSETS[domain]) for domain in sorted(domains)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name=PRODUCER)
        helper.set_model_props(model, dict(metadata))
        _store(model.graph, constants)
        return model

    def _name(self, content: bytes) -> tuple[str, bool]:
        """The name of this content, and whether it is new. No column's name starts with a space."""
        key, count = hashlib.sha256(content).digest(), len(self._names)
        return self._names.setdefault(key, f" {count}"), len(self._names) > count


def element_type(dtype: Any) -> int:
    kind = np.dtype(dtype)
    return onnx.TensorProto.STRING if kind.kind in "OU" else helper.np_dtype_to_tensor_dtype(kind)


def _described(name: str, dtype: Any, shape: Shape) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), shape)


def _graph(
    nodes: list[onnx.NodeProto], inputs: list[onnx.ValueInfoProto], outputs: Mapping[str, Typed]
) -> onnx.GraphProto:
    ends = [helper.make_node("Identity", [value], [name]) for name, (value, *_) in outputs.items()]
    needed, kept = set(outputs), []
    for node in reversed(nodes + ends):
        if not needed.isdisjoint(node.output):
            kept.append(node)
            needed.update(_reads(node))
    described = [_described(name, dtype, shape) for name, (_, dtype, shape) in outputs.items()]
    return helper.make_graph(kept[::-1], "model", inputs, described)


def _bodies(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def _reads(node: onnx.NodeProto) -> set[str]:
    """Its inputs, and what its bodies take from outside."""
    names = set(node.input)
    for body in _bodies(node):
        own = {one.name for one in body.input}.union(*(inner.output for inner in body.node))
        names |= set().union(*map(_reads, body.node)) - own
    return names


def _store(graph: onnx.GraphProto, constants: dict[str, np.ndarray]) -> None:
    """A constant that only one loop reads lies in its body: onnxruntime optimises no other weights there."""
    readers = Counter(name for node in graph.node for name in _reads(node))
    for node in graph.node:
        for body in _bodies(node):
            own = [name for name in sorted(_reads(node).difference(node.input)) if readers[name] == 1]
            _store(body, {name: constants.pop(name) for name in own if name in constants})
    for name, array in constants.items():
        stored = array.astype(object) if array.dtype.kind == "U" else array
        graph.initializer.append(numpy_helper.from_array(stored, name))
