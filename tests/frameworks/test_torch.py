"""kernlet.torch with torch's own checkers, compiler, profiler, streams and graphs."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernlet import cuda
from support.operator_kernels import (
    DENSE_LAYER,
    GATHER,
    HAND_WRITTEN_DENSE_LAYER,
    NegativeValueError,
    compute_dense_gradients,
    compute_dense_layer,
    dense_layer,
    gather,
    make_dense_inputs,
)

torch = pytest.importorskip("torch")
from kernlet.torch import ArraySpec, Operator  # noqa: E402

layer = Operator(dense_layer, **HAND_WRITTEN_DENSE_LAYER)


def make_tensors(device, row_count=5):
    return [torch.tensor(values, device=device, requires_grad=True) for values in make_dense_inputs(row_count)]


def assert_layer_is_correct(function, device, row_count=5, scale=1.5):
    x, weights = make_tensors(device, row_count)
    y = function(x, weights, scale)
    y.sum().backward()
    assert_allclose(y.tolist(), compute_dense_layer(*make_dense_inputs(row_count), scale))
    expected = compute_dense_gradients(*make_dense_inputs(row_count), scale, 1.0)
    assert_allclose(x.grad.tolist(), expected[0])
    assert_allclose(weights.grad.tolist(), expected[1])


@cuda.jit
def clip_values(x, bounds, is_enabled, count, was_clipped):
    i = cuda.grid(1)
    if i < count and is_enabled and not bounds[0] <= x[i] <= bounds[1]:
        x[i] = min(max(x[i], bounds[0]), bounds[1])
        was_clipped[i] = True


clip = Operator(
    clip_values, outputs={"was_clipped": lambda count: ArraySpec((count,), bool)}, updates="x", threads="count"
)


def test_opcheck(device):
    torch.library.opcheck(*layer.get_overload(*make_tensors(device), 1.5))
    torch.library.opcheck(*clip.get_overload(torch.arange(6.0, device=device), (1.0, 3.0), True, 5))


@pytest.mark.parametrize("declaration", [HAND_WRITTEN_DENSE_LAYER, DENSE_LAYER], ids=["hand-written", "derived"])
def test_gradcheck(device, declaration):
    scale = torch.tensor(1.5, dtype=torch.float64, device=device, requires_grad=True)
    assert torch.autograd.gradcheck(
        Operator(dense_layer, **declaration), (*make_tensors(device), scale), nondet_tol=1e-12
    )


def test_compile_with_inductor_has_no_graph_break(device):
    compiled = torch.compile(lambda x, weights, scale: layer(x, weights, scale), fullgraph=True)
    assert_layer_is_correct(compiled, device)


def test_compile_with_dynamic_shapes_keywords_and_constants(device):
    @torch.compile(fullgraph=True, dynamic=True, backend="aot_eager")
    def call_operator(operator, x, weights, scale):
        return operator(x, scale=scale, weights=weights)

    for row_count, scale in [(5, 1.5), (7, 1.5), (7, 2.5)]:
        assert_layer_is_correct(lambda *args: call_operator(layer, *args), device, row_count, scale)
    first_row = Operator(dense_layer, outputs={"y": (1, 4)}, threads="y")
    assert call_operator(first_row, *(tensor.detach() for tensor in make_tensors(device)), 1.5).shape == (1, 4)
    compiled = torch.compile(lambda x: clip(x, (1.0, 3.0), True, x.shape[0] - 1), fullgraph=True, backend="aot_eager")
    for size in (5, 6):
        was_clipped, x = compiled(torch.arange(float(size), device=device))
        assert x.tolist() == [*np.clip(np.arange(size - 1), 1, 3), size - 1]
        assert was_clipped.tolist() == [not 1 <= value <= 3 for value in range(size - 1)]


def test_overload_name_depends_on_the_declared_outputs():
    """Otherwise torch.compile's cache would give code for the dtype that an earlier run of the program declared."""

    def get_checksum(formula):
        operator = Operator(dense_layer, outputs={"y": formula}, threads="y")
        return operator.get_overload(*make_tensors("cpu"), 1.5)[0].name().rpartition("_")[0]

    def make_formula(dtype):
        return lambda x: ArraySpec(x.shape, dtype)

    assert get_checksum(make_formula("f4")) == get_checksum(make_formula("f4")) != get_checksum(make_formula("i4"))
    assert get_checksum(lambda: ArraySpec((1,), np.int32)) != get_checksum(lambda: ArraySpec((1,), np.float32))


def test_export_and_deepcopy_of_a_module(device):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.weights = layer, torch.nn.Parameter(make_tensors(device)[1].detach())

        def forward(self, x):
            return self.layer(x, self.weights, 1.5)

    x = make_tensors(device)[0].detach()
    program = torch.export.export(copy.deepcopy(Model()), (x,))
    assert "kernlet.dense_layer" in str(program.graph)
    assert_allclose(program.module()(x).tolist(), compute_dense_layer(*make_dense_inputs(), 1.5))


