"""Maps Numba's module paths to Kernlet's. ``numba.cuda.x`` is as listed, or else ``kernlet.cuda.x`` if that exists.

boot/sitecustomize.py runs this file before Kernlet is imported, so it imports nothing of Kernlet's.
"""

import os

# The version of Numba whose interface is offered where it is not installed.
NUMBA_VERSION = (0, 68, 0)
MLIR_VERSION = "0.7.0"

# The package under which NVIDIA's own modules are imported.
ROOT = "_kernlet_originals"

# These extend Numba's compiler through LLVM or MLIR, so their imports are not redirected.
_EXCLUDED_PACKAGES = ("awkward", "cuda.compute", "cuda.coop", "cudf", "nvmath")

# Paths that resolve to the same module object, so that assigning to an attribute works.
ALIASES = {
    "numba.cuda.core.config": "kernlet.config",
    "numba.cuda.core.errors": "kernlet.errors",
    "numba.cuda.extending": "kernlet.extending",
    "numba.cuda.simulator.cudadrv.devices": "kernlet.cuda.cudadrv.devices",
    "numba.cuda.simulator.cudadrv.driver": "kernlet.cuda.cudadrv.driver",
    "numba.cuda.simulator.cudadrv.libs": "kernlet.cuda.cudadrv.libs",
    "numba.cuda.simulator.cudadrv.nvrtc": "kernlet.cuda.cudadrv.nvrtc",
    "numba.cuda.simulator.cudadrv.nvvm": "kernlet.cuda.cudadrv.nvvm",
    "numba.cuda.simulator.cudadrv.runtime": "kernlet.cuda.cudadrv.runtime",
    "numba.cuda.types": "kernlet.types",
    "numba.config": "kernlet.config",
    "numba.errors": "kernlet.errors",
    "numba.extending": "kernlet.extending",
    "numba.types": "kernlet.types",
    "numba.core.config": "kernlet.config",
    "numba.core.errors": "kernlet.errors",
    "numba.core.extending": "kernlet.extending",
    "numba.core.types": "kernlet.types",
}

