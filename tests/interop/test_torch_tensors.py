"""torch's protections: lazy bits, tensors with no strided data, and version counters. The CPU device uses host
tensors."""

import contextlib

import numpy as np
import pytest

from kernlet import cuda, vectorize


@cuda.jit
def copy_elements(target, source):
    target[cuda.threadIdx.x] = source[cuda.threadIdx.x]


def test_lazily_conjugated_and_negated_tensors_are_rejected(torch, device):
    values = torch.tensor([1 + 2j, 3 - 4j], device=device)
    target = torch.zeros_like(values)
    copy_elements[1, 2](target, values)  # Later launches take the cached path for this type.
    consumers = [lambda tensor: copy_elements[1, 2](target, tensor), cuda.to_device, cuda.from_dlpack]
    if device == "cuda":
        consumers.append(cuda.as_cuda_array)
    for tensor, message in [
        (values.conj(), "conj"),
        (values.conj().imag, "resolve_neg"),
        (torch._neg_view(values), "resolve_neg"),
    ]:
        for consume in consumers:
            with pytest.raises((ValueError, BufferError), match=message):
                consume(tensor)
    copy_elements[1, 2](target, values.conj().resolve_conj())
    assert target.tolist() == [1 - 2j, 3 + 4j]


def test_sparse_and_meta_tensors_are_rejected(torch, device):
    target = torch.zeros(4, device=device)
    with pytest.raises(ValueError, match="torch.sparse_coo.*to_dense"):
        copy_elements[1, 4](target, torch.ones(4).to_sparse().to(device))
    with pytest.raises(ValueError, match="meta device"):
        copy_elements[1, 4](target, torch.ones(4, device="meta"))


@pytest.mark.gpu
def test_pinned_tensor_is_read_correctly(torch):
    source, target = torch.ones(4).pin_memory(), cuda.device_array(4, "f4")
    copy_elements[1, 4](target, source)
    assert target.copy_to_host().tolist() == [1] * 4
    with contextlib.suppress(BufferError):  # torch may export it as ordinary host memory.
        assert cuda.from_dlpack(source).copy_to_host().tolist() == [1] * 4


def test_backward_raises_if_a_kernel_overwrote_a_saved_tensor(torch, device):
    leaf, scratch = torch.ones(4, device=device, requires_grad=True), torch.zeros(4, device=device)
    saved = leaf * 3
    loss = (saved * saved).sum()
    copy_elements[1, 4](scratch, saved)
    loss.backward(retain_graph=True)
    assert leaf.grad.tolist() == [18] * 4
    copy_elements[1, 4](saved, scratch)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_every_write_increments_the_version_of_only_the_written_tensor(torch, device):
    target, source = torch.zeros(4, device=device), torch.ones(4, device=device)
    target_view, source_view = cuda.from_dlpack(target), cuda.from_dlpack(source)
    negate = vectorize(["float32(float32)"], target="cuda")(lambda x: -x)

    @cuda.jit
    def copy_captured():
        target_view[cuda.threadIdx.x] = source_view[cuda.threadIdx.x]

    with cuda.graph() as graph:
        copy_elements[1, 4](target_view, source_view)
    assert target._version == 0
    writes = {
        "argument": lambda: copy_elements[1, 4](target, source),
        "view": lambda: copy_elements[1, 2](target_view[2:], source_view[2:]),
        "capture": lambda: copy_captured[1, 4](),
        "ufunc": lambda: negate(source_view, out=target_view),
        "fill": lambda: target_view.fill(2),
        "assignment": lambda: target_view.__setitem__(slice(None), source_view),
        "copy": lambda: target_view.copy_to_device(np.ones(4, "f4")),
        "graph": graph.launch,
    }
    for name, write in writes.items():
        version = target._version
        write()
        cuda.synchronize()
        assert target._version > version and source._version == 0, name


def test_inference_tensors_can_be_written(torch, device):
    with torch.inference_mode():
        target = torch.zeros(4, device=device)
    copy_elements[1, 4](target, torch.ones(4, device=device))
    assert target.tolist() == [1] * 4
