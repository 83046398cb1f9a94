/* How the front end describes array operations to the passes that keep their results in registers.
 *
 * The front end stores the result of each array operation in a temporary, which is a LOCAL with NODE_ARRAY. A consumer
 * recomputes the elements where it can, so that many temporaries are never read. The IR has these hints:
 * - A temporary whose shape is not constant has room for MAX_TEMPORARY_SIZE elements, and one operand: the number of
 *   bytes that it needs. If it is read, exceeding that room raises MemoryError.
 * - NODE_ARRAY on a phi marks the counter of a loop over an axis, and on a comparison it marks operands as extents.
 * - broadcast_extent(x, y) is the extent to which x and y broadcast. A check has raised unless they are compatible.
 * - is_small_constant(size, limit) may be true only if `size` is at most `limit`. It selects code that is faster if
 *   `size` is a constant, and that has the same result as the alternative. */
#pragma once

enum {
    MAX_SMALL_EXTENT = 16,     /* An extent up to this is taken from the launch, as a constant. */
    MAX_UNROLLED_EXTENT = 32,  /* A loop over an axis is unrolled if its extent is a constant up to this. */
    MAX_TEMPORARY_SIZE = 1024, /* In elements. */
};
