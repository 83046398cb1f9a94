/* Adds the types, constants and functions of this directory to kernlet._core. */
#include "python/kernel/register.h"

#include "python/kernel/dispatcher.h"
#include "python/kernel/timing.h"
#include "python/kernel/toolchain.h"
#include "python/kernel/tuned_kernel.h"
#include "python/runtime/gil.h"

#define CONSTANT(name) \
    { #name, name }

static const struct {
    const char *name;
    long value;
} constants[] = {
    CONSTANT(CONVENTION_KERNEL), CONSTANT(CONVENTION_NUMBA_KERNEL), CONSTANT(CONVENTION_NUMBA),
    CONSTANT(CONVENTION_C),      CONSTANT(CONVENTION_HOST),         CONSTANT(OUTPUT_IMAGE),
    CONSTANT(OUTPUT_PTX),        CONSTANT(OUTPUT_LTO_IR),           CONSTANT(OUTPUT_LINKED_PTX),
};

int add_kernels(PyObject *module) {
    PyTypeObject *types[] = {&overload_type, &dispatcher_type,      &kernel_dispatcher_type,
                             &launcher_type, &host_dispatcher_type, &tuned_kernel_type};
    for (int i = 0; i < COUNT_OF(types); i++)
        if (PyModule_AddType(module, types[i]) < 0) return -1;
    for (int i = 0; i < COUNT_OF(constants); i++)
        if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value) < 0) return -1;
    if (PyModule_AddStringMacro(module, TOOLKIT_INCLUDE_FLAG) < 0) return -1;
    /* The package's atexit handler runs earlier, but a daemon thread may start a compilation after it. */
    Py_AtExit(jobs_stop);
    kl_set_interrupt_check(check_python_signals);
    if (PyModule_AddFunctions(module, timing_functions) < 0) return -1;
    return PyModule_AddFunctions(module, toolchain_functions);
}
