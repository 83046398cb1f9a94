#include "python/ufunc/loops.h"

#include "python/runtime/layout.h"
#include "python/runtime/ml_dtypes.h"
#include "python/ufunc/arrays.h"
#include "python/ufunc/call.h"
#include "python/ufunc/core_signature.h"
#include "python/ufunc/kernel_cache.h"
#include "python/ufunc/ufunc.h"
#include "python/ufunc/unsupported.h"

void loop_free(UfuncLoop *loop) {
    kernel_cache_free(loop->kernel_cache);
    for (int i = 0; i < loop->argument_count; i++) Py_DECREF(loop->dtypes[i]);
    for (int i = 0; i <= MAX_KEY_INPUTS; i++) Py_XDECREF(loop->key.dtypes[i]);
    Py_XDECREF(loop->object);
    PyMem_Free(loop);
}

static int loop_init(UfuncLoop *loop, const Ufunc *ufunc, PyObject *description) {
    PyObject *dtypes;
    const char *parameter_kinds;
    if (!PyArg_ParseTuple(description, "O!s", &PyTuple_Type, &dtypes, &parameter_kinds)) return -1;
    Py_ssize_t count = PyTuple_GET_SIZE(dtypes);
    if (count > MAX_ARGUMENTS || count < ufunc->input_count || count != (Py_ssize_t)strlen(parameter_kinds)) {
        PyErr_Format(PyExc_TypeError, "%U must have from %d to %d inputs and outputs, not %zd", ufunc->name,
                     ufunc->input_count, MAX_ARGUMENTS, count);
        return -1;
    }
    memcpy(loop->parameter_kinds, parameter_kinds, (size_t)count);
    for (; loop->argument_count < count; loop->argument_count++)
        if (!PyArray_DescrConverter(PyTuple_GET_ITEM(dtypes, loop->argument_count),
                                    &loop->dtypes[loop->argument_count]))
            return -1;
    return 0;
}

static UfuncLoop *add_loop_with_key(Ufunc *ufunc, PyObject *object, const LoopKey *key) {
    UfuncLoop *loop = PyMem_Calloc(1, sizeof *loop);
    if (!loop) return (UfuncLoop *)PyErr_NoMemory();
    loop->object = Py_NewRef(object);
    loop->key = *key;
    for (int i = 0; i <= MAX_KEY_INPUTS; i++) Py_XINCREF(key->dtypes[i]);
    PyObject *description = PyObject_CallMethod(object, "describe", NULL);
    int result = description ? loop_init(loop, ufunc, description) : -1;
    Py_XDECREF(description);
    if (result < 0) {
        loop_free(loop);
        return NULL;
    }
    _Atomic(UfuncLoop *) *link = &ufunc->loops;
    for (UfuncLoop *existing = NULL; !atomic_compare_exchange_strong(link, &existing, loop); existing = NULL)
        link = &existing->next;
    return loop;
}

UfuncLoop *loop_add(Ufunc *ufunc, PyObject *object) { return add_loop_with_key(ufunc, object, &(LoopKey){0}); }

/* ---- Array operations ---- */

static bool is_same_key(const LoopKey *a, const LoopKey *b) {
    for (int i = 0; i <= MAX_KEY_INPUTS; i++)
        if (a->dtypes[i] && b->dtypes[i] ? !is_same_dtype(a->dtypes[i], b->dtypes[i]) : a->dtypes[i] != b->dtypes[i])
            return false;
    return a->weak_mask == b->weak_mask;
}

static UfuncLoop *select_operation_loop(UfuncCall *call, const CallArgument *arguments, int count) {
    LoopKey key = {{call->dtype}};
    for (int i = 0; i < count; i++) {
        PyObject *object = arguments[i].object;
        key.dtypes[1 + i] = arguments[i].view.dtype;
        if (arguments[i].kind == ARGUMENT_LITERAL &&
            (PyLong_CheckExact(object) || PyFloat_CheckExact(object) || PyComplex_CheckExact(object)))
            key.weak_mask |= 1u << i;
    }
    for (UfuncLoop *loop = call->ufunc->loops; loop; loop = loop->next)
        if (is_same_key(&loop->key, &key)) return loop;

    PyObject *dtypes = PyTuple_New(count), *requested_dtype = call->dtype ? (PyObject *)call->dtype : Py_None;
    if (!dtypes) return NULL;
    for (int i = 0; i < count; i++) PyTuple_SET_ITEM(dtypes, i, Py_NewRef(key.dtypes[1 + i]));
    PyObject *object =
        PyObject_CallMethod((PyObject *)call->ufunc, "_resolve_loop", "NIO", dtypes, key.weak_mask, requested_dtype);
    if (object == Py_None) raise_unsupported();
    UfuncLoop *loop = object && object != Py_None ? add_loop_with_key(call->ufunc, object, &key) : NULL;
    Py_XDECREF(object);
    return loop;
}

