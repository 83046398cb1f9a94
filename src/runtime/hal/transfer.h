/* A strided copy or fill in canonical form, which both the host's loops and the GPU's copy kernel execute. */
#pragma once

#include "base/status.h"

/* Tiling adds two axes, and the GPU's copy kernel one. */
enum { FILL_PATTERN_SIZE = 16, TRANSFER_MAX_AXES = KL_MAX_DIMS + 3 };

enum { ACCESS_WIDTH_COUNT = 5 }; /* A GPU moves 1, 2, 4, 8 or 16 bytes at a time. */

typedef struct TransferAxis {
    int64_t count, target_stride, source_stride;
} TransferAxis;

typedef struct Transfer {
    char *target;
    const char *source;                       /* NULL for a fill. */
    int64_t run_size;                         /* The size in bytes of a run, which is contiguous on both sides. */
    unsigned char pattern[FILL_PATTERN_SIZE]; /* A fill repeats this along each run. */
    int axis_count;
    TransferAxis axes[TRANSFER_MAX_AXES]; /* Innermost first. */
} Transfer;

typedef enum TransferSide { SIDE_TARGET, SIDE_SOURCE } TransferSide;

/* `target` and `source` have the same shape, and are not empty. Axes are sorted by their stride on the `leading`
 * side. */
void transfer_init(Transfer *transfer, const kl_array *target, const kl_array *source, TransferSide leading);
void transfer_init_bytes(Transfer *transfer, void *target, const void *source, size_t size);
/* The total number of bytes to copy or fill. */
int64_t transfer_get_size(const Transfer *transfer);
/* Whether `side` is one contiguous range, in ascending order of the axes. */
bool transfer_is_dense(const Transfer *transfer, TransferSide side);
/* The size of the struct without its unused axes, which is all that a copy of it needs. */
size_t transfer_get_struct_size(const Transfer *transfer);

/* Calls `visit` with transfers that together equal `transfer`. If the two sides are densest along different axes, as in
 * a transpose, the parts are tiled, so that each cache line is fetched once. */
kl_status transfer_visit_tiles(const Transfer *transfer, kl_status (*visit)(void *context, const Transfer *part),
                               void *context);

/* These two run on the host, on several threads if the size is large. The first moves only the bytes whose linear
 * indices are in [first, end). */
void transfer_run_range(const Transfer *transfer, int64_t first, int64_t end);
void transfer_run(const Transfer *transfer);
