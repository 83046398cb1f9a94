#include "python/runtime/staging.h"

#include "base/stride.h"
#include "python/runtime/allocation.h"
#include "python/runtime/element_copy.h"
#include "python/runtime/layout.h"
#include "python/runtime/mapped_array.h"
#include "python/runtime/operands.h"
#include "python/runtime/status.h"
#include "python/runtime/stream.h"

enum {
    PACKED_GROUP_LIMIT = 64 * 1024, /* Above this size, the extra memcpy costs more than a separate copy. */
    GROUP_ALIGNMENT = 256,          /* The alignment of a device allocation. */
    ELEMENT_ALIGNMENT = 16,         /* The largest alignment of any dtype. */
};

#define EACH_STAGED(name, operands) \
    for (ArrayOperand *name = (operands)->first; name; name = name->next) \
        if (name->is_on_host && name->view.size > 0 && !name->is_in_place)

static int64_t *get_host_strides(ArrayOperand *operand) { return operand->dims + 2 * (ptrdiff_t)operand->view.ndim; }

static void get_host_layout(ArrayOperand *operand, kl_array *out_layout) {
    view_to_layout(&operand->view, out_layout);
    out_layout->memory = NULL;
    out_layout->data = operand->host_data;
    memcpy(out_layout->strides, get_host_strides(operand), sizeof(int64_t) * (size_t)out_layout->ndim);
}

static bool is_contiguous(const ArrayOperand *operand) {
    return operand->view.flags & (VIEW_C_CONTIGUOUS | VIEW_F_CONTIGUOUS);
}

static size_t get_group_size(const ArrayOperand *leader) { return (size_t)(leader->group_high - leader->group_low); }

/* ---- Assigning device addresses ---- */

static size_t get_misalignment(const ArrayView *view) {
    return (uintptr_t)view->data % (size_t)PyDataType_ALIGNMENT(view->dtype);
}

int init_host_operand(ArrayOperand *operand) {
    if (operand->view.size == 0) return 0;
    kl_array layout;
    int64_t low, high;
    view_to_layout(&operand->view, &layout);
    if (check_status(kl_array_extent(&layout, &low, &high)) < 0) return -1;
    memcpy(get_host_strides(operand), layout.strides, sizeof(int64_t) * (size_t)layout.ndim);
    operand->host_data = operand->view.data;
    operand->group_low = operand->host_low = operand->host_data + low;
    operand->group_high = operand->host_high = operand->host_data + high;
    operand->leader = operand;
    kl_memory *pinned_memory = kl_memory_find(operand->host_low, (size_t)(high - low));
    operand->is_pinned = pinned_memory != NULL;
    kl_memory_release(pinned_memory);
    operand->misalignment = is_contiguous(operand) ? get_misalignment(&operand->view) : 0;
    operand->view.data -= operand->misalignment;
    return 0;
}

static int raise_alignment_error(void) {
    PyErr_SetString(PyExc_ValueError,
                    "some host arguments overlap at offsets that cannot all be aligned; pass a copy of one");
    return -1;
}

typedef struct InPlaceRange { /* Host addresses that the kernel uses in place. */
    char *low, *high;
    ptrdiff_t device_offset; /* The device address minus the host address. */
} InPlaceRange;

static int use_in_place(Operands *operands, ArrayOperand *operand, InPlaceRange range) {
    if (operand->misalignment) return raise_alignment_error();
    kl_array layout;
    get_host_layout(operand, &layout);
    operand->is_pinned = translate_mapped_layout(&layout);
    if (!operand->is_pinned) {
        bool is_cpu = kl_device_describe(operands->device)->kind == KL_CPU;
        if (!is_cpu && (operand->host_low < range.low || operand->host_high > range.high)) {
            PyErr_SetString(
                PyExc_ValueError,
                "a host argument overlaps a mapped argument, but is only partly mapped; map all of it, or pass a copy");
            return -1;
        }
        layout.data = operand->host_data + range.device_offset;
    }
    operand->view.data = layout.data;
    operand->view.memory = operand->memory = layout.memory;
    operand->leader = NULL;
    operand->is_in_place = true;
    return 0;
}

static int use_overlapping_in_place(Operands *operands, InPlaceRange range) {
    EACH_STAGED(operand, operands) {
        if (operand->host_high <= range.low || range.high <= operand->host_low) continue;
        if (use_in_place(operands, operand, range) < 0) return -1;
        InPlaceRange operand_range = {operand->host_low, operand->host_high, operand->view.data - operand->host_data};
        if (use_overlapping_in_place(operands, operand_range) < 0) return -1;
    }
    return 0;
}

/* Distinct host and device memory never share an address, so a view with no `host_address` is compared by its device
 * address: it may be another library's pinned memory, or memory of the CPU device. */
