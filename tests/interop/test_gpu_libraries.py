"""Arrays, streams and stream captures of torch, CuPy and JAX."""

import itertools
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kernlet import cuda, errors, vectorize
from support.runtime import block_stream, delay_stream, wait_until

pytestmark = pytest.mark.gpu


@cuda.jit
def scale(target, source):
    i = cuda.grid(1)
    if i < target.size:
        target[i] = 2 * source[i]


def test_torch_tensors_can_be_arguments(torch):
    for dtype in torch.int32, torch.float32, torch.bfloat16, torch.complex64:
        source = torch.arange(12).to(dtype).cuda().reshape(3, 4)
        target = torch.zeros(3, dtype=dtype, device="cuda")
        scale[1, 32](target, source[:, 1])
        assert target.tolist() == [2, 10, 18]
    on_host = torch.zeros(3)
    scale[1, 32](on_host, torch.ones(3, device="cuda", requires_grad=True))
    assert on_host.tolist() == [2, 2, 2]


def test_float8_tensors_are_shared_both_ways(torch):
    for dtype in torch.float8_e4m3fn, torch.float8_e5m2:
        source = torch.tensor([0.5, -3, 96]).to(dtype).cuda()
        target = torch.zeros(3).to(dtype).cuda()
        scale[1, 32](target, source)
        shared = torch.from_dlpack(cuda.from_dlpack(target))
        assert shared.dtype == dtype and shared.float().tolist() == [1, -6, 192]


def test_tensor_access_is_ordered_after_the_current_torch_stream(torch):
    source, target, side_stream = torch.zeros(4, device="cuda"), cuda.device_array(4, "f4"), torch.cuda.Stream()
    consumers = [
        lambda: scale[1, 32](target, source),
        lambda: scale[1, 32, side_stream](target, source),
        lambda: scale[1, 32](target, cuda.from_dlpack(source)),
        lambda: scale[1, 32](target, cuda.as_cuda_array(source)),
    ]
    consumers[0]()
    for value, consume in enumerate(consumers, 1):
        cuda.synchronize()
        with torch.cuda.stream(side_stream):
            torch.cuda._sleep(50_000_000)
            source.fill_(value)
            consume()
        cuda.synchronize()
        assert (target.copy_to_host() == 2 * value).all()


def test_cupy_array_access_is_ordered_after_the_current_cupy_stream(cupy):
    source, target = cupy.zeros(4, "f4"), cuda.device_array(4, "f4")
    scale[1, 32](target, source)
    source.fill(0)
    cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as side_stream:
        delay_stream(cuda.external_stream(side_stream.ptr))
        source.fill(3)
        scale[1, 32](target, source)
        assert (target.copy_to_host() == 6).all()
        scale[1, 32, side_stream](source, target)
        assert (source.get() == 12).all()


@pytest.fixture(params=["torch", "cupy"])
def library(request):
    """The same operations for torch and for CuPy. Its streams do not synchronise with the legacy stream."""
    module = request.getfixturevalue(request.param)
    if request.param == "torch":
        return SimpleNamespace(
            create_array=lambda value: module.full((4,), float(value), device="cuda"),
            fill_array=lambda array, value: array.fill_(value),
            create_stream=module.cuda.Stream,
            use_stream=module.cuda.stream,
            wrap_stream=lambda stream: cuda.external_stream(stream.cuda_stream),
            import_dlpack=module.from_dlpack,
        )
    return SimpleNamespace(
        create_array=lambda value: module.full(4, value, "f4"),
        fill_array=lambda array, value: array.fill(value),
        create_stream=lambda: module.cuda.Stream(non_blocking=True),
        use_stream=lambda stream: stream,
        wrap_stream=lambda stream: cuda.external_stream(stream.ptr),
        import_dlpack=module.from_dlpack,
    )


