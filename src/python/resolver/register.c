#include "python/resolver/register.h"

#include "python/resolver/builtin_names.h"
#include "python/resolver/classes.h"
#include "python/resolver/kernel_name.h"
#include "python/resolver/signature_object.h"
#include "python/resolver/type_constructors.h"
#include "python/resolver/type_object.h"

int add_resolver(PyObject *module) {
    if (init_class_table() < 0 || init_signature_objects() < 0 || init_builtin_names() < 0) return -1;
    return add_type_objects(module) < 0 || add_type_constructors(module) < 0 ? -1 : add_kernel_names(module);
}