int operands_use_aliases_in_place(Operands *operands, const ArrayView *view) {
    for (const ArrayOperand *operand = operands->first; operand; operand = operand->next)
        if (&operand->view == view && operand->is_on_host) return 0;
    kl_array layout;
    int64_t low, high;
    view_to_layout(view, &layout);
    if (check_status(kl_array_extent(&layout, &low, &high)) < 0) return -1;
    if (low == high) return 0;
    const kl_memory_info *info = view->memory ? kl_memory_describe(view->memory) : NULL;
    ptrdiff_t offset = info && info->host_address ? (char *)info->address - (char *)info->host_address : 0;
    return use_overlapping_in_place(operands,
                                    (InPlaceRange){view->data - offset + low, view->data - offset + high, offset});
}

/* Makes `operand` the leader of every earlier group that it overlaps. Those are disjoint, so one pass suffices. */
static void merge_groups(Operands *operands, ArrayOperand *operand) {
    for (ArrayOperand *other = operands->first; other != operand; other = other->next) {
        ArrayOperand *group = other->leader;
        if (!group || group->group_high <= operand->host_low || operand->host_high <= group->group_low) continue;
        operand->group_low = Py_MIN(operand->group_low, group->group_low);
        operand->group_high = Py_MAX(operand->group_high, group->group_high);
        operand->is_pinned |= group->is_pinned;
        operand->misalignment = Py_MAX(operand->misalignment, group->misalignment);
        operand->has_aliases = true;
        other->leader = operand;
    }
}

/* Conservative: false only if each non-zero stride is at least the span of the axes with smaller strides. */
static bool may_overlap_itself(const ArrayView *view) {
    for (int outer = 0; outer < view->ndim; outer++) {
        int64_t step = get_stride_magnitude(view->strides[outer]), span = PyDataType_ELSIZE(view->dtype);
        if (step == 0 || view->shape[outer] == 1) continue;
        for (int inner = 0; inner < view->ndim; inner++)
            if (inner != outer && get_stride_magnitude(view->strides[inner]) <= step)
                span += get_stride_magnitude(view->strides[inner]) * (view->shape[inner] - 1);
        if (span > step) return true;
    }
    return false;
}

static int allocate_dense_copy(Operands *operands, ArrayOperand *operand) {
    kl_array layout;
    view_to_layout(&operand->view, &layout);
    make_dense(&layout, true);
    if (allocate_layout(operands->consumer->stream, KL_MEMORY_DEVICE, &layout) < 0) return -1;
    operand->leader = NULL;
    operand->view.memory = operand->memory = layout.memory;
    operand->view.data = layout.data;
    memcpy(operand->view.strides, layout.strides, sizeof(int64_t) * (size_t)layout.ndim);
    return 0;
}

/* A group of aliasing arrays keeps its host alignment, minus `misalignment`. A single array is fully aligned. */
static size_t get_leading_padding(const ArrayOperand *leader) {
    return leader->has_aliases ? ((uintptr_t)leader->group_low - leader->misalignment) % ELEMENT_ALIGNMENT : 0;
}

static int allocate_group(Operands *operands, ArrayOperand *leader, size_t *packed_size) {
    if (!leader->has_aliases && !is_contiguous(leader) && !may_overlap_itself(&leader->view))
        return allocate_dense_copy(operands, leader);
    size_t size = get_leading_padding(leader) + get_group_size(leader);
    /* Queued work may still write pinned memory, so it must be read in stream order, not packed by memcpy now. */
    leader->is_packed = size <= PACKED_GROUP_LIMIT && !leader->is_pinned;
    leader->group_offset = get_leading_padding(leader);
    if (leader->is_packed) {
        leader->group_offset += *packed_size;
        *packed_size += (size + GROUP_ALIGNMENT - 1) / GROUP_ALIGNMENT * GROUP_ALIGNMENT;
        return 0;
    }
    leader->memory = allocate_memory(operands->consumer->stream, KL_MEMORY_DEVICE, size);
    return leader->memory ? 0 : -1;
}

static kl_memory *get_group_memory(const Operands *operands, const ArrayOperand *leader) {
    return leader->is_packed ? operands->packed_device : leader->memory;
}

/* Converts `host`, an address within the group, to an offset in the group's device memory. */
static size_t get_group_offset(const ArrayOperand *leader, const char *host) {
    return leader->group_offset + (size_t)(host - leader->group_low);
}

static char *get_device_address(const kl_memory *memory) { return kl_memory_describe(memory)->address; }

static char *get_host_address(const kl_memory *memory) { return kl_memory_describe(memory)->host_address; }