def test_operation_without_a_stream_is_ordered_with_the_current_stream_in_both_directions(library):
    source, target, side_stream = library.create_array(0), library.create_array(0), library.create_stream()
    source_view, target_view = cuda.as_cuda_array(source), cuda.from_dlpack(target)
    double = vectorize(["float32(float32)"], target="cuda")(lambda x: 2 * x)

    @cuda.jit
    def scale_captured():
        target[cuda.threadIdx.x] = 2 * source[cuda.threadIdx.x]

    with cuda.graph() as graph:
        scale[1, 32](target, source)
    operations = {
        "arguments": lambda: scale[1, 32](target, source),
        "views": lambda: scale[1, 32](target_view, source_view),
        "captures": lambda: scale_captured[1, 4](),
        "ufunc": lambda: double(source, out=target),
        "graph": graph.launch,
    }
    values = itertools.count(1)
    for name, run_operation in operations.items():
        run_operation()
        for delayed_stream in library.wrap_stream(side_stream), cuda.default_stream():
            cuda.synchronize()
            value = next(values)
            with library.use_stream(side_stream):
                delay_stream(delayed_stream, 0.02)
                library.fill_array(source, value)
                run_operation()
                assert target.tolist() == [2 * value] * 4, name


def test_host_read_waits_for_writes_on_the_streams_of_other_libraries(library):
    array, ones = cuda.to_device(np.zeros(4, "f4")), cuda.to_device(np.ones(4, "f4"))
    side_stream = library.create_stream()
    scale[1, 32](array, array)
    cuda.synchronize()
    delay_stream(library.wrap_stream(side_stream))
    scale[1, 32, side_stream](array, ones)
    assert array[0] == 2
    shared, foreign = library.import_dlpack(array), library.create_array(0)
    for value, (written, read) in enumerate([(shared, array), (foreign, cuda.from_dlpack(foreign))] * 2, 3):
        cuda.synchronize()
        with library.use_stream(side_stream):
            delay_stream(library.wrap_stream(side_stream), 0.02)
            library.fill_array(written, value)
        assert read.copy_to_host().tolist() == [value] * 4


def test_exports_wait_for_a_kernel_on_any_stream(torch, cupy):
    torch_stream, first_stream, second_stream = torch.cuda.Stream(), cuda.stream(), cuda.stream()
    external_stream, ones = cuda.external_stream(torch_stream.cuda_stream), cuda.to_device(np.ones(4, "f4"))
    scale[1, 32](cuda.device_array(4, "f4"), ones)
    for import_array in torch.from_dlpack, cupy.from_dlpack, cupy.asarray:
        for array_stream, launch_stream in (
            (0, cuda.default_stream()),
            (first_stream, second_stream),
            (0, external_stream),
        ):
            array = cuda.to_device(np.zeros(4, "f4"), array_stream)
            cuda.synchronize()
            with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
                delay_stream(launch_stream, 0.02)
                scale[1, 32, launch_stream](array, ones)
                assert import_array(array).tolist() == [2] * 4, (import_array, array_stream, launch_stream)


@pytest.mark.parametrize("import_array", [lambda array: array, cuda.from_dlpack])
def test_memory_from_a_side_stream_is_not_reused_before_the_kernel_completes(library, import_array):
    target, side_stream = cuda.device_array(4, "f4"), library.create_stream()
    for launch_stream in cuda.default_stream(), 0, cuda.stream():
        with library.use_stream(side_stream):
            source = library.create_array(1)
        cuda.synchronize()
        imported = import_array(source)
        delay_stream(launch_stream or cuda.default_stream())
        scale[1, 32, launch_stream](target, imported)
        del source, imported
        with library.use_stream(side_stream):
            replacements = [library.create_array(-1) for _ in range(4)]
        assert target.copy_to_host().tolist() == [2] * 4


def test_each_new_tensor_is_recorded_once_even_at_a_reused_address(torch, monkeypatch):
    target, recorded_addresses, record_stream = cuda.device_array(4, "f4"), [], torch.Tensor.record_stream

    def count_and_record(tensor, stream):
        recorded_addresses.append(tensor.data_ptr())
        record_stream(tensor, stream)

    monkeypatch.setattr(torch.Tensor, "record_stream", count_and_record)
    for _ in range(20):
        source = torch.ones(8, device="cuda")
        for view in source, source[4:], source:
            scale[1, 32](target, view)
        del source, view
    assert len(recorded_addresses) == 20 > len(set(recorded_addresses))


