#include "python/runtime/torch_symbols.h"

#include "python/support/conversions.h"

#include <dlfcn.h>

const TorchSymbols *_Atomic torch_symbols;

bool has_torch_address(PyObject *object, const void *address) {
    PyObject *value = PyObject_GetAttrString(object, "_cdata");
    void *actual;
    bool is_equal = value && address_converter(value, (void *)&actual) && actual == address;
    Py_XDECREF(value);
    PyErr_Clear();
    return is_equal;
}

/* A mangled name includes the parameter types, so a function whose parameters have changed is not found. */
void load_torch_symbols(PyObject *tensor) {
    if (torch_symbols || !has_torch_address(tensor, get_torch_handle(tensor)->impl)) return;
    void *library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
    TorchSymbols *symbols = library ? malloc(sizeof *symbols) : NULL;
    if (!symbols) return;
    *symbols = (TorchSymbols){dlsym(library, "_ZN2at6native6is_negERKNS_6TensorE"),
                              dlsym(library, "_ZN2at6native7is_conjERKNS_6TensorE"),
                              dlsym(library, "_ZN2at6native12is_inferenceERKNS_6TensorE"),
                              dlsym(library, "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE")};
    const TorchSymbols *expected = NULL;
    bool is_complete = symbols->is_neg && symbols->is_conj && symbols->is_inference && symbols->bump_version;
    if (!is_complete || !atomic_compare_exchange_strong(&torch_symbols, &expected, symbols)) free(symbols);
}
