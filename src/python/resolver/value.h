/* Conversions between Python values and the compiler's representation: a type and a list of scalar components. */
#pragma once

#include "python/support/python_api.h"

#include "python/resolver/scope.h"

typedef struct ArrayComponent { /* An array, record or character sequence within a value. */
    PyObject *object;           /* Borrowed from the value. */
    const Type *type;
    int component_index; /* The index of its address in `components`. An array's extents and strides follow. */
} ArrayComponent;

typedef struct FlattenedValue {
    const Type *type;
    LIST(uint64_t) components; /* Encoded like the bits of an IR constant. */
    LIST(ArrayComponent)
    host_arrays; /* NumPy arrays. Their components hold host addresses: the launcher stages them. */
    LIST(ArrayComponent) device_arrays; /* Device arrays, including those of other libraries. */
} FlattenedValue;

/* Flattens a number, None, an enum member, a datetime, a record, an array, or a tuple or frozen dataclass of these. A
 * function, a type or a string has type_static and one component, which is 0. This is the slow, general path: launches
 * have fast paths for common arguments. */
FlattenedValue read_value(ReferenceScope *scope, PyObject *value);
/* Equivalent to typeof(value). */
const Type *type_from_value(PyObject *value);
/* read_value rejects masked arrays. */
bool is_masked_array(PyObject *value);

/* The inverse of read_value, for a `type` that contains no address. Returns a new reference. */
PyObject *value_from_components(const Type *type, const uint64_t *components);
PyObject *make_value(ReferenceScope *scope, const Type *type, const uint64_t *components);
/* Converts the tuple `members` to the Python class of the aggregate `type`. Returns a new reference. */
PyObject *create_aggregate(const Type *type, PyObject *members);
