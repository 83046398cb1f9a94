/* Initialises kernlet._core. Its state is process-wide, like the driver's, so it does not support subinterpreters. */
#define DEFINE_NUMPY_API_TABLE
#include "python/support/python_api.h"

#include "python/frameworks/plan_object.h"
#include "python/frameworks/tensor_key.h"
#include "python/kernel/register.h"
#include "python/operations/register.h"
#include "python/resolver/register.h"
#include "python/runtime/register.h"
#include "python/support/settings.h"
#include "python/ufunc/ufunc.h"

static int exec_module(PyObject *module) {
    if (PyArray_ImportNumPyAPI() < 0 || add_settings(module) < 0) return -1;
    set_array_operation_slots();
    if (add_runtime(module) < 0 || add_resolver(module) < 0 || add_kernels(module) < 0) return -1;
    if (add_operator_plans(module) < 0 || add_tensor_keys(module) < 0) return -1;
    return add_ufuncs(module) < 0 ? -1 : add_array_operations(module);
}

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, exec_module},
#if PY_VERSION_HEX >= 0x030c0000
    {Py_mod_multiple_interpreters, Py_MOD_MULTIPLE_INTERPRETERS_NOT_SUPPORTED},
#endif
#if PY_VERSION_HEX >= 0x030d0000
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};

static PyModuleDef module_definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "kernlet._core",
    .m_doc = "Kernlet's compiler and runtime.",
    .m_slots = slots,
};

PyMODINIT_FUNC PyInit__core(void) { return PyModuleDef_Init(&module_definition); }
