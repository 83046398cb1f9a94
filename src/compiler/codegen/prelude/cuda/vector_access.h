/* The types of a vector load or store of 8 or 16 aligned bytes, and the extraction of its elements. */
#pragma once

typedef uint2 kl_words2;

typedef uint4 kl_words4;

KL_INLINE u8 kl_extract_byte(u32 word, i32 index) {
    u32 byte;
    asm("prmt.b32 %0, %1, 0, %2;" : "=r"(byte) : "r"(word), "r"(0x4440 | index));
    __builtin_assume(byte < 256);
    return (u8)byte;
}
