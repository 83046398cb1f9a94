#include "python/runtime/element_copy.h"

#include "python/runtime/gil.h"
#include "python/runtime/layout.h"
#include "python/runtime/status.h"

/* ---- Masks ---- */

static void mark_fields(PyArray_Descr *dtype, char *mask) {
    size_t size = (size_t)PyDataType_ELSIZE(dtype);
    if (PyDataType_HASSUBARRAY(dtype) && size) {
        PyArray_Descr *element = PyDataType_SUBARRAY(dtype)->base;
        for (size_t offset = 0; offset < size; offset += (size_t)PyDataType_ELSIZE(element))
            mark_fields(element, mask + offset);
    } else if (PyDataType_HASFIELDS(dtype)) {
        PyObject *field;
        for (Py_ssize_t position = 0; PyDict_Next(PyDataType_FIELDS(dtype), &position, NULL, &field);)
            mark_fields((PyArray_Descr *)PyTuple_GET_ITEM(field, 0),
                        mask + PyLong_AsSsize_t(PyTuple_GET_ITEM(field, 1)));
    } else {
        memset(mask, 1, size);
    }
}

/* Whether the memory of a NumPy array was allocated with the array's own dtype. */
static bool has_dtype_of_allocation(PyArrayObject *array) {
    PyArrayObject *root = array;
    while (PyArray_BASE(root) && PyArray_Check(PyArray_BASE(root))) root = (PyArrayObject *)PyArray_BASE(root);
    return PyArray_CHKFLAGS(root, NPY_ARRAY_OWNDATA) && PyArray_DESCR(root) == PyArray_DESCR(array);
}

int make_field_mask(PyArray_Descr *dtype, PyObject *target, char **out_mask) {
    *out_mask = NULL;
    size_t size = (size_t)PyDataType_ELSIZE(dtype);
    if (!PyDataType_HASFIELDS(dtype) || !size) return 0;
    if (target && PyArray_Check(target) && has_dtype_of_allocation((PyArrayObject *)target)) return 0;
    char *mask = calloc(size, 1);
    if (!mask) return check_status(status_no_memory());
    mark_fields(dtype, mask);
    if (memchr(mask, 0, size))
        *out_mask = mask;
    else
        free(mask);
    return 0;
}

int64_t find_next_run(const char *mask, int64_t size, int64_t *offset) {
    while (*offset < size && !mask[*offset]) ++*offset;
    int64_t length = 0;
    while (*offset + length < size && mask[*offset + length]) length++;
    return length;
}

static kl_array select_bytes(kl_array array, int64_t offset, int64_t length) {
    array.data = (char *)array.data + offset;
    array.item_size = length;
    return array;
}

/* ---- Copying ---- */

kl_status copy_elements(kl_stream *stream, kl_array *target, kl_array *source, kl_copy_mode mode) {
    for (int i = 0; i < target->ndim && kl_array_count(target) > 0; i++) {
        if (target->strides[i] != 0 || target->shape[i] < 2) continue;
        if (source->strides[i] != 0)
            return status_new(KL_INVALID_ARGUMENT,
                              "the target repeats one element along axis %d, and the source does not", i);
        target->shape[i] = source->shape[i] = 1;
    }
    return kl_copy(stream, target, source, mode);
}

static kl_status copy_runs(kl_stream *stream, const kl_array *target, const kl_array *source, const char *mask,
                           kl_copy_mode mode) {
    for (int64_t offset = 0, length; (length = find_next_run(mask, target->item_size, &offset)); offset += length) {
        kl_array target_run = select_bytes(*target, offset, length), source_run = select_bytes(*source, offset, length);
        TRY(copy_elements(stream, &target_run, &source_run, mode));
    }
    return NULL;
}

/* `source` is first staged in device memory, because it may overlap `target`, and so that host data is sent once. */
kl_status copy_fields(kl_stream *stream, kl_array *target, kl_array *source, const char *mask, kl_copy_mode mode) {
    if (!mask || !kl_array_count(target)) return copy_elements(stream, target, source, mode);
    kl_array staged = *source;
    int64_t low, high;
    make_dense(&staged, true);
    TRY(kl_array_extent(&staged, &low, &high));
    TRY(kl_allocate(stream, KL_MEMORY_DEVICE, (size_t)(high - low), &staged.memory));
    staged.data = (char *)kl_memory_describe(staged.memory)->address - low;
    kl_array staged_target = staged; /* copy_elements changes the shape of a broadcast target. */
    kl_status status = copy_elements(stream, &staged_target, source, KL_COPY_QUEUE);
    if (!status) status = copy_runs(stream, target, &staged, mask, mode);
    kl_memory_release(staged.memory);
    return status;
}

kl_status fill_fields(kl_stream *stream, const kl_array *target, const char *value, const char *mask) {
    if (!mask || !kl_array_count(target)) return kl_fill(stream, target, value);
    for (int64_t offset = 0, length; (length = find_next_run(mask, target->item_size, &offset)); offset += length) {
        kl_array run = select_bytes(*target, offset, length);
        TRY(kl_fill(stream, &run, value + offset));
    }
    return NULL;
}

int copy_into_array(kl_stream *stream, kl_array *target, kl_array *source, PyArray_Descr *dtype, PyObject *owner,
                    kl_copy_mode mode) {
    if (!PyDataType_HASFIELDS(dtype)) return WITHOUT_GIL(copy_elements(stream, target, source, mode));
    char *mask;
    if (make_field_mask(dtype, owner, &mask) < 0) return -1;
    int result = WITHOUT_GIL(copy_fields(stream, target, source, mask, mode));
    free(mask);
    return result;
}
