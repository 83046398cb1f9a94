#include "runtime/hal/cpu/array_names.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct ArrayName {
    struct ArrayName *next;
    const char *name, *address;
    long long item_size;
    int ndim;
    long long layout[]; /* The extents, and then the strides. */
} ArrayName;

bool add_array_name(ArrayNames *names, const char *name, const char *address, long long item_size, int ndim,
                    va_list layout) {
    ArrayName *array = malloc(sizeof *array + 2 * (size_t)ndim * sizeof(long long));
    if (!array) return false;
    *array = (ArrayName){NULL, name, address, item_size, ndim};
    for (int i = 0; i < 2 * ndim; i++) array->layout[i] = va_arg(layout, long long);
    while (*names) names = &(*names)->next;
    *names = array;
    return true;
}

void free_array_names(ArrayNames names) {
    for (ArrayName *next; names; names = next) {
        next = names->next;
        free(names);
    }
}

/* Divides the offset from the lowest address by each stride, from the largest down. False if no element has `address`.
 */
static bool find_indices(const ArrayName *array, const char *address, long long *out_indices) {
    const long long *extents = array->layout, *strides = extents + array->ndim;
    long long offset = (long long)((uintptr_t)address - (uintptr_t)array->address);
    for (int axis = 0; axis < array->ndim; axis++) {
        if (extents[axis] == 0) return false;
        if (strides[axis] < 0) offset -= (extents[axis] - 1) * strides[axis];
        out_indices[axis] = -1;
    }
    for (int remaining = array->ndim; remaining && offset >= 0; remaining--) {
        int axis = -1;
        for (int i = 0; i < array->ndim; i++)
            if (out_indices[i] < 0 && (axis < 0 || llabs(strides[i]) > llabs(strides[axis]))) axis = i;
        long long index = strides[axis] ? offset / llabs(strides[axis]) : 0;
        if (index >= extents[axis]) index = extents[axis] - 1;
        offset -= index * llabs(strides[axis]);
        out_indices[axis] = strides[axis] < 0 ? extents[axis] - 1 - index : index;
    }
    return offset >= 0 && offset < (array->item_size ? array->item_size : 1);
}

void format_element_name(ArrayNames names, const char *address, int size, char *out_text, size_t capacity) {
    for (const ArrayName *array = names; array; array = array->next) {
        long long indices[array->ndim + 1];
        if (!find_indices(array, address, indices)) continue;
        size_t length = (size_t)snprintf(out_text, capacity, "%s", array->name);
        for (int axis = 0; axis < array->ndim && length < capacity; axis++)
            length +=
                (size_t)snprintf(out_text + length, capacity - length, "%s%lld%s", axis ? ", " : "[",
                                 indices[axis] / (array->item_size ? 1 : size), axis == array->ndim - 1 ? "]" : "");
        return;
    }
    snprintf(out_text, capacity, "an element");
}
