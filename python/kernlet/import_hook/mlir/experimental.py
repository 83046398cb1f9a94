"""``numba_cuda_mlir.cuda.experimental``."""

from kernlet import _core
from kernlet.import_hook.mlir.unsupported import make_stub as _make_stub

_builtins = _core.kernel_names("cuda")
consteval, inline_ptx, nounroll, unroll = (
    _builtins[name] for name in ("consteval", "inline_ptx", "nounroll", "unroll")
)

current_target_options = _make_stub("current_target_options", "Pass the value as a global or as a cuda.Constant.")
local_array_from = _make_stub("local_array_from", "Use np.array with a tuple, or fill a cuda.local.array in a loop.")
struct = _make_stub("cuda.experimental.struct", "Use a named tuple, a frozen dataclass or a NumPy record.")
union = _make_stub("cuda.experimental.union", "Reinterpret the bits with view(), as in float32(x).view(uint32).")
