"""The short names of ``numba_cuda_mlir.types``. They count bits where Numba's count bytes: here `i8` is int8."""

from kernlet import types as _types

i8, i16, i32, i64 = _types.int8, _types.int16, _types.int32, _types.int64
u8, u16, u32, u64 = _types.uint8, _types.uint16, _types.uint32, _types.uint64
f16, bf16, f32, f64 = _types.float16, _types.bfloat16, _types.float32, _types.float64
f8E4M3FN, f8E5M2 = _types.fp8_e4m3, _types.fp8_e5m2
ptr, ptr_to = _types.voidptr, _types.CPointer
