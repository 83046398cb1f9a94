#include "python/runtime/random.h"

#include "runtime/interop/xoroshiro.h"

static PyObject *create_random_states(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_ssize_t count;
    unsigned long long seed, first_subsequence;
    if (!PyArg_ParseTuple(arguments, "nKK", &count, &seed, &first_subsequence)) return NULL;
    PyObject *states = PyArray_SimpleNew(2, ((npy_intp[]){count, 2}), NPY_UINT64);
    if (!states) return NULL;
    PyThreadState *thread_state = PyEval_SaveThread();
    xoroshiro_fill(PyArray_DATA((PyArrayObject *)states), (size_t)count, seed, first_subsequence);
    PyEval_RestoreThread(thread_state);
    return states;
}

int add_random(PyObject *module) {
    static PyMethodDef functions[] = {
        {"random_states", create_random_states, METH_VARARGS,
         "random_states(count, seed, first): a row of two uint64 for each xoroshiro128+ generator."},
        {0}};
    return PyModule_AddFunctions(module, functions);
}
