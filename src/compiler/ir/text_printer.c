#include "base/text.h"
#include "compiler/ir/bits.h"
#include "compiler/ir/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* clang-format off */
const char *const special_register_names[] = {
    "thread_x", "thread_y", "thread_z", "block_x", "block_y", "block_z",
    "block_size_x", "block_size_y", "block_size_z", "grid_size_x", "grid_size_y", "grid_size_z",
    "lane", "dynamic_shared", "dynamic_shared_size", "thread_rank", "loop_end", "work", "frame", NULL};
/* clang-format on */
const char *const node_flag_names[] = {"fast",   "well_defined",   "unaligned", "int30_range",
                                       "vector", "thread_indices", "array",     NULL};
const char *const inlining_names[] = {"inline_auto", "inline_always", "inline_never", NULL};

typedef struct NameTable {
    Map names;      /* From the address of an object to its name. */
    Map use_counts; /* From a stem to the number of names that have it. */
} NameTable;

typedef struct IrPrinter {
    Arena *arena;
    Text declarations, out;
    NameTable functions, data, values;
    Map block_indices; /* From the address of a block to its index. */
} IrPrinter;

/* A unique name for `object`, based on `stem`. If that is NULL, the name is a number. */
static const char *get_name(Arena *arena, NameTable *table, const void *object, const char *stem) {
    const char *name = map_get(&table->names, &object, sizeof object);
    if (name) return name;
    char *word = arena_strdup(arena, stem ? stem : "");
    for (char *c = word; *c; c++)
        if (!isascii(*c) || !(c == word ? isalpha(*c) : isalnum(*c))) *c = '_';
    int *use_count = map_get(&table->use_counts, word, strlen(word) + 1);
    if (!use_count) map_put(arena, &table->use_counts, word, strlen(word) + 1, use_count = NEW(arena, int));
    name = *word && !*use_count ? word : arena_format(arena, "%s%s%d", word, *word ? "." : "", *use_count);
    ++*use_count;
    map_put(arena, &table->names, &object, sizeof object, name);
    return name;
}

static const char *get_value_name(IrPrinter *p, const Node *node) {
    return get_name(p->arena, &p->values, node, node->name);
}

static int get_block_index(const IrPrinter *p, const Block *block) {
    const int *index = map_get(&p->block_indices, &block, sizeof(const Block *));
    return index ? *index : -1;
}

static void print_string(Text *out, const void *bytes, size_t size) {
    text_add(out, " \"");
    for (const unsigned char *c = bytes; c < (const unsigned char *)bytes + size; c++)
        text_format(out, *c < ' ' || *c > '~' || *c == '"' || *c == '\\' ? "\\%02x" : "%c", *c);
    text_add(out, "\"");
}

static void print_constant(IrPrinter *p, const Node *node) {
    if (node->type == SCALAR_BOOL) {
        text_add(&p->out, node->bits ? "true" : "false");
    } else if (!scalar_is_float(node->type)) {
        text_format(&p->out, scalar_is_signed(node->type) ? "%" PRId64 : "%" PRIu64, node->bits);
    } else {
        double value = bits_to_real(node->type, node->bits);
        const char *digits = arena_format(p->arena, "%g", value);
        bool is_exact = isfinite(value) && real_to_bits(node->type, strtod(digits, NULL)) == node->bits;
        text_add(&p->out, is_exact ? digits : arena_format(p->arena, "0x%" PRIx64, node->bits));
    }
    text_format(&p->out, ":%s", get_scalar_name(node->type));
}

static void print_data_reference(IrPrinter *p, const Node *node) {
    const Data *data = node->data;
    bool is_declared = map_get(&p->data.names, &data, sizeof(const Data *));
    const char *name = get_name(p->arena, &p->data, data, data->name);
    text_format(&p->out, "@%s", name);
    if (is_declared) return;
    text_format(&p->declarations, "%s @%s", get_op_name(node->op), name);
    if (node->op == OP_SHARED) text_format(&p->declarations, " size %zu", data->size);
    text_format(&p->declarations, " align %zu", data->alignment);
    if (node->op == OP_DATA) print_string(&p->declarations, data->bytes, data->size);
    text_add(&p->declarations, "\n");
}

static void print_operand(IrPrinter *p, const Node *node) {
    while (node->replacement) node = node->replacement;
    switch (node->op) {
    case OP_CONSTANT: print_constant(p, node); break;
    case OP_SPECIAL: text_format(&p->out, "$%s", special_register_names[node->index]); break;
    case OP_CAPTURE: text_format(&p->out, "$capture.%d", node->index); break;
    case OP_DATA:
    case OP_SHARED: print_data_reference(p, node); break;
    default: text_format(&p->out, "%%%s", get_value_name(p, node));
    }
}

