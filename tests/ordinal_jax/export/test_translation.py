"""Each primitive's translation, in onnxruntime against JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
from jax import lax

from ordinal_jax.errors import InputError
from ordinal_jax.export import graph as graphs
from ordinal_jax.export.graph import Graph
from ordinal_jax.export.rewrites import REWRITES
from ordinal_jax.export.rules import RULES
from ordinal_jax.export.translation import Translator

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3, 6, 5, 4)).astype(np.float32)
KERNEL, MATRIX = (RNG.normal(size=shape).astype(np.float32) for shape in [(3, 3, 4, 2), (4, 7)])
WIDE = np.float32([-np.inf, -80, -30, -9, -1, -1e-3, -1e-9, 0, 1e-12, 1e-4, 0.5, 2.5, 9, 40, np.inf])


def translated(function, x):
    graph, (batch,) = Graph(), jax.export.symbolic_shape("batch")
    name = graph.input("x", x.dtype, ["batch", *x.shape[1:]])
    translator = Translator(graph, {"batch": graph.op("Shape", name, end=1)})
    results = translator.call(function, [jax.ShapeDtypeStruct((batch, *x.shape[1:]), x.dtype)], [name])
    return graph.model(results, {})


def conv(x, kernel=KERNEL, strides=(1, 1), padding="SAME", **options):
    numbers = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, strides, padding, dimension_numbers=numbers, **options)


def elementwise(x):
    whole, above = jnp.rint(3 * x).astype(np.int32), x > 0
    smooth = jnp.abs, jnp.arctan, jnp.cos, jnp.sin, jnp.exp, jnp.tanh, lax.erf, jnp.square, jax.nn.relu
    return [
        *(function(x) for function in (*smooth, jnp.ceil, jnp.floor, jnp.sign, jnp.copy, lax.stop_gradient)),
        *(function(abs(x)) for function in (jnp.log, jnp.sqrt, lax.rsqrt)),
        *(x**power for power in (0, 3, -2)),
        *(-x, x - 1, x / 3, abs(x) ** x, jnp.minimum(x, 0.2), jnp.maximum(x, 0.2), lax.clamp(-1.0, x, 0.5)),
        *(whole // 2, whole % 3, whole & 5, whole | 2, ~whole, jnp.rint(whole / 2), lax.rem(x, 0.7)),
        *(whole == 1, whole != 1, whole < 1, whole <= 1, whole > 1, whole >= 1, above == (x > 1)),
        *(above & (x < 1), above | (x < -1), above ^ (x > 1), ~above, jnp.where(x > 1, ~above, x < -1)),
        *(lax.select_n(whole % 3, x, 2 * x, 3 * x), jnp.arctan2(x, x[:, ::-1]), x.astype(np.int32)),
    ]


def tails(x):
    functions = jax.nn.sigmoid, jnp.expm1, lax.erfc, jax.nn.log_sigmoid, jnp.isfinite, jnp.isnan
    return [*(function(x) for function in functions), jnp.log1p(abs(x)), jnp.arctan2(1, x), jnp.isnan(x * 0)]


def reductions(x):
    whole = jnp.rint(x).astype(np.int32)
    running = lax.cumsum, lax.cummax, lax.cummin, lax.cumprod
    return [
        *(x.sum((1, 3)), x.prod(2), x.max(0), x.min(), x.mean(0), x.var(1), (x > 1).any(3), (x > -1).all(2)),
        *(whole.argmax(1), whole.argmin(2), (x > 0).argmax(3), (x > 0).sum(1), jax.nn.softmax(x)),
        *(function(x, 2, reverse) for function in running for reverse in (False, True)),
        *(jnp.sort(whole, 1), jnp.argsort(whole, 2), x[:, :0].sum(1)),
    ]


def shapes(x):
    count = x.shape[0]
    return [
        *(x.reshape(-1, 4), x.reshape(count, -1), lax.reshape(x, (4, count * 30), (3, 0, 1, 2))),
        *(x.transpose(2, 0, 3, 1), x[:, 1:5:2, 2], x[:, ::-1, :, ::-1], x[: count // 2], x[-1]),
        *(lax.pad(x, 7.0, [(0, 1, 0), (2, -1, 0), (0, 0, 0), (0, 3, 0)]), jnp.concatenate([x, x[:, :0]], 1)),
        *(jnp.broadcast_to(MATRIX, (count, 2, 4, 7)), jnp.broadcast_to(x[:, :1, None], (count, 3, 2, 5, 4))),
        *(
            jnp.stack([x, -x], 2),
            *jnp.unstack(x, axis=3),
            *jnp.split(x, [1, 4], 1),
            jnp.tile(x, (1, 2, 1, 1)),
        ),
        *(jnp.arange(count), lax.broadcasted_iota(np.int32, (2, count, 3), 1), jnp.zeros((count, count))),
        *(jnp.asarray(size) for size in (count**2 - 5, (1 - 2 * count) // 3, count % 2)),
        *(jnp.asarray(pick(count, 2)) for pick in (jax.core.max_dim, jax.core.min_dim)),
    ]


def indexing(x):
    places = jnp.rint(3 * x[:, 0, 0]).astype(np.int32)  # some lie outside
    rows, columns = np.indices((5, 5))
    return [
        *(jnp.take(x, places, 2, mode=mode) for mode in ("clip", "fill")),
        *(
            jnp.asarray(MATRIX)[places],
            jnp.asarray(KERNEL)[places % 3, 1, :, places % 2],
            x[:, columns, rows],
        ),
        jnp.take_along_axis(x[:, 0, 0], places % 4, 1),
        lax.dynamic_slice_in_dim(x, places[0, 0], 2, 1),
        jax.vmap(lambda one, start: lax.dynamic_slice(one, start[:3], (2, 5, 3)))(x, places),
        jax.nn.one_hot(places, 3),
    ]


def products(x):
    return [
        *(x @ MATRIX, x @ MATRIX[:, 0], x[0, 0, 0] @ MATRIX, x[..., :0] @ MATRIX[:0]),
        *(jnp.einsum("bhwc,bgwc->bwhg", x, x), jnp.einsum("bhwc,bgvc->hwgv", x, x)),
        jax.nn.dot_product_attention(x, x, x),
        *(conv(x), conv(x, strides=(2, 1), padding=[(1, -1), (-1, 2)]), conv(x, rhs_dilation=(2, 1))),
        conv(x, KERNEL.reshape(3, 3, 1, 8), feature_group_count=4),
        lax.reduce_window(x, -np.inf, lax.max, (1, 3, 2, 1), (1, 2, 1, 1), [(0, 0), (1, 1), (0, 1), (0, 0)]),
    ]


def loops(x):
    def turn(total, row):
        return total * 0.5 + x * row[0], (total.sum(1), row)

    return [
        *jax.tree.leaves([lax.scan(turn, x, MATRIX, reverse=reverse) for reverse in (False, True)]),
        lax.map(lambda image: lax.map(lambda row: conv(image[None]) * row[0] + x.sum(), MATRIX), x),
        lax.scan(lambda total, _: (jnp.sin(total), None), x, length=3)[0],
        jax.checkpoint(jnp.cos)(x),
        lax.platform_dependent(x, cpu=lambda x: x + x, default=lambda x: 2 * x),
    ]


FUNCTIONS = [elementwise, tails, reductions, shapes, indexing, products, loops]


def numbered(function):
    return lambda x: {f"{number:02}": result for number, result in enumerate(function(x))}


@pytest.mark.parametrize("function", FUNCTIONS)
def test_onnxruntime_gives_what_jax_does(function):
    x = WIDE if function is tails else X
    model = translated(numbered(function), x)
    onnx.checker.check_model(model, full_check=True)
    found = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    quickly = jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})
    for number, (ours, theirs) in enumerate(zip(found, quickly(x), strict=True)):
        near = {"rtol": 2e-5, "atol": 1e-37 if function is tails else 1e-5, "err_msg": f"result {number}"}
        np.testing.assert_allclose(ours, np.asarray(theirs), **near, strict=True)


def test_those_functions_use_every_rule(monkeypatch):
    unused = {*RULES, *REWRITES}
    for table in RULES, REWRITES:
        for name, rule in table.items():

            def noting(*operands, _name=name, _rule=rule, **params):
                unused.discard(_name)
                return _rule(*operands, **params)

            monkeypatch.setitem(table, name, noting)
    for function in FUNCTIONS:
        translated(numbered(function), X)
    assert not unused


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda x: lax.lgamma(x), "'lgamma'"),
        (lambda x: lax.while_loop(lambda y: y.sum() < 9, lambda y: y + 1, x), "'while'"),
        (lambda x: conv(x, padding=[(1, 1)] * 2, lhs_dilation=(2, 2)), "a transposed convolution"),
        (lambda x: lax.pad(x, 0.0, [(0, 0, 1)] * 4), "padding between elements"),
        (lambda x: lax.round(x), "rounding away from zero"),
        (lambda x: lax.sort((x, x), num_keys=2)[1], "sorting by several keys"),
        (lambda x: lax.reduce_window(x, -np.inf, lax.max, (1, 1, 2, 2), (1,) * 4, "VALID"), "pooling"),
    ],
)
def test_what_has_no_rule_is_refused_by_name(function, name):
    with pytest.raises(InputError, match=name):
        translated(lambda x: {"y": function(x)}, X)


def test_dead_code_and_constants_need_no_rule():
    def function(x):
        return {"y": jax.jit(lambda x: (x + lax.lgamma(jnp.arange(1.0, 5)), lax.lgamma(x)))(x)[0]}

    assert [node.op_type for node in translated(function, X).graph.node] == ["Add", "Identity"]


def test_equal_networks_are_stored_and_run_once():
    def function(x):
        views = (lax.map(lambda sign: conv(sign * x, KERNEL.copy()), np.float32([1, -1])) for _ in range(2))
        return {"y": sum(number * one for number, one in enumerate(views, 2))}

    model = translated(function, X)
    assert [node.op_type for node in model.graph.node].count("Scan") == 1
    assert model.SerializeToString().count(KERNEL.transpose(3, 2, 0, 1).tobytes()) == 1


def test_weights_past_the_limit_of_a_file_are_refused(monkeypatch):
    monkeypatch.setattr(graphs, "MAX_BYTES", MATRIX.nbytes - 1)
    with pytest.raises(InputError, match="an ONNX file holds 2 GB"):
        translated(lambda x: {"y": x @ MATRIX}, X)
