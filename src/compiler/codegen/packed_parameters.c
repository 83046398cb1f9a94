#include "compiler/codegen/packed_parameters.h"

static void add_packed_parameter(CPrinter *printer, int *offsets, int component, ScalarType type) {
    Specialisation *specialisation = printer->specialisation;
    int size = get_scalar_size(type);
    offsets[component] = (int)align_up(specialisation->parameter_size, (size_t)size);
    PUSH(&specialisation->arena, specialisation->parameters, ((PackedParameter){component, offsets[component]}));
    specialisation->parameter_size = (size_t)offsets[component] + (size_t)size;
}

/* ptxas aligns a parameter's address in constant memory, where those of sm_90 start at FIRST_PARAMETER_ADDRESS. */
static void add_tensor_maps(Specialisation *specialisation) {
    enum { FIRST_PARAMETER_ADDRESS = 0x210 };
    for (int i = 0; i < specialisation->tensor_maps.count; i++) {
        size_t address = align_up(FIRST_PARAMETER_ADDRESS + specialisation->parameter_size, TENSOR_MAP_ALIGNMENT);
        specialisation->tensor_maps.items[i].parameter_offset = (int)(address - FIRST_PARAMETER_ADDRESS);
        specialisation->parameter_size = address - FIRST_PARAMETER_ADDRESS + TENSOR_MAP_SIZE;
    }
}

int *lay_out_parameters(CPrinter *printer, int entry_count, Function *const *entries) {
    int component_count = printer->program->component_count;
    int *offsets = NEW_ARRAY(printer->arena, int, component_count + count_capture_nodes(printer->program));
    if (printer->specialisation->sites.count) printer->specialisation->parameter_size = sizeof(kl_fault_port);
    EACH (parameter, entries[0]->parameters) {
        bool is_used = false;
        for (int i = 0; i < entry_count; i++) is_used |= get_c_function(entries[i])->uses_parameter[parameter_index];
        if (is_used) add_packed_parameter(printer, offsets, parameter_index, parameter->type);
    }
    EACH (implicit, printer->implicit_parameters)
        if (implicit.capture_index >= 0)
            add_packed_parameter(printer, offsets, component_count + implicit.capture_index, SCALAR_PTR);
    if (!printer->target->cpu) add_tensor_maps(printer->specialisation);
    return offsets;
}