def test_profiler_shows_the_name_of_the_kernel(device):
    assert_layer_is_correct(layer, device)
    with torch.profiler.profile() as profile:
        assert_layer_is_correct(layer, device)
    names = {event.name for event in profile.events()}
    assert {"kernlet::dense_layer", "kernlet::dense_layer_backward"} <= names
    if device == "cuda":
        assert {"kernlet_dense_layer", "kernlet_dense_layer_backward"} <= names


def test_modes_and_special_tensors(device):
    x, weights = (tensor.detach() for tensor in make_tensors(device))
    expected = compute_dense_layer(*make_dense_inputs(), 1.5)
    with torch.inference_mode():
        assert_allclose(layer(x, weights, 1.5).tolist(), expected)
    with torch.device("meta"):
        assert_allclose(layer(x, weights, 1.5).tolist(), expected)
    assert layer(x.to("meta"), weights.to("meta"), 1.5).shape == (5, 4)
    assert_allclose(layer(torch._neg_view(x), weights, 1.5).tolist(), -expected)
    assert_allclose(
        torch.vmap(layer, (0, None, None))(torch.stack([x, -x]), weights, 1.5).tolist(), [expected, -expected]
    )
    layer(x.requires_grad_(), weights, 1.5).sgn().sum().backward()  # The gradient of sgn has no storage.
    assert not x.grad.any()


@cuda.jit
def swap_pair(x, y):
    y[0], y[1] = x[1], x[0]


def test_narrow_float_dtypes(device):
    operator = Operator(swap_pair, outputs={"y": 2}, launch=(1, 1))
    for dtype in (torch.float16, torch.bfloat16, torch.float8_e4m3fn):
        result = operator(torch.tensor([1.5, 2.5]).to(device, dtype))
        assert (result.dtype, result.cpu().float().tolist()) == (dtype, [2.5, 1.5])


def test_unsupported_uses_are_rejected(device):
    x, weights = make_tensors(device)
    (x_grad,) = torch.autograd.grad(layer(x, weights, 1.5).sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        (x_grad.sum() + x.sum()).backward()
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(lambda x: layer(x, weights, 1.5), (x,), (x,))
    y = layer(x, weights, 1.5)
    x.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
    with pytest.raises(ValueError, match="'weights' is on meta"):
        layer(x, weights.to("meta"), 1.5)
    with pytest.raises(TypeError, match="'x' .* torch.sparse_coo"):
        layer(x.detach().to_sparse(), weights, 1.5)
    with pytest.raises(TypeError, match="'x' .* torch.float8_e8m0fnu"):
        layer(torch.empty(5, 3, dtype=torch.float8_e8m0fnu, device=device), weights, 1.5)
    with pytest.raises(TypeError, match="at least one tensor"):
        Operator(dense_layer, outputs={"y": ArraySpec((1, 1), float)}, threads=1)(1, 2, 3)
    misaligned = torch.frombuffer(bytearray(200), dtype=torch.float64, count=15, offset=1).view(5, 3)
    with pytest.raises(ValueError, match="'x' of dense_layer .* misaligned"):
        layer(misaligned, weights.detach().cpu(), 1.5)


def test_cpu_tensors_run_on_the_cpu_whichever_device_is_current():
    assert_layer_is_correct(layer, "cpu")


@pytest.mark.gpu
def test_launches_use_the_current_stream():
    assert_layer_is_correct(layer, "cuda")
    source, weights = (tensor.detach() for tensor in make_tensors("cuda"))
    x = torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        y = layer(x.copy_(source), weights, 1.5)
        assert_allclose(y.tolist(), compute_dense_layer(*make_dense_inputs(), 1.5))
        assert_layer_is_correct(layer, "cuda")


@cuda.jit
def multiply_along_rows(x):
    """Its backward kernel needs a workspace."""
    row = cuda.grid(1)
    if row < x.shape[0]:
        for column in range(1, x.shape[1]):
            x[row, column] *= x[row, column - 1]


def test_cuda_graph_replays_forward_and_backward(device):
    """The CPU has no graphs, so there this checks only the function."""
    cumulative_product = Operator(multiply_along_rows, updates="x", threads=lambda x: x.shape[0])

    def run_operators(x, weights):
        return cumulative_product(layer(x, weights, 1.5))

    if device == "cuda":
        run_operators = torch.cuda.make_graphed_callables(run_operators, tuple(make_tensors(device)))
    for factor in (2, 3):
        x, weights = ((factor * tensor).detach().requires_grad_() for tensor in make_tensors(device))
        actual, expected = run_operators(x, weights), (1.5 * (x @ weights).tanh()).cumprod(1)
        torch.testing.assert_close(actual, expected)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), (x, weights)) for y in (actual, expected)))


@pytest.mark.gpu
def test_first_call_in_a_capture_and_an_exception_in_a_replay():
    operator = Operator(cuda.jit(gather.py_func), **GATHER)
    values, indices = torch.tensor([1.0, 2.0], device="cuda"), torch.tensor([1, 0], device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = operator(values, indices)
    graph.replay()
    assert result.tolist() == [2, 1]
    values.neg_()
    graph.replay()
    torch.cuda.synchronize()
    with pytest.raises(NegativeValueError):
        operator(values.abs(), indices)
