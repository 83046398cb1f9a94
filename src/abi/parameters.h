/* Packing a launch's components into the parameter buffer that kernel_abi.h describes. */
#pragma once

#include <stdint.h>
#include <string.h>

typedef struct PackedParameter { /* It holds the low bytes of one component. */
    int component;               /* An index into LaunchValues.components. */
    int offset;
} PackedParameter;

/* The length of a uint64_t array for `size` bytes of parameters, with the padding that pack_parameters needs. */
static inline size_t get_parameter_buffer_length(size_t size) { return size / sizeof(uint64_t) + 2; }

/* Does not write the kl_fault_port. Each store is 8 bytes, whatever the parameter's size: offsets ascend, so the excess
 * is overwritten by the next parameter or falls in the padding. */
static inline void pack_parameters(const PackedParameter *parameters, int count, const uint64_t *components,
                                   uint64_t *out_buffer) {
    for (int i = 0; i < count; i++)
        memcpy((char *)out_buffer + parameters[i].offset, &components[parameters[i].component], sizeof *components);
}
