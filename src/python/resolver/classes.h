/* Maps enums, named tuples and frozen dataclasses to the compiler's types, and those types back to their classes. */
#pragma once

#include "python/support/python_api.h"

#include "python/resolver/scope.h"

/* Returns NULL unless `class` is a subclass of enum.Enum. */
const Type *read_enum_type(ReferenceScope *scope, PyObject *class);

typedef struct ClassLayout { /* Of a named tuple or a frozen dataclass. It is never freed. */
    const Type *prototype;   /* The type of an instance whose members are all None. */
    PyObject *field_names;   /* A tuple. */
    /* The tp_version_tag of the class when it was last read. CPython changes it whenever the class is modified. */
    _Atomic unsigned version_tag;
} ClassLayout;

/* Returns NULL unless `class` is a named tuple or a frozen dataclass. */
const ClassLayout *read_class_layout(ReferenceScope *scope, PyObject *class);
/* Returns the result of a recent read_class_layout, if it is still valid; otherwise NULL. It runs no Python. */
const ClassLayout *try_get_cached_layout(const PyTypeObject *class);
/* Like read_class_layout for the class of `value`, but returns NULL for a tuple with the wrong number of items. */
const ClassLayout *read_instance_layout(ReferenceScope *scope, PyObject *value);
/* Returns a new reference to field `index` of `instance`, which also holds a reference to it. */
PyObject *get_instance_field(const ClassLayout *layout, PyObject *instance, int index);
/* Returns a tuple of all the fields of `instance`. */
PyObject *read_instance_fields(ReferenceScope *scope, const ClassLayout *layout, PyObject *instance);
/* Creates an instance of `type` from the tuple `fields`, without running the constructor. Returns a new reference. */
PyObject *create_instance(const Type *type, PyObject *fields);

/* Returns the class of an enum, a named tuple or a dataclass; NULL for a named tuple that the compiler created. */
PyObject *get_type_class(ReferenceScope *scope, const Type *type);

/* Returns the attribute `name` if a user-defined class in the MRO of `class` defines it; otherwise NULL. */
PyObject *find_user_attribute(ReferenceScope *scope, PyObject *class, const char *name);
/* Throws if `value`, a number, string or plain tuple, is an instance of a subclass that overrides an operator. */
void reject_overridden_operators(ReferenceScope *scope, PyObject *value);

int init_class_table(void);
