#include "compiler/codegen/external.h"

#include "compiler/codegen/function.h"
#include "compiler/codegen/numba_abi.h"

#include <string.h>

/* The C type of a parameter of a function whose body is CUDA C. */
static const char *format_cuda_c_type(Arena *arena, const Type *type) {
    bool is_typed = type->kind == TYPE_POINTER && type->element && type_is_real(type->element);
    return is_typed ? arena_format(arena, "%s *", get_scalar_name(type->element->scalar_type))
                    : get_scalar_name(type->scalar_type);
}

static const char *format_asm_statement(CPrinter *printer, const ExternalFunction *external, const char *result) {
    Arena *arena = printer->arena;
    const InlinePtx *ptx = external->inline_ptx;
    if (printer->target->cpu)
        arena_throw(arena, status_new(KL_UNSUPPORTED,
                                      "cuda.inline_ptx needs a GPU: the CPU cannot run PTX\n"
                                      "  File \"%s\", line %d, in %s",
                                      ptx->location->file, ptx->location->line, ptx->location->function));
    AbiSlots slots = list_abi_slots(arena, 1, &external->signature.result);
    const char **results = list_result_components(arena, &slots);
    Text written = {arena}, read = {arena};
    for (int i = 0; i < ptx->operand_count; i++) {
        PtxOperand operand = ptx->operands[i];
        append_list_item(i < ptx->written_count ? &written : &read, "\"%s\"(%s)", operand.constraint,
                         *operand.constraint == '=' ? results[operand.index]
                                                    : external->parameter_names[operand.index]);
    }
    const char *statement = arena_format(arena, "    asm volatile(%s : %s : %s : \"memory\");",
                                         format_c_string(arena, ptx->text, strlen(ptx->text)),
                                         text_get_string(&written), text_get_string(&read));
    return slots.component_count ? arena_format(arena, "    %s result;\n%s\n    return result;", result, statement)
                                 : statement;
}

static void print_cuda_c_function(CPrinter *printer, const ExternalFunction *external, const char *result,
                                  const char *name) {
    Text parameters = {printer->arena};
    for (int i = 0; i < external->signature.parameter_count; i++) {
        const Type *type = external->signature.parameters[i];
        check_c_identifier(printer->arena, external->parameter_names[i]);
        if (type->component_count != 1)
            arena_throw(
                printer->arena,
                status_new(
                    KL_UNSUPPORTED,
                    "%s is written in CUDA C, so its parameters must be real scalars or pointers, but %s has type %s",
                    external->name, external->parameter_names[i], type->name));
        append_list_item(&parameters, "%s %s", format_cuda_c_type(printer->arena, type), external->parameter_names[i]);
    }
    text_format(&printer->out, "\nKL_INLINE %s %s(%s) {\n%s\n}\n", result, name, text_get_string(&parameters),
                external->inline_ptx ? format_asm_statement(printer, external, result) : external->body);
}

static void print_linked_declaration(CPrinter *printer, const ExternalFunction *external, const char *result,
                                     const AbiSlots *slots) {
    check_c_identifier(printer->arena, external->name);
    Text parameters = {printer->arena};
    if (external->convention == CONVENTION_NUMBA) append_list_item(&parameters, "ptr");
    EACH (slot, slots->list) append_list_item(&parameters, "%s", get_scalar_name(slot.type));
    text_format(&printer->out, "\nKL_EXTERNAL %s %s(%s);\n", external->convention == CONVENTION_NUMBA ? "int" : result,
                external->name, text_get_string(&parameters));
}

/* A linked function in Numba's convention returns the status 0, or -2 for None. Any other status is a failure. */
static void print_checked_call(CPrinter *printer, const ExternalFunction *external, bool has_result,
                               const char *arguments) {
    SourceLocation *location = NEW(printer->arena, SourceLocation);
    *location = (SourceLocation){"<linked code>", external->name, 0, -1, -1};
    const char *text = arena_format(printer->arena, "the device function %s failed with status {}", external->name);
    const RaiseSite *site =
        arena_copy(printer->arena, &(RaiseSite){location, NULL, "RuntimeError", text}, sizeof(RaiseSite));
    text_format(&printer->out, "    %sint status = %s((ptr)&result%s%s);\n", has_result ? "" : "ptr result;\n    ",
                external->name, *arguments ? ", " : "", arguments);
    text_format(&printer->out, "    if (status && status != -2) { kl_raise_status(%d, status); return true; }\n",
                add_raise_site(printer->specialisation, site));
}

void print_external_function(CPrinter *printer, CFunction *c_function) {
    const ExternalFunction *external = c_function->function->external;
    AbiSlots parameters =
        list_abi_slots(printer->arena, external->signature.parameter_count, external->signature.parameters);
    AbiSlots results = list_abi_slots(printer->arena, 1, &external->signature.result);
    const char *type = declare_result_type(printer, &results, external->signature.result);
    const char *callee = external->body ? name_scope_create_name(&printer->file_scope, external->name) : external->name;
    if (external->body)
        print_cuda_c_function(printer, external, type, callee);
    else
        print_linked_declaration(printer, external, type, &parameters);

    const char **names = create_parameter_names(&(NameScope){printer->arena, &printer->file_scope}, c_function);
    text_format(&printer->out, "%s {\n", format_prototype(printer, c_function, names));
    for (int i = 0; external->body && i < external->signature.parameter_count; i++)
        names[i] = arena_format(printer->arena, "(%s)%s",
                                format_cuda_c_type(printer->arena, external->signature.parameters[i]), names[i]);
    const char *arguments = format_slot_values(printer->arena, &parameters, names);
    if (results.component_count) text_format(&printer->out, "    %s result = {0};\n", type);
    if (c_function->may_raise)
        print_checked_call(printer, external, results.component_count, arguments);
    else
        text_format(&printer->out, "    %s%s(%s);\n", results.component_count ? "result = " : "", callee, arguments);
    const char **components = list_result_components(printer->arena, &results);
    if (returns_directly(c_function)) text_format(&printer->out, "    return %s;\n", components[0]);
    for (int i = 0; !returns_directly(c_function) && i < results.component_count; i++)
        text_format(&printer->out, "    *result%d = %s;\n", i, components[i]);
    text_add(&printer->out, c_function->returns_exit_flag ? "    return false;\n}\n" : "}\n");
}
