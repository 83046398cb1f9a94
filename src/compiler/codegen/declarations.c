#include "compiler/codegen/declarations.h"

#include <string.h>

/* A module has 64 KiB of GPU constant memory. The rest is left for linked code. */
enum { MAX_CONSTANT_MEMORY_SIZE = 48 << 10 };

typedef struct InternedName { /* An interned node's `scratch`. */
    const char *name;
    int implicit_index; /* Its index in CPrinter.implicit_parameters, or -1 if any function can name it directly. */
} InternedName;

/* clang-format off */
static const struct {
    const char *gpu_expression, *type, *name, *cpu_initialiser;
} special_registers[] = {
    {"(i32)threadIdx.x", "i32", "thread_x"},
    {"(i32)threadIdx.y", "i32", "thread_y"},
    {"(i32)threadIdx.z", "i32", "thread_z"},
    {"(i32)blockIdx.x", "i32", "block_x", "work->block_index[0]"},
    {"(i32)blockIdx.y", "i32", "block_y", "work->block_index[1]"},
    {"(i32)blockIdx.z", "i32", "block_z", "work->block_index[2]"},
    {"(i32)blockDim.x", "i32", "block_size_x", "work->block[0]"},
    {"(i32)blockDim.y", "i32", "block_size_y", "work->block[1]"},
    {"(i32)blockDim.z", "i32", "block_size_z", "work->block[2]"},
    {"(i32)gridDim.x", "i32", "grid_size_x", "work->grid[0]"},
    {"(i32)gridDim.y", "i32", "grid_size_y", "work->grid[1]"},
    {"(i32)gridDim.z", "i32", "grid_size_z", "work->grid[2]"},
    [SPECIAL_LANE] = {"kl_lane()", "i32", "lane"},
    [SPECIAL_DYNAMIC_SHARED] = {"kl_dynamic_shared", "ptr", "dynamic_shared", "work->shared"},
    [SPECIAL_DYNAMIC_SHARED_SIZE] = {"kl_dynamic_shared_size()", "i32", "dynamic_shared_size", "work->shared_size"},
    [SPECIAL_THREAD_RANK] = {NULL, "i32", "thread"},
    [SPECIAL_WORK] = {NULL, "kl_cpu_work *", "work"},
    [SPECIAL_FRAME] = {NULL, "ptr", "frame", "(ptr)work->frame"},
    [SPECIAL_LOOP_END] = {NULL, "i32", "loop_end"},
};
/* clang-format on */

/* The first implicit parameters are the special registers. The GPU's fault port follows them. */
enum { FAULT_PORT_INDEX = COUNT_OF(special_registers) };

const char *get_interned_name(const Node *node) { return ((const InternedName *)node->scratch)->name; }

/* ---- Interned nodes ---- */

static InternedName add_implicit_parameter(CPrinter *printer, const char *name, const char *initialiser,
                                           int capture_index) {
    PUSH(printer->arena, printer->implicit_parameters, ((ImplicitParameter){"ptr", name, initialiser, capture_index}));
    return (InternedName){name, printer->implicit_parameters.count - 1};
}

static InternedName declare_data(CPrinter *printer, const Data *data) {
    const char *name = name_scope_create_name(&printer->file_scope, data->name ? data->name : "data"),
               *qualifiers = "KL_CONSTANT";
    if (!printer->target->cpu && printer->constant_size + data->size <= MAX_CONSTANT_MEMORY_SIZE) {
        qualifiers = "static __constant__ const";
        printer->constant_size += data->size + data->alignment;
    }
    text_format(&printer->declarations, "%s char %s[] __attribute__((aligned(%zu))) = %s;\n", qualifiers, name,
                data->alignment, format_c_string(printer->arena, data->bytes, data->size));
    return (InternedName){arena_format(printer->arena, "(ptr)%s", name), -1};
}

static const char SHARED_BASE[] = "kl_relocated_shared";