/* In the order of the blocks, since the order of the predecessors has no meaning. */
static void print_phi_operands(IrPrinter *p, const Function *function, const Node *phi) {
    const char *separator = " ";
    EACH (block, function->blocks)
        EACH (predecessor, phi->block->predecessors) {
            if (predecessor != block || predecessor_index >= phi->arg_count) continue;
            text_format(&p->out, "%sb%d ", separator, block_index);
            print_operand(p, phi->args[predecessor_index]);
            separator = ", ";
        }
}

static void print_leading_attributes(IrPrinter *p, const Node *node) {
    switch (node->op) {
    case OP_INTRINSIC:
        text_format(&p->out, " %s", node->intrinsic->name);
        if (node->intrinsic != get_intrinsic(node->intrinsic->id))
            print_string(&p->out, node->intrinsic->gpu_template, strlen(node->intrinsic->gpu_template));
        break;
    case OP_CALL:
        text_format(&p->out, " %s", get_name(p->arena, &p->functions, node->callee, node->callee->name));
        break;
    case OP_RESULT: text_format(&p->out, " %d", node->index); break;
    case OP_LOCAL: text_format(&p->out, " size %zu align %zu", node->data->size, node->data->alignment); break;
    case OP_UNASSIGNED: print_string(&p->out, node->text, node->text ? strlen(node->text) : 0); break;
    default: break;
    }
}

static void print_trailing_attributes(IrPrinter *p, const Node *node) {
    if ((node->op == OP_CHECK || node->op == OP_BOUNDS) && node->site) {
        text_format(&p->out, " raises %s", get_name(p->arena, &(NameTable){0}, node, node->site->exception_name));
        print_string(&p->out, node->site->text, strlen(node->site->text));
        if (node->site->optional) text_add(&p->out, " optional");
    }
    for (int bit = 0; node_flag_names[bit]; bit++)
        if (node->flags >> bit & 1) text_format(&p->out, " %s", node_flag_names[bit]);
    if (node->location && node->location->line > 0) text_format(&p->out, " line %d", node->location->line);
}

/* A void call or intrinsic needs a name if RESULT nodes refer to it. */
static bool has_name(const Node *node) {
    return node->type != SCALAR_VOID || (node->op != OP_RESULT && node->next && node->next->op == OP_RESULT);
}

static void print_node(IrPrinter *p, const Function *function, const Node *node) {
    text_add(&p->out, "    ");
    if (has_name(node)) text_format(&p->out, "%%%s = ", get_value_name(p, node));
    text_add(&p->out, get_op_name(node->op));
    if (node->type != SCALAR_VOID) text_format(&p->out, ".%s", get_scalar_name(node->type));
    print_leading_attributes(p, node);
    if (node->op == OP_PHI) print_phi_operands(p, function, node);
    for (int i = 0; i < node->arg_count && node->op != OP_PHI; i++) {
        text_add(&p->out, i ? ", " : " ");
        print_operand(p, node->args[i]);
    }
    for (int i = 0; i < 2 && !node->next && node->block->successors[i]; i++)
        text_format(&p->out, "%s b%d", i || node->arg_count ? "," : "", get_block_index(p, node->block->successors[i]));
    print_trailing_attributes(p, node);
    text_add(&p->out, "\n");
}

static void print_signature(IrPrinter *p, const Function *function) {
    text_format(&p->out, "%s %s(", function->external ? "external" : "function",
                get_name(p->arena, &p->functions, function, function->name));
    EACH (parameter, function->parameters)
        text_format(&p->out, "%s%%%s: %s", parameter_index ? ", " : "", get_value_name(p, parameter),
                    get_scalar_name(parameter->type));
    EACH (type, function->results) text_format(&p->out, "%s%s", type_index ? ", " : ") -> (", get_scalar_name(type));
    text_add(&p->out, ")");
    if (function->inlining != INLINE_AUTO) text_format(&p->out, " %s", inlining_names[function->inlining]);
    text_add(&p->out, function->external ? "\n" : " {\n");
}

static void print_function(IrPrinter *p, const Function *function) {
    p->values = (NameTable){0};
    print_signature(p, function);
    EACH (block, function->blocks) {
        map_put(p->arena, &p->block_indices, &block, sizeof(Block *), arena_copy(p->arena, &block_index, sizeof(int)));
        EACH_NODE (node, block)
            if (has_name(node)) get_value_name(p, node);
    }
    EACH (block, function->blocks) {
        text_format(&p->out, "b%d:\n", block_index);
        EACH_NODE (node, block) print_node(p, function, node);
    }
    if (!function->external) text_add(&p->out, "}\n");
}

static const char *join_output(IrPrinter *p) {
    text_add(&p->declarations, text_get_string(&p->out));
    return text_get_string(&p->declarations);
}

const char *print_ir_function(Arena *arena, const Function *function) {
    IrPrinter printer = {arena, {arena}, {arena}};
    print_function(&printer, function);
    return join_output(&printer);
}

const char *print_ir(Arena *arena, const Module *module) {
    IrPrinter printer = {arena, {arena}, {arena}};
    EACH (function, module->functions) print_function(&printer, function);
    return join_output(&printer);
}