# Packages whose attributes are looked up in the listed modules, in order.
VIEWS = {
    "numba.cuda._internal": [],
    "numba.cuda._internal.cuda_fp8": ["kernlet.types"],
    "numba.cuda.api": ["kernlet.cuda"],
    "numba.cuda.cache_hints": ["kernlet.cuda"],
    "numba.cuda.compiler": ["kernlet.cuda"],
    "numba.cuda.core": [],
    "numba.cuda.cudadrv.error": ["kernlet.errors"],
    "numba.cuda.cudadrv.linkable_code": ["kernlet.cuda"],
    "numba.cuda.decorators": ["kernlet.cuda"],
    "numba.cuda.device_init": ["kernlet.cuda"],
    "numba.cuda.errors": ["kernlet.errors"],
    "numba.cuda.intrinsics": ["kernlet.cuda"],
    "numba.cuda.kernels.reduction": ["kernlet.cuda"],
    "numba.cuda.misc": [],
    "numba.cuda.misc.special": ["kernlet"],
    "numba.cuda.np": [],
    "numba.cuda.np.numpy_support": ["kernlet.types", "kernlet"],
    "numba.cuda.np.ufunc": ["kernlet.cuda"],
    "numba.cuda.reduction": ["kernlet.cuda"],
    "numba.cuda.simulator": ["kernlet.cuda"],
    "numba.cuda.simulator.api": ["kernlet.cuda", "kernlet.cuda.cudadrv.driver"],
    "numba.cuda.simulator.cudadrv": [],
    "numba.cuda.simulator.cudadrv.devicearray": [
        "kernlet.import_hook.simulator",
        "kernlet.cuda.cudadrv.devicearray",
        "kernlet.cuda",
    ],
    "numba.cuda.simulator.cudadrv.error": ["kernlet.errors"],
    "numba.cuda.simulator.kernel": ["kernlet.import_hook.simulator"],
    "numba.cuda.stubs": ["kernlet.cuda"],
    "numba.cuda.typing": ["kernlet.types"],
    "numba.cuda.typing.typeof": ["kernlet.types"],
    "numba": ["kernlet"],
    "numba.core": [],
    "numba.core.typing": ["kernlet.types"],
    "numba.misc": [],
    "numba.misc.special": ["kernlet"],
    "numba.np": [],
    "numba.np.numpy_support": ["kernlet.types", "kernlet"],
    "numba.np.ufunc": ["kernlet"],
    "numba_cuda_mlir": ["kernlet.special"],
    "numba_cuda_mlir.compiler": ["kernlet.import_hook.mlir.cuda", "kernlet.cuda"],
    "numba_cuda_mlir.cuda": ["kernlet.import_hook.mlir.cuda", "kernlet.cuda"],
    "numba_cuda_mlir.cuda.experimental": ["kernlet.import_hook.mlir.experimental"],
    "numba_cuda_mlir.cuda.experimental.intrin": ["kernlet.import_hook.mlir.intrin"],
    "numba_cuda_mlir.cuda.experimental.tcgen05_descriptors": ["kernlet.import_hook.mlir.blackwell"],
    "numba_cuda_mlir.cuda.intrin": ["kernlet.import_hook.mlir.intrin"],
    "numba_cuda_mlir.cuda.misc": ["kernlet.special"],
    "numba_cuda_mlir.cuda.tensor_map": ["kernlet.import_hook.mlir.blackwell"],
    "numba_cuda_mlir.cuda.vector_types": ["kernlet.cuda"],
    "numba_cuda_mlir.errors": ["kernlet.errors"],
    "numba_cuda_mlir.extending": ["kernlet.import_hook.mlir.extending", "kernlet.extending"],
    "numba_cuda_mlir.types": ["kernlet.import_hook.mlir.types", "kernlet.types"],
    "numba_cuda_mlir.typing": ["kernlet.types"],
}


# In numba-cuda-mlir, these namespaces of kernel-only functions are modules.
KERNEL_NAMESPACES = {f"numba_cuda_mlir.cuda.{name}" for name in ("const", "local", "shared", "vector")}


def is_in_package(name: str, *packages: str) -> bool:
    return any(name == package or name.startswith(package + ".") for package in packages)


def normalise_path(name: str) -> str:
    """numba-cuda-mlir contains two copies of numba.cuda's modules. Returns their path in numba.cuda, unless listed."""
    if name == "numba_cuda_mlir.cuda.types":  # Only once it is imported. The attribute is Numba's module until then.
        return "numba_cuda_mlir.types"
    for package in "numba_cuda_mlir.cuda", "numba_cuda_mlir.numba_cuda":
        if is_in_package(name, package) and name not in ALIASES and name not in VIEWS:
            return name.replace(package, "numba.cuda", 1)
    return name


def list_excluded_packages() -> list[str]:
    return [*_EXCLUDED_PACKAGES, *os.environ.get("KERNLET_HOOK_EXCLUDE", "").replace(",", " ").split()]


def describe_extension(value: object) -> str | None:
    """Why a kernel cannot use `value`, if that belongs to an excluded package or to an original. Otherwise None."""
    module = str(getattr(value, "__module__", None) or type(value).__module__)
    is_original = is_in_package(str(getattr(value, "__globals__", {}).get("__package__")), ROOT)
    for package in [*list_excluded_packages(), *(("numba.cuda", "numba_cuda_mlir") if is_original else ())]:
        if is_in_package(module, package):
            return (
                f"It belongs to {package}, and needs an extension of Numba's compiler, which Kernlet cannot run. To "
                "compile this kernel with NVIDIA's package, add the kernel's module to KERNLET_HOOK_EXCLUDE."
            )
    return None