def test_queued_work_keeps_tensors_alive(torch):
    stream, target, source = cuda.stream(), cuda.device_array(4, "f4"), torch.ones(4, device="cuda")
    scale[1, 32](target, source)
    cuda.synchronize()
    reference = weakref.ref(source)
    with block_stream(stream), torch.cuda.stream(torch.cuda.Stream()):
        scale[1, 32, stream](target, source)
        del source
        assert reference() is not None
    assert wait_until(lambda: reference() is None)


@pytest.mark.parametrize("import_array", [lambda array: array, cuda.as_cuda_array, cuda.from_dlpack])
def test_default_stream_temporaries_are_reused_in_stream_order(cupy, import_array):
    stream, target, pool = cuda.stream(), cuda.device_array((50, 4), "f4"), cupy.get_default_memory_pool()
    scale[1, 32](target[0], cupy.full(4, 0, "f4"))
    used_bytes = pool.used_bytes()
    delay_stream(stream)
    for i in range(50):
        scale[1, 32, stream](target[i], import_array(cupy.full(4, i, "f4")))
    assert pool.used_bytes() <= used_bytes
    assert_array_equal(target.copy_to_host()[:, 0], 2 * np.arange(50))


def test_cupy_views_and_records_are_imported(cupy):
    source, target = cupy.arange(8.0), cupy.zeros(4)
    scale[1, 32](target[::-1], source[::2])
    assert target.tolist() == [12, 8, 4, 0]
    assert cuda.from_dlpack(target[::-1]).copy_to_host().tolist() == [0, 4, 8, 12]
    dtype = np.dtype([("a", "i4"), ("b", "f4")])
    records = cupy.ndarray(2, dtype, cupy.asarray(np.array([(1, 2), (3, 4)], dtype).view("u1")).data)
    assert cuda.to_device(records)[1]["b"] == 4


def test_jax_arrays_are_read_only(jax):
    source, target = jax.numpy.arange(4.0), cuda.device_array(4, "f4")
    scale[1, 32](target, source)
    assert_array_equal(jax.dlpack.from_dlpack(target), [0, 2, 4, 6])
    assert_array_equal(cuda.from_dlpack(source).copy_to_host(), cuda.as_cuda_array(source).copy_to_host())
    with pytest.raises(errors.TypingError, match="readonly"):
        scale[1, 32](source, target)


def test_pending_jax_array_can_be_recorded(jax):
    square, target = jax.jit(jax.numpy.square), cuda.device_array(4, "f4")
    values = square(jax.numpy.ones(1 << 26))
    scale[1, 32](target, values)
    target.fill(0)
    for _ in range(30):
        values = square(values)
    with cuda.graph() as graph:
        scale[1, 32](target, values)
    graph.launch()
    assert target.copy_to_host().tolist() == [2] * 4


def test_exports_to_torch_and_cupy_are_ordered_after_pending_work(torch, cupy):
    stream = cuda.stream()
    array = cuda.to_device(np.zeros((4, 6), "f4"), stream)[:, ::2]
    importers = torch.from_dlpack, cupy.from_dlpack, cupy.asarray
    for value, import_array in enumerate(importers, 1):
        with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
            delay_stream(stream)
            array.fill(value)
            shared = import_array(array)
            assert shared.tolist() == [[value] * 3] * 4
            shared[1, 1] = -1
        cuda.synchronize()
        assert array[1, 1] == -1


def test_cupy_accepts_kernlet_streams(cupy):
    stream = cuda.stream()
    assert cupy.cuda.Stream.from_external(stream).ptr == int(stream)


def test_launches_are_recorded_by_torch_and_cupy_captures(torch, cupy):
    tensor, array = torch.ones(4, device="cuda"), cupy.ones(4, "f4")
    scale[1, 32](tensor, tensor)
    cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        scale[1, 32, torch.cuda.current_stream()](tensor, tensor)
    graph.replay()
    graph.replay()
    assert tensor.tolist() == [8] * 4
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        scale[1, 32, stream](array, array)
        graph = stream.end_capture()
        graph.launch()
        graph.launch()
        assert array.tolist() == [4] * 4


def test_graph_retains_torch_and_cupy_arrays(torch, cupy):
    target = cupy.zeros(4, "f4")
    with cuda.graph() as graph:
        scale[1, 32](target, torch.ones(4, device="cuda"))
    overwrite = [torch.zeros(4, device="cuda") for _ in range(4)]
    graph.launch()
    assert target.tolist() == [2] * 4