int allocate_staging_memory(Operands *operands) {
    if (kl_graph_is_recording()) {
        raise_status(status_new(KL_INVALID_STATE, "a graph cannot record a kernel with a host array as an argument; "
                                                  "copy the array with cuda.to_device before the graph"));
        return -1;
    }
    EACH_STAGED(operand, operands) { merge_groups(operands, operand); }
    size_t packed_size = 0;
    EACH_STAGED(operand, operands) {
        if (operand->leader == operand && allocate_group(operands, operand, &packed_size) < 0) return -1;
    }
    if (packed_size > 0) {
        operands->packed_device = allocate_memory(operands->consumer->stream, KL_MEMORY_DEVICE, packed_size);
        operands->packed_host =
            operands->packed_device ? allocate_memory(operands->consumer->stream, KL_MEMORY_PINNED, packed_size) : NULL;
        if (!operands->packed_host) return -1;
    }
    EACH_STAGED(operand, operands) {
        if (!operand->leader) continue;
        bool was_aligned = !get_misalignment(&operand->view);
        operand->view.memory = get_group_memory(operands, operand->leader);
        operand->view.data =
            get_device_address(operand->view.memory) + get_group_offset(operand->leader, operand->host_data);
        if (was_aligned && get_misalignment(&operand->view)) return raise_alignment_error();
        /* The whole group is copied in if any member needs it. */
        operand->leader->copies_in |= operand->copies_in;
    }
    return 0;
}

/* ---- Copying ---- */

static kl_status copy_operand(Operands *operands, ArrayOperand *operand, bool is_copy_back) {
    kl_array device, host;
    view_to_layout(&operand->view, &device);
    get_host_layout(operand, &host);
    if (is_copy_back)
        return copy_fields(operands->consumer->stream, &host, &device, operand->field_mask, KL_COPY_QUEUE);
    return copy_elements(operands->consumer->stream, &device, &host, KL_COPY_QUEUE);
}

static kl_status copy_group_in(Operands *operands, ArrayOperand *leader) {
    if (leader->is_packed) {
        memcpy(get_host_address(operands->packed_host) + leader->group_offset, leader->group_low,
               get_group_size(leader));
        return NULL;
    }
    return kl_copy_bytes(operands->consumer->stream, leader->memory,
                         get_device_address(leader->memory) + leader->group_offset, NULL, leader->group_low,
                         get_group_size(leader), KL_COPY_QUEUE);
}

kl_status operands_copy_in(Operands *operands) {
    if (operands->host_count == 0) return NULL;
    size_t packed_end = 0;
    EACH_STAGED(operand, operands) {
        if (!operand->copies_in || (operand->leader && operand->leader != operand)) continue;
        TRY(operand->leader ? copy_group_in(operands, operand) : copy_operand(operands, operand, false));
        if (operand->is_packed) packed_end = operand->group_offset + get_group_size(operand);
    }
    if (packed_end == 0) return NULL;
    return kl_copy_bytes(operands->consumer->stream, operands->packed_device,
                         get_device_address(operands->packed_device), operands->packed_host,
                         get_host_address(operands->packed_host), packed_end, KL_COPY_QUEUE);
}

static bool is_in_packed_copy_back(const ArrayOperand *operand) {
    return operand->is_written && operand->copies_back && operand->leader && operand->leader->is_packed &&
           is_contiguous(operand) && !operand->field_mask;
}

/* Synchronises the stream, even if there is nothing to copy. */
static kl_status copy_packed_back(Operands *operands) {
    size_t low = SIZE_MAX, high = 0;
    EACH_STAGED(operand, operands) {
        if (!is_in_packed_copy_back(operand)) continue;
        low = Py_MIN(low, get_group_offset(operand->leader, operand->host_low));
        high = Py_MAX(high, get_group_offset(operand->leader, operand->host_high));
    }
    if (high == 0) return kl_stream_synchronize(operands->consumer->stream);
    char *host_buffer = get_host_address(operands->packed_host);
    TRY(kl_copy_bytes(operands->consumer->stream, operands->packed_host, host_buffer + low, operands->packed_device,
                      get_device_address(operands->packed_device) + low, high - low, KL_COPY_WAIT));
    EACH_STAGED(operand, operands) {
        if (is_in_packed_copy_back(operand))
            memcpy(operand->host_low, host_buffer + get_group_offset(operand->leader, operand->host_low),
                   (size_t)(operand->host_high - operand->host_low));
    }
    return NULL;
}

kl_status operands_copy_back(Operands *operands, bool stream_is_given) {
    if (operands->host_count == 0) return NULL;
    bool must_wait = false;
    for (const ArrayOperand *operand = operands->first; operand; operand = operand->next)
        must_wait |= operand->is_in_place && !(operand->is_pinned && stream_is_given);
    EACH_STAGED(operand, operands) {
        must_wait |= operand->is_pinned ? !stream_is_given : operand->copies_back;
        if (operand->is_written && operand->copies_back && !is_in_packed_copy_back(operand))
            TRY(copy_operand(operands, operand, true));
    }
    return must_wait ? copy_packed_back(operands) : NULL;
}
