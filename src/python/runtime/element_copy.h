/* Copies and fills that handle broadcast targets, and records with gaps between their fields.
 *
 * A NumPy multi-field view, `records[["x"]]`, keeps the item size, so the other fields occupy its gaps. A copy into an
 * existing array must therefore write only the bytes that belong to a field. */
#pragma once

#include "python/support/python_api.h"

/* Sets `*out_mask` to one byte for each byte of an element, which is 1 if a field covers it. The caller frees it with
 * `free`. It is NULL if whole elements may be written: `dtype` has no gaps, or `target` is a NumPy array whose gaps are
 * only padding. `target` may be NULL. */
int make_field_mask(PyArray_Descr *dtype, PyObject *target, char **out_mask);

/* Advances `*offset` to the next run of bytes that `mask` covers, and returns its length: 0 if there is none. */
int64_t find_next_run(const char *mask, int64_t size, int64_t *offset);

/* Like kl_copy, but writes each element of a broadcast `target` once, by setting the extent of each broadcast axis to 1
 * in both layouts. It does not need the GIL. */
kl_status copy_elements(kl_stream *stream, kl_array *target, kl_array *source, kl_copy_mode mode);
/* copy_elements and kl_fill for the bytes selected by `mask`, or for all if it is NULL. Neither needs the GIL. */
kl_status copy_fields(kl_stream *stream, kl_array *target, kl_array *source, const char *mask, kl_copy_mode mode);
kl_status fill_fields(kl_stream *stream, const kl_array *target, const char *value, const char *mask);

/* make_field_mask, then copy_fields with the GIL released. `owner` is the object that `target` describes, or NULL. */
int copy_into_array(kl_stream *stream, kl_array *target, kl_array *source, PyArray_Descr *dtype, PyObject *owner,
                    kl_copy_mode mode);
