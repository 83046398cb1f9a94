/* Array layouts: conversions between kl_array, ArrayView, NumPy arrays, and Python shapes and strides. */
#pragma once

#include "python/support/python_api.h"

enum {
    VIEW_C_CONTIGUOUS = 1, /* Both contiguity flags follow NumPy's definition. */
    VIEW_F_CONTIGUOUS = 2,
    VIEW_READ_ONLY = 4,
    VIEW_RECORD = 8,    /* A single record, as opposed to a 0-d array of records. */
    VIEW_IMPORTED = 32, /* A DeviceArray's view that has a `foreign_array`. */
};

/* Describes an array of any kind. Every pointer is borrowed from that array. */
typedef struct ArrayView {
    char *data;        /* The address of the first element. */
    kl_memory *memory; /* The memory that kl_launch must retain, or NULL if there is none. */
    PyArray_Descr *dtype;
    int ndim, flags;
    int64_t size;             /* The number of elements. */
    int64_t *shape, *strides; /* Strides are in bytes. */
    PyObject *foreign_array;  /* The array that this is a view of, if its library has a current stream; or NULL. */
} ArrayView;

/* Rejects a dtype that contains Python objects. */
int check_dtype(PyArray_Descr *dtype);
/* Builds a layout with no memory. If `strides` is NULL, None or empty, the layout is contiguous in `order`. */
int layout_from_objects(PyObject *shape, PyObject *strides, PyArray_Descr *dtype, kl_order order, kl_array *out_layout);
/* Parses "C" or "F"; NULL means "C". If `reference_view` is not NULL, "A" means the order of that view. */
int order_from_object(PyObject *object, const ArrayView *reference_view, kl_order *out_order);
/* Recomputes the strides without gaps, preserving the memory order of the axes. A broadcast axis keeps its stride of 0
 * if `keep_broadcast` is set, and is otherwise expanded. */
void make_dense(kl_array *layout, bool keep_broadcast);

/* Copies `layout` into `view`, whose `shape` and `strides` must have room, and adds the contiguity flags. */
void view_from_layout(ArrayView *view, const kl_array *layout);
void view_to_layout(const ArrayView *view, kl_array *out_layout);

/* Describes an ndarray or a NumPy record as a layout with no memory and a borrowed dtype. Returns 1, 0 for any other
 * object, or -1. */
int describe_host_array(PyObject *object, kl_array *out_layout, PyArray_Descr **out_dtype, int *out_flags);
/* Creates a NumPy array of `type` over `layout->data`, or with its own memory if that is NULL. */
PyObject *create_host_array(PyTypeObject *type, const kl_array *layout, PyArray_Descr *dtype);
