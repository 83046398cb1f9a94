#include "compiler/codegen/gpu_entry.h"

#include "compiler/codegen/function.h"
#include "compiler/codegen/numba_abi.h"
#include "compiler/codegen/packed_parameters.h"

#include <string.h>

enum { MIN_CLUSTER_CAPABILITY = 90 };

static const char *format_kernel_prefix(CPrinter *printer) {
    const Target *target = printer->target;
    Text bounds = {printer->arena};
    if (has_own_geometry(printer->specialisation)) {
        const unsigned *block = printer->specialisation->geometry.block;
        text_format(&bounds, "__launch_bounds__(%u) ", block[0] * block[1] * block[2]);
    } else if (target->max_threads) {
        text_format(&bounds, "__launch_bounds__(%d", target->max_threads);
        /* A GPU without clusters satisfies any bound on their size, but NVRTC rejects the bound. */
        int max_cluster = target->capability >= MIN_CLUSTER_CAPABILITY ? target->max_cluster : 0;
        if (target->min_blocks || max_cluster) text_format(&bounds, ", %d", target->min_blocks);
        if (max_cluster) text_format(&bounds, ", %d", max_cluster);
        text_add(&bounds, ") ");
    } else if (printer->specialisation->thread_count) {
        text_format(&bounds, "__launch_bounds__(%d) ", printer->specialisation->thread_count);
    }
    return arena_format(printer->arena, "extern \"C\" __global__ void %s%s", text_get_string(&bounds),
                        printer->specialisation->symbol);
}

/* A recursive kernel is printed as a device function, which this wraps. */
static void print_kernel_wrapper(CPrinter *printer, const CFunction *c_function) {
    const char **names = create_parameter_names(&(NameScope){printer->arena, &printer->file_scope}, c_function);
    text_format(&printer->out, "\n%s%s {\n    %s;\n}\n", format_kernel_prefix(printer),
                strchr(format_prototype(printer, c_function, names), '('),
                format_call(printer, c_function, names, NULL));
}

/* An entry that code other than Kernlet's calls. It can report a `raise` only through the status of Numba's
 * convention. */
static void print_foreign_entry(CPrinter *printer, const CFunction *c_function) {
    const Program *program = printer->program;
    bool returns_status = program->convention == CONVENTION_NUMBA;
    AbiSlots slots = list_abi_slots(printer->arena, program->signature.parameter_count, program->signature.parameters);
    AbiSlots results = list_abi_slots(printer->arena, 1, &program->signature.result);
    const char *type = declare_result_type(printer, &results, program->signature.result);
    const char **arguments = NEW_ARRAY(printer->arena, const char *, slots.component_count);
    Text parameters = {printer->arena};
    if (returns_status) append_list_item(&parameters, "%s *out", type);
    EACH (slot, slots.list) {
        append_list_item(&parameters, "%s argument%d", get_scalar_name(slot.type), slot_index);
        if (slot.component >= 0) arguments[slot.component] = arena_format(printer->arena, "argument%d", slot_index);
    }
    const char *prefix = program->convention == CONVENTION_NUMBA_KERNEL
                             ? format_kernel_prefix(printer)
                             : arena_format(printer->arena, "KL_EXTERNAL %s%s %s",
                                            printer->target->force_inline ? "__attribute__((always_inline)) " : "",
                                            returns_status ? "int" : type, printer->specialisation->symbol);
    text_format(&printer->out, "\n%s(%s) {\n", prefix, text_get_string(&parameters));
    if (c_function->may_raise) text_add(&printer->out, "    kl_fault_port port = {0};\n");
    if (results.component_count) text_format(&printer->out, "    %s result = {0};\n", type);
    const char **components = list_result_components(printer->arena, &results);
    text_format(&printer->out,
                returns_status && c_function->returns_exit_flag ? "    if (%s) return 1;\n" : "    %s;\n",
                format_call(printer, c_function, arguments, components));
    if (results.list.count > results.component_count)
        text_format(&printer->out, "    result = %s{%s};\n", type,
                    format_slot_values(printer->arena, &results, components));
    if (results.component_count)
        text_add(&printer->out, returns_status ? "    *out = result;\n" : "    return result;\n");
    text_add(&printer->out, returns_status ? "    return 0;\n}\n" : "}\n");
}

void print_gpu_entry(CPrinter *printer) {
    Function *entry = get_entry_function(printer->module);
    CFunction *c_function = get_c_function(entry);
    bool has_packed_parameters = printer->program->convention == CONVENTION_KERNEL;
    print_function(printer, c_function,
                   has_packed_parameters && !c_function->is_called ? format_kernel_prefix(printer) : NULL);
    if (!has_packed_parameters) {
        print_foreign_entry(printer, c_function);
        return;
    }
    if (c_function->is_called) print_kernel_wrapper(printer, c_function);
    lay_out_parameters(printer, 1, &entry);
}
