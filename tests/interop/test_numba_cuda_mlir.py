"""numba_cuda_mlir under the import hook. The additions for kernels have their own tests in tests/language."""

import pytest

KERNLET_RUN = ("-m", "kernlet", "run")


@pytest.mark.parametrize("is_installed", [False, True])
def test_kernels_are_compiled_by_kernlet(run_python, tmp_path, is_installed):
    if is_installed:
        (tmp_path / "numba_cuda_mlir").mkdir()
        (tmp_path / "numba_cuda_mlir/__init__.py").write_text("raise RuntimeError('the original was imported')")
    source = """
        import pickle, sys
        import numpy as np
        from numba_cuda_mlir import cuda, types
        from numba_cuda_mlir.cuda.experimental import consteval, unroll
        from numba_cuda_mlir.cuda.random import create_xoroshiro128p_states
        from numba_cuda_mlir.cuda.shared import array as make_shared_array
        from numba_cuda_mlir.extending import overload, typing_registry

        def double(x): ...

        @overload(double, typing_registry=typing_registry)
        def overload_double(x):
            return lambda x: 2 * x

        @cuda.jit(opt_level=3, fast_math=False, dump_mlir=False, experimental_ast_transforms=True)
        def kernel(out):
            shared, local = make_shared_array(1, types.f32), cuda.local_array(1, types.i8)
            shared[0], local[0] = 0, out.size * 100
            for i in unroll(range(consteval(len("abc")))):
                shared[0] += double(i)
            cuda.intrin.barrier()
            out[0], out[1] = shared[0], local[0]

        out = np.zeros(2)
        pickle.loads(pickle.dumps(kernel))[1, 1](out)
        print(type(kernel).__module__, out, cuda.i8, "numba" in sys.modules)
    """
    assert run_python(source, python_options=KERNLET_RUN).stdout == "kernlet.cuda.dispatcher [  6. -56.] int64 False\n"


def test_annotations_are_signatures(run_python):
    source = """
        import ctypes
        import numpy as np
        from numba_cuda_mlir import cuda, types

        @cuda.jit(device=True)
        def truncate(x: types.int32):
            return x

        def store(out: types.float64[:], x: np.float32, count: ctypes.c_int16):
            out[0] = x
            out[1] = truncate(count + 0.5)

        def store_partly_annotated(out: types.float64[:], x: float, count):
            out[0] = x

        for kernel in [
            cuda.jit(store),
            cuda.jit(signature="infer", annotations_as_signatures=False)(store),
            cuda.jit(annotations_as_signatures=False)(store),
            cuda.jit("void(float64[:], float64, int8)")(store),
            cuda.jit(store_partly_annotated),
        ]:
            declared = [str(type_) for signature in kernel.signatures for type_ in signature[1:]]
            kernel[1, 1](out := np.zeros(2), 0.1, 3)
            print(declared, out[0] == 0.1, out[1])
        try:
            cuda.jit(store)[1, 1](np.zeros(2, np.int32), 0.1, 3)
        except TypeError:
            print("rejected")
    """
    assert run_python(source, python_options=KERNLET_RUN).stdout.splitlines() == [
        "['float32', 'int16'] False 3.0",
        "['float32', 'int16'] False 3.0",
        "[] True 3.0",
        "['float64', 'int8'] True 3.0",
        "[] True 0.0",
        "rejected",
    ]


@pytest.mark.nvrtc
def test_unsupported_features_import_and_are_rejected_by_name(run_python):
    source = r"""
        import pytest
        from numba_cuda_mlir import compiler, cuda, errors
        from numba_cuda_mlir.cuda.experimental import local_array_from, struct, tcgen05_descriptors

        @cuda.intrin.define
        def multiply(a, b): ...

        for function, message in [
            (lambda: cuda.intrin.tcgen05_alloc(0, 32), "cuda.intrin.tcgen05_alloc.*program.py.*tensor-memory"),
            (lambda: multiply(1, 2), "multiply.*program.py.*written in MLIR"),
            (lambda: local_array_from((1, 2), int), "local_array_from.*np.array"),
        ]:
            with pytest.raises(errors.TypingError, match="(?s)" + message):
                cuda.jit(function)[1, 1]()
        for function, message in [
            (lambda: cuda.tensor_map.create_tensor_map_2d(), "create_tensor_map_2d is not supported"),
            (lambda: tcgen05_descriptors.Tcgen05SmemDescriptor(), "Tcgen05SmemDescriptor is not supported"),
            (lambda: struct([]), "struct is not supported"),
            (lambda: cuda.compile_mlir(print, ()), "compile_mlir is not supported"),
            (lambda: cuda.jit(ptxas_options="-O0"), "ptxas_options='-O0'"),
        ]:
            with pytest.raises(errors.UnsupportedError, match=message):
                function()
        print(compiler.compile_cubin(lambda: None, "void()", chip="sm_90a")[1:4])
    """
    assert run_python(source, python_options=KERNLET_RUN).stdout == "b'ELF'\n"