/* Moves the shared arrays into dynamic shared memory if static shared memory cannot hold them (see kernel_abi.h). */
static void relocate_large_shared_arrays(CPrinter *printer) {
    size_t size = 0, alignment = 16;
    Map counted = {0};
    EACH (function, printer->module->functions)
        EACH (block, function->blocks)
            EACH_NODE (node, block)
                for (Node **operand = node->args; operand < node->args + node->arg_count; operand++) {
                    if ((*operand)->op != OP_SHARED || map_get(&counted, operand, sizeof(Node *))) continue;
                    map_put(printer->arena, &counted, operand, sizeof(Node *), *operand);
                    const Data *data = (*operand)->data;
                    size = align_up(size, data->alignment) + data->size;
                    if (data->alignment > alignment) alignment = data->alignment;
                }
    if (size <= KL_MAX_STATIC_SHARED_SIZE) return;
    if (printer->program->convention != CONVENTION_KERNEL || printer->program->externals.count)
        arena_throw(printer->arena,
                    status_new(KL_UNSUPPORTED,
                               "%s has %zu bytes of shared arrays. More than %d bytes are supported only in a kernel "
                               "that Kernlet launches and that calls no CUDA C. Use dynamic shared memory.",
                               printer->program->name, size, KL_MAX_STATIC_SHARED_SIZE));
    printer->relocated_shared_size = align_up(size, 16);
    text_format(&printer->declarations, "extern __shared__ char %s[] __attribute__((aligned(%zu)));\n", SHARED_BASE,
                alignment);
    const char *marker = arena_format(printer->arena, "%s_kl_shared", printer->specialisation->symbol);
    text_format(&printer->declarations, "extern \"C\" { __device__ __attribute__((used)) char %s[%zu]; }\n", marker,
                printer->relocated_shared_size);
}

static const char *format_gpu_special(CPrinter *printer, int special) {
    size_t size = printer->relocated_shared_size;
    if (size && special == SPECIAL_DYNAMIC_SHARED) return arena_format(printer->arena, "(%s + %zu)", SHARED_BASE, size);
    if (size && special == SPECIAL_DYNAMIC_SHARED_SIZE)
        return arena_format(printer->arena, "(%s - %zu)", special_registers[special].gpu_expression, size);
    return special_registers[special].gpu_expression;
}

static InternedName declare_shared(CPrinter *printer, const Data *data) {
    const char *name = name_scope_create_name(&printer->file_scope, data->name ? data->name : "shared");
    size_t offset = align_up(printer->specialisation->shared_size, data->alignment);
    printer->specialisation->shared_size = offset + data->size;
    if (printer->target->cpu)
        return add_implicit_parameter(printer, name, arena_format(printer->arena, "work->static_shared + %zu", offset),
                                      -1);
    if (printer->relocated_shared_size)
        return (InternedName){arena_format(printer->arena, "(%s + %zu)", SHARED_BASE, offset), -1};
    text_format(&printer->declarations, "static __shared__ char %s[%zu] __attribute__((aligned(%zu)));\n", name,
                data->size ? data->size : 1, data->alignment);
    return (InternedName){name, -1};
}

/* Only Kernlet's own launches pass captures, so in other conventions the array's bytes become constant data. */
static InternedName declare_capture(CPrinter *printer, int index) {
    CallingConvention convention = printer->program->convention;
    if (convention == CONVENTION_KERNEL || convention == CONVENTION_HOST)
        return add_implicit_parameter(printer, name_scope_create_name(&printer->file_scope, "capture"), NULL, index);
    const ConstantInfo *constant_info = printer->program->captures.items[index].constant_info;
    if (constant_info->kind == CONSTANT_DEVICE_ARRAY)
        arena_throw(printer->arena, status_new(KL_UNSUPPORTED,
                                               "%s captures a device array, whose address cannot be embedded in code "
                                               "that Kernlet does not launch. Pass the array as an argument.",
                                               printer->program->name));
    return declare_data(printer, &(Data){"capture", constant_info->size, 16, constant_info->bytes});
}

static InternedName declare_interned(CPrinter *printer, const Node *node) {
    switch (node->op) {
    case OP_DATA: return declare_data(printer, node->data);
    case OP_SHARED: return declare_shared(printer, node->data);
    case OP_CAPTURE: return declare_capture(printer, node->index);
    default:
        return printer->target->cpu ? (InternedName){special_registers[node->index].name, node->index}
                                    : (InternedName){format_gpu_special(printer, node->index), -1};
    }
}

