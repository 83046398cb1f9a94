/* The types of a vector load or store of 8 or 16 aligned bytes. */
#pragma once

typedef struct {
    u32 x, y;
} kl_words2;

typedef struct {
    u32 x, y, z, w;
} kl_words4;
