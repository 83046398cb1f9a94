#include "compiler/codegen/module.h"

#include "compiler/codegen/cpu_entry.h"
#include "compiler/codegen/declarations.h"
#include "compiler/codegen/external.h"
#include "compiler/codegen/function.h"
#include "compiler/codegen/gpu_entry.h"
#include "compiler/codegen/prelude.h"

static bool calls_later_function(const Function *function) {
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            if (node->op == OP_CALL && node->callee->id > function->id) return true;
    return false;
}

static void print_module(CPrinter *printer) {
    int entry_count = printer->cpu_plan ? printer->cpu_plan->regions.count : 1;
    bool needs_prototypes = false;
    EACH (function, printer->module->functions) function->id = function_index;
    declare_module(printer);
    EACH (function, printer->module->functions) needs_prototypes |= calls_later_function(function);
    EACH (function, printer->module->functions) {
        CFunction *c_function = get_c_function(function);
        if (!needs_prototypes || !c_function->is_called) continue;
        const char **names = create_parameter_names(&(NameScope){printer->arena, &printer->file_scope}, c_function);
        text_format(&printer->out, "%s;\n", format_prototype(printer, c_function, names));
    }
    EACH (function, printer->module->functions) {
        if (function->external)
            print_external_function(printer, get_c_function(function));
        else if (function_index < printer->module->functions.count - entry_count)
            print_function(printer, get_c_function(function), NULL);
    }
    check_c_identifier(printer->arena, printer->specialisation->symbol);
    if (printer->target->cpu)
        print_cpu_entry(printer);
    else
        print_gpu_entry(printer);
}

static void assemble_source(CPrinter *printer) {
    Text code = printer->declarations, source = {printer->arena};
    text_add(&code, text_get_string(&printer->out));
    if (printer->program->convention == CONVENTION_HOST) text_add(&source, "#define KL_HOST\n");
    if (!printer->target->cpu && printer->target->has_unverified_fixes) text_add(&source, "#define KL_UNTIED\n");
    if (printer->cpu_plan && printer->cpu_plan->lane_count)
        text_format(&source, "#define KL_LANE_COUNT %d\n", printer->cpu_plan->lane_count);
    prelude_select(&source, printer->target->cpu, text_get_string(&code));
    text_add(&source, printer->declarations.length ? "\n" : "");
    text_add(&source, text_get_string(&code));
    printer->specialisation->source = text_get_string(&source);
    printer->specialisation->source_size = source.length;
}

void print_c_source(PassContext *p) {
    Specialisation *specialisation = p->specialisation;
    specialisation->symbol =
        p->target->symbol ? arena_strdup(p->arena, p->target->symbol)
                          : arena_format(p->arena, "kernlet_%s", sanitise_identifier(p->arena, p->program->name));
    CPrinter printer = {p->arena,
                        p->program,
                        p->target,
                        p->module,
                        specialisation,
                        p->access_info,
                        p->cpu_plan,
                        .file_scope = {p->arena},
                        .declarations = {p->arena},
                        .out = {p->arena}};
    print_module(&printer);
    assemble_source(&printer);
}