static void declare_operands(CPrinter *printer, const Function *function, Map *declared) {
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count; i++) {
                Node *operand = node->args[i];
                if (!node_is_interned(operand) || node_is_constant(operand)) continue;
                if (map_get(declared, &operand, sizeof operand)) continue;
                map_put(printer->arena, declared, &operand, sizeof operand, operand);
                InternedName interned = declare_interned(printer, operand);
                operand->scratch = arena_copy(printer->arena, &interned, sizeof interned);
            }
}

/* ---- Functions ---- */

static void mark_may_raise(const CPrinter *printer, CFunction *c_function) {
    c_function->may_raise = true;
    if (printer->target->cpu)
        c_function->uses_implicit[SPECIAL_WORK] = c_function->uses_implicit[SPECIAL_THREAD_RANK] = true;
    else
        c_function->uses_implicit[FAULT_PORT_INDEX] = true;
}

static void analyse_function_uses(CPrinter *printer, CFunction *c_function) {
    const Function *function = c_function->function;
    c_function->uses_implicit = NEW_ARRAY(printer->arena, bool, printer->implicit_parameters.count);
    c_function->uses_parameter = NEW_ARRAY(printer->arena, bool, function->parameters.count);
    if (function->external) {
        memset(c_function->uses_parameter, true, (size_t)function->parameters.count);
        if (!function->external->body && function->external->convention == CONVENTION_NUMBA)
            mark_may_raise(printer, c_function);
    }
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            if (node->op == OP_CHECK || node->op == OP_BOUNDS) mark_may_raise(printer, c_function);
            if (node->op == OP_CALL) get_c_function(node->callee)->is_called = true;
            for (int i = 0; i < node->arg_count; i++) {
                const Node *operand = node->args[i];
                if (operand->op == OP_PARAMETER) c_function->uses_parameter[operand->id] = true;
                if (!node_is_interned(operand) || node_is_constant(operand)) continue;
                int implicit_index = ((const InternedName *)operand->scratch)->implicit_index;
                if (implicit_index >= 0) c_function->uses_implicit[implicit_index] = true;
            }
        }
}

/* A function needs whatever its callees do. Returns whether `c_function` changed. */
static bool propagate_callee_uses(const CPrinter *printer, CFunction *c_function) {
    bool changed = false;
    EACH (block, c_function->function->blocks)
        EACH_NODE (node, block) {
            if (node->op != OP_CALL) continue;
            const CFunction *callee = get_c_function(node->callee);
            if (callee->may_raise && !c_function->may_raise) changed = c_function->may_raise = true;
            for (int i = 0; i < printer->implicit_parameters.count; i++)
                if (callee->uses_implicit[i] && !c_function->uses_implicit[i])
                    changed = c_function->uses_implicit[i] = true;
        }
    return changed;
}

void declare_module(CPrinter *printer) {
    for (int i = 0; i < COUNT_OF(special_registers); i++)
        PUSH(printer->arena, printer->implicit_parameters,
             ((ImplicitParameter){special_registers[i].type, special_registers[i].name,
                                  special_registers[i].cpu_initialiser, -1}));
    PUSH(printer->arena, printer->implicit_parameters, ((ImplicitParameter){"kl_fault_port", "port", NULL, -1}));
    name_scope_reserve(&printer->file_scope, printer->specialisation->symbol);
    EACH (function, printer->module->functions)
        if (function->external) name_scope_reserve(&printer->file_scope, function->external->name);

    if (!printer->target->cpu) relocate_large_shared_arrays(printer);
    Map declared = {0};
    EACH (function, printer->module->functions) {
        function_number(function);
        CFunction c_function = {function, name_scope_create_name(&printer->file_scope, function->name)};
        function->scratch = arena_copy(printer->arena, &c_function, sizeof c_function);
        declare_operands(printer, function, &declared);
    }
    EACH (function, printer->module->functions) analyse_function_uses(printer, get_c_function(function));
    for (bool changed = true; changed;) {
        changed = false;
        EACH (function, printer->module->functions) changed |= propagate_callee_uses(printer, get_c_function(function));
    }
    EACH (function, printer->module->functions) {
        CFunction *c_function = get_c_function(function);
        c_function->returns_exit_flag = c_function->may_raise && (c_function->is_called || function->results.count ||
                                                                  printer->program->convention == CONVENTION_NUMBA);
    }
}