/* ---- Users' ufuncs ---- */

/* For each rule in this order, the loops are tried in declaration order. */
typedef enum MatchRule {
    RULE_EXACT,
    RULE_EXACT_ARRAYS, /* As in Numba, arrays must match exactly, and scalars convert within their kind. */
    RULE_SAFE,         /* NumPy's safe casting. */
    RULE_SAFE_ARRAYS,  /* Arrays cast safely, and scalars convert within their kind. */
    RULE_ANY_NUMBERS,  /* A real scalar such as 2.0 matches an integer; pack_scalar rejects inexact values. */
    RULE_COUNT,
} MatchRule;

/* Returns 0 to 3 for bool, integer, real and complex, or -1 for any other dtype. */
static int get_numeric_rank(const PyArray_Descr *dtype) {
    switch (dtype->kind) {
    case 'b': return 0;
    case 'i':
    case 'u': return 1;
    case 'f': return 2;
    case 'c': return 3;
    default: return identify_ml_dtype(dtype) != ML_DTYPE_COUNT ? 2 : -1;
    }
}

static bool argument_matches(const CallArgument *argument, PyArray_Descr *parameter_dtype, MatchRule rule,
                             bool has_arrays) {
    PyArray_Descr *argument_dtype = argument->view.dtype;
    if (is_same_dtype(argument_dtype, parameter_dtype)) return true;
    if (rule == RULE_EXACT || (rule == RULE_EXACT_ARRAYS && (!has_arrays || argument->kind == ARGUMENT_ARRAY)))
        return false;
    int argument_rank = get_numeric_rank(argument_dtype), parameter_rank = get_numeric_rank(parameter_dtype);
    bool is_weakly_typed = rule != RULE_SAFE || (has_arrays && argument->kind == ARGUMENT_LITERAL);
    if (argument->kind != ARGUMENT_ARRAY && is_weakly_typed && argument_rank >= 0 && parameter_rank >= 0)
        return argument_rank <= parameter_rank || (rule == RULE_ANY_NUMBERS && argument_rank < 3);
    return PyArray_CanCastTypeTo(argument_dtype, parameter_dtype, NPY_SAFE_CASTING);
}

static UfuncLoop *find_loop(const Ufunc *ufunc, const CallArgument *arguments, int count) {
    bool has_arrays = false;
    for (int i = 0; i < count; i++) has_arrays |= arguments[i].kind == ARGUMENT_ARRAY;
    for (MatchRule rule = RULE_EXACT; rule < (ufunc->has_declared_loops ? RULE_COUNT : RULE_EXACT + 1); rule++)
        for (UfuncLoop *loop = ufunc->loops; loop; loop = loop->next) {
            int i = 0;
            while (i < count && argument_matches(&arguments[i], loop->dtypes[i], rule, has_arrays)) i++;
            if (i == count) return loop;
        }
    return NULL;
}

/* Calls Python to create a loop for these dtypes or, if the loops are declared, to raise the mismatch error. */
static UfuncLoop *make_loop(UfuncCall *call, const CallArgument *arguments, int count) {
    PyObject *descriptions = PyTuple_New(count);
    for (int i = 0; descriptions && i < count; i++) {
        const ArrayView *view = &arguments[i].view;
        PyObject *item =
            Py_BuildValue("ONN", view->dtype ? (PyObject *)view->dtype : Py_None,
                          PyArray_IntTupleFromIntp(view->ndim, view->shape), PyBool_FromLong(!!view->memory));
        if (item) PyTuple_SET_ITEM(descriptions, i, item);
        if (!item) Py_CLEAR(descriptions);
    }
    const char *method = call->ufunc->has_declared_loops ? "_raise_no_matching_loop" : "_infer_loop";
    PyObject *object = descriptions ? PyObject_CallMethod((PyObject *)call->ufunc, method, "(N)", descriptions) : NULL;
    UfuncLoop *loop = object ? loop_add(call->ufunc, object) : NULL;
    Py_XDECREF(object);
    return loop;
}

UfuncLoop *loop_select(UfuncCall *call, const CallArgument *arguments, int count) {
    if (call->ufunc->is_array_operation) return select_operation_loop(call, arguments, count);
    bool has_all_dtypes = true;
    for (int i = 0; i < count; i++) has_all_dtypes &= arguments[i].kind != ARGUMENT_ABSENT;
    UfuncLoop *loop = has_all_dtypes ? find_loop(call->ufunc, arguments, count) : NULL;
    return loop ? loop : make_loop(call, arguments, count);
}
