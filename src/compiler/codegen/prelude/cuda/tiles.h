/* What lower_tiles needs on the GPU, beside the asm statements of tiles/instructions.c. */
#pragma once

typedef struct __align__(64) {
    char bytes[128];
}
kl_tensor_map;

#define kl_shared_address(address) ((u32)__cvta_generic_to_shared(address))

KL_INLINE u32 kl_pack_f16(f32 low, f32 high) {
    KL_RETURN_PTX(u32, "r", "cvt.rn.f16x2.f32 %0, %1, %2;", "f"(high), "f"(low));
}

KL_INLINE u32 kl_pack_bf16(f32 low, f32 high) {
    KL_RETURN_PTX(u32, "r", "cvt.rn.bf16x2.f32 %0, %1, %2;", "f"(high), "f"(low));
}

KL_INLINE f32 kl_maximum_f32(f32 x, f32 y) {
#if __CUDA_ARCH__ >= 800
    KL_RETURN_PTX(f32, "f", "max.NaN.f32 %0, %1, %2;", "f"(x), "f"(y));
#else
    return kl_soft_maximum_f32(x, y);
#endif
}

KL_INLINE f32 kl_minimum_f32(f32 x, f32 y) {
#if __CUDA_ARCH__ >= 800
    KL_RETURN_PTX(f32, "f", "min.NaN.f32 %0, %1, %2;", "f"(x), "f"(y));
#else
    return kl_soft_minimum_f32(x, y);
#endif
}
