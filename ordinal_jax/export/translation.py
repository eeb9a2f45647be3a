"""Translates a JAX function to ONNX, one primitive operation at a time."""

import ast
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn

from ordinal_jax.export.graph import Graph, Typed
from ordinal_jax.export.programs import run, trace, walk
from ordinal_jax.export.rewrites import REWRITES
from ordinal_jax.export.rules import RULES, Site, unknown

_ARITHMETIC = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Pow: "Pow"}


class Translator:
    """A value is a name in the graph or, if it is known already, a NumPy array.

    `sizes` has the value of each symbolic size, as one int64 in an array.

    >>> import onnxruntime
    >>> graph, shape = Graph(), jax.export.symbolic_shape("batch")
    >>> x = graph.input("x", np.float32)
    >>> translator = Translator(graph, {"batch": graph.op("Shape", x)})
    >>> mean = translator.call(jax.numpy.mean, [jax.ShapeDtypeStruct(shape, np.float32)], [x])
    >>> session = onnxruntime.InferenceSession(graph.model({"mean": mean}, {}).SerializeToString())
    >>> float(session.run(None, {"x": np.float32([1, 2])})[0])
    1.5
    """

    def __init__(self, graph: Graph, sizes: Mapping[str, str]) -> None:
        self._graph, self._sizes = graph, sizes

    def call(self, function: Callable[..., Any], shapes: Sequence[Any], values: Sequence[Any]) -> Any:
        """The function's pytree of results, each `Typed`. The arguments are pytrees too."""
        program, results = trace(function, *shapes)
        arguments = [
            value if isinstance(value, str) else np.asarray(value, kind.dtype)
            for value, kind in zip(jax.tree.leaves(values), program.in_avals, strict=True)
        ]
        found = map(self._typed, walk(program, arguments, self._step), program.out_avals)
        return jax.tree.unflatten(jax.tree.structure(results), found)

    def _typed(self, value: Any, kind: Any) -> Typed:
        shape = [size if isinstance(size, int) else str(size) for size in kind.shape]
        return value if isinstance(value, str) else self._graph.constant(value), kind.dtype, shape

    def _step(self, operation: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
        name, params = operation.primitive.name, operation.params
        inputs: list[Any] = [atom.aval for atom in operation.invars]
        outputs: list[Any] = [atom.aval for atom in operation.outvars]
        sizes = jax.tree.leaves([dict(params), *(kind.shape for kind in outputs)])
        if not any(isinstance(one, str) for one in operands) and not any(
            map(jax.export.is_symbolic_dim, sizes)
        ):
            with jax.enable_x64():  # so that each value keeps its type
                return list(map(np.asarray, run(operation, operands)))
        if name == "scan":
            return self._scan(params, operands, inputs, outputs)
        if name in REWRITES:
            program, _ = trace(functools.partial(REWRITES[name], **params), *inputs)
            return walk(program, operands, self._step)
        if name not in RULES:
            raise unknown(f"JAX's operation {name!r}")
        results = RULES[name](Site(self._graph, self._size, inputs, outputs[0]), *operands, **params)
        return results if operation.primitive.multiple_results else [results]

    def _scan(self, params: Any, operands: list[Any], inputs: list[Any], outputs: list[Any]) -> list[Any]:
        """Each array that it loops over, or stacks, has one more axis outside the body than inside."""
        body, graph = params["jaxpr"], self._graph
        carried, whole = (
            sum(outer.ndim == inner.ndim for outer, inner in zip(*pair, strict=True))
            for pair in ((outputs, body.out_avals), (inputs, body.in_avals))
        )
        fixed, changing = operands[: whole - carried], operands[whole - carried :]
        kinds = [self._typed("", kind)[1:] for kind in body.in_avals[len(fixed) :]]
        if whole == len(operands):  # ONNX counts the turns by an array
            changing.append(graph.op("Expand", np.int64(0), self._size(params["length"])))
            kinds.append((np.int64, []))

        def make(*names: str) -> list[Typed]:
            results = walk(body, [*fixed, *names][: len(operands)], self._step)
            return list(map(self._typed, results, body.out_avals))

        directions = {
            f"scan_{end}_directions": [1] * count
            for end, count in (("input", len(changing) - carried), ("output", len(outputs) - carried))
            if params["reverse"] and count
        }
        attributes: Any = {"body": graph.body(kinds, make), "num_scan_inputs": len(changing) - carried}
        return graph.ops(len(outputs), "Scan", *changing, **attributes | directions)

    def _size(self, size: Any) -> Any:
        """JAX writes a symbolic size as a formula in Python's syntax, but for its powers."""
        return self._formula(ast.parse(str(size).replace("^", "**"), mode="eval").body)

    def _formula(self, node: Any) -> Any:
        op = self._graph.op
        match node:
            case ast.Constant():
                return np.array([node.value], np.int64)
            case ast.Name():
                return self._sizes[node.id]
            case ast.UnaryOp():
                return op("Neg", self._formula(node.operand))
            case ast.BinOp():
                return op(_ARITHMETIC[type(node.op)], self._formula(node.left), self._formula(node.right))
        left, right = map(self._formula, node.args)
        if node.func.id == "floordiv":
            return op("Div", op("Sub", left, op("Mod", left, right)), right)
        return op(node.func.id.title(), left, right)
