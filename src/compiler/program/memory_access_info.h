/* Which of a kernel's address parameters it loads from and stores to. */
#pragma once

#include <stdbool.h>

typedef struct MemoryAccessInfo { /* Each array has an item for each component of the arguments, then for each capture.
                                   */
    bool *read, *written;
    /* The entry's parameter may be declared `__restrict__`. If it is not written, the GPU's compiler then uses
     * read-only loads for it. */
    bool *noalias;
} MemoryAccessInfo;
