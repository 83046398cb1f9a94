#include "python/operations/register.h"

#include "python/operations/creation.h"
#include "python/operations/gather_scatter.h"
#include "python/operations/index_plan.h"
#include "python/operations/methods.h"
#include "python/operations/operators.h"
#include "python/runtime/array.h"
#include "python/runtime/indexing.h"

void set_array_operation_slots(void) {
    device_array_type.tp_as_number = &array_number_methods;
    device_array_type.tp_richcompare = array_richcompare;
    device_array_type.tp_hash = PyBaseObject_Type.tp_hash; /* A type that sets tp_richcompare does not inherit it. */
    advanced_indexing = (AdvancedIndexing){is_index_array, get_indexed_elements, set_indexed_elements};
}

int add_array_operations(PyObject *module) {
    return init_operators() < 0 || init_methods() < 0 ? -1 : add_creation(module);
}
