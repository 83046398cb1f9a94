"""Arithmetic on bfloat16, for use in kernels."""

import re

from kernlet import _core
from kernlet.types import bfloat16 as bfloat16

globals().update(_core.kernel_names("cuda.bf16"))

_C_TYPE_NAMES = {
    "int8": "char",
    "int16": "short",
    "int32": "int",
    "int64": "ll",
    "float32": "float",
    "float64": "double",
}

# Each conversion also has the name that it has in CUDA C: bfloat16_to_uint32_rn is bfloat162uint_rn.
globals().update(
    {
        re.sub(r"(?:int|(?<!b)float)\d+", lambda match: _C_TYPE_NAMES[match[0]], name).replace("_to_", "2"): function
        for name, function in _core.kernel_names("cuda.bf16").items()
        if "_to_" in name or "_as_" in name
    }
)
