/* Converts the array arguments of one launch, of any kind, to views that a kernel can use.
 *
 *     operands_init(&operands, &consumer, device);
 *     operands_add(&operands, object, &view)         for each argument; sets the view's dtype and shape
 *     operands_use_aliases_in_place(&operands, view) for each array, if any is on the host
 *     allocate_staging_memory(&operands)             likewise; sets each host array's data, memory and strides
 *     operands_mark_written(&operands, view, name)   for each array that the kernel may write
 *     WITHOUT_GIL(operands_copy_in, then kl_launch, then operands_copy_back)
 *     operands_release(&operands);                   on every path
 *
 * A DeviceArray's own view is used directly, and needs only operands_mark_written. Another library's array is used in
 * place, and its memory stays valid until the kernel completes. A host array is staged: copied to the device, and
 * copied back if it was written. staging.h declares the steps that concern only host arrays. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/foreign_array.h"
#include "python/runtime/layout.h"

typedef struct ArrayOperand { /* Private to operands.c and staging.c. */
    ArrayView view;
    struct ArrayOperand *next;
    PyObject *owner;   /* Keeps the data valid. */
    kl_memory *memory; /* Owned, like `view.dtype`. */
    bool is_on_host;   /* If so, it is staged unless `is_in_place` is set. */
    bool copies_in, copies_back, is_written;
    bool is_pinned;
    bool is_in_place;    /* A host array that overlaps an argument that the kernel uses in place. */
    char *field_mask;    /* Owned. Selects the bytes to copy back; see element_copy.h. */
    size_t misalignment; /* Of the host address, if the view was typed as aligned because its staged copy will be. */
    char *host_data, *host_low, *host_high;
    /* The last operand in its group of overlapping host arrays. NULL if it is staged as a dense copy, or not at all. */
    struct ArrayOperand *leader;

    /* These describe the group, and are valid only in its leader. */
    char *group_low, *group_high;
    size_t group_offset; /* The offset of `group_low` in the group's device memory. */
    bool has_aliases;    /* The group has more than one member. */
    bool is_packed;      /* The group is part of the launch's packed copy. */

    int64_t dims[3 * KL_MAX_DIMS]; /* The shape, the strides, and the strides on the host. */
} ArrayOperand;

enum { INLINE_OPERANDS = 6 };

typedef struct Operands {
    ConsumerStream *consumer; /* Borrowed. Adding another library's array may replace its stream. */
    kl_device *device;
    int count, host_count;
    ArrayOperand *first, *last;
    kl_memory *packed_device, *packed_host; /* The two buffers of the packed copy. */
    ArrayOperand inline_operands[INLINE_OPERANDS];
} Operands;

static inline void operands_init(Operands *operands, ConsumerStream *consumer, kl_device *device) {
    operands->consumer = consumer;
    operands->device = device;
    operands->count = operands->host_count = 0;
    operands->first = operands->last = NULL;
    operands->packed_device = operands->packed_host = NULL;
}

/* Returns 1 for an array or a record, which may be wrapped in a hint; 0 for any other object; or -1. `*out_view` is
 * valid until operands_release, and `object` must live as long. Test for scalars and tuples first: returning 0 is
 * slow. */
int operands_add(Operands *operands, PyObject *object, const ArrayView **out_view);
/* Rejects a read-only array, and notifies the array's producer. `name` is the parameter's name, in UTF-8. */
int operands_mark_written(Operands *operands, const ArrayView *view, const char *name);
void operands_release(Operands *operands);

/* Warns that a kernel has host array arguments, if the settings enable that. Call it if `host_count` is not 0. */
int warn_implicit_copy(void);
