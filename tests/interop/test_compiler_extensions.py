"""Libraries that extend Numba's compiler: under the import hook they keep NVIDIA's packages, beside Kernlet."""

import importlib.util
import textwrap

import pytest

KERNLET_RUN = ("-m", "kernlet", "run")
pytestmark = pytest.mark.skipif(not importlib.util.find_spec("numba"), reason="needs Numba")

LIBRARY = """
    import importlib.util
    import numpy as np
    np.row_stack = np.vstack  # numba-cuda needs it, and NumPy 2.5 has removed it.
    import numba.cuda
    from numba import cuda, types
    from numba.core.typing.templates import ConcreteTemplate, signature
    from numba.cuda.cudadecl import registry
    from numba.cuda.cudaimpl import lower
    from numba.cuda.descriptor import cuda_target

    HAS_MLIR = importlib.util.find_spec("numba_cuda_mlir") is not None

    def triple(x): ...

    @registry.register_global(triple)
    class TripleTemplate(ConcreteTemplate):
        cases = [signature(types.int64, types.int64)]

    @lower(triple, types.int64)
    def lower_triple(context, builder, sig, args):
        return builder.mul(args[0], args[0].type(3))

    class ArgumentHandler:
        def prepare_args(self, ty, val, **keywords):
            return ty, val

    def get_driver():
        return importlib.import_module("numba.cuda.cudadrv.driver")

    def apply(function, array):
        device_function = cuda.jit(device=True)(function)

        @cuda.jit
        def kernel(array):
            array[cuda.grid(1)] = triple(device_function(array[cuda.grid(1)]))

        kernel[1, array.size](array)
"""


def write_library(directory, name):
    (directory / name).mkdir()
    (directory / name / "__init__.py").write_text(textwrap.dedent(LIBRARY))


@pytest.mark.parametrize("name", ["nvmath", "own_library"])
def test_excluded_package_keeps_the_original(run_python, tmp_path, name):
    write_library(tmp_path, name)
    source = f"""
        import {name} as library
        import numba, pytest
        from numba.cuda.cudaimpl import lower
        from kernlet import errors
        from kernlet.import_hook import originals

        cuda = numba.cuda
        assert cuda.implementation == "Kernlet" and library.cuda.implementation in ("Built-in", "NVIDIA")
        assert library.numba.cuda is library.cuda and library.get_driver() is library.cuda.cudadrv.driver
        assert library.get_driver() is not cuda.cudadrv.driver and library.lower is lower
        assert library.HAS_MLIR == ("numba_cuda_mlir" in originals.directories)
        with pytest.raises(errors.TypingError, match="(?s)`triple`.*program.py.*belongs to {name},"):
            cuda.jit(lambda: library.triple(1))[1, 1]()
        with pytest.raises(errors.UnsupportedError, match="(?s)ArgumentHandler.*belongs to {name},"):
            cuda.jit(extensions=[library.ArgumentHandler()])(lambda x: None)[1, 1](1)
    """
    run_python(source, python_options=KERNLET_RUN, KERNLET_HOOK_EXCLUDE="other,own_library")


def test_other_library_imports_the_registries_and_gets_kernlet(run_python, tmp_path):
    write_library(tmp_path, "own_library")
    source = """
        import own_library as library
        import pytest
        from numba.core.errors import TypingError
        from numba.cuda.extending import intrinsic

        @intrinsic
        def read_clock(typing_context): ...

        assert library.cuda.implementation == "Kernlet" and library.cuda_target is not None
        with pytest.raises(TypingError, match="(?s)`read_clock`.*generates LLVM"):
            library.cuda.jit(lambda: read_clock())[1, 1]()
    """
    run_python(source, python_options=KERNLET_RUN)


@pytest.mark.gpu
@pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="needs numba-cuda")
def test_original_compiles_a_function_that_refers_to_kernlet(run_python, tmp_path):
    write_library(tmp_path, "cudf")
    source = """
        import numpy as np
        import cudf
        from numba import cuda

        @cuda.jit(device=True)
        def count_bits(x):
            return cuda.popc(x)

        array = cuda.to_device(np.arange(8))
        cudf.apply(lambda x: count_bits(x) + cuda.threadIdx.x, array)
        print(array.copy_to_host().tolist())
    """
    assert run_python(source, python_options=KERNLET_RUN).stdout == f"{[3 * (i.bit_count() + i) for i in range(8)]}\n"
