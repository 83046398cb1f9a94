#include "compiler/transforms/autodiff/launch_plan.h"

#include <assert.h>

enum { WORKSPACE_ALIGNMENT = 256 };

/* ---- The workspace ---- */

static Node *build_special_value(Builder *b, int special) {
    return build_convert(b, SCALAR_I64, get_special_register(b, (SpecialRegister)special));
}

Node *build_launch_size(Builder *b, SpecialRegister first) {
    Node *size = build_int(b, 1);
    for (int axis = 0; axis < 3; axis++)
        size = build_binary(b, OP_MUL, size, build_special_value(b, (int)first + axis));
    return size;
}

Node *build_launch_rank(Builder *b, SpecialRegister first) {
    Node *rank = build_int(b, 0);
    for (int special = (int)first + 2; special >= (int)first; special--) {
        rank = build_binary(b, OP_MUL, rank, build_special_value(b, special + SPECIAL_BLOCK_SIZE));
        rank = build_binary(b, OP_ADD, rank, build_special_value(b, special));
    }
    return rank;
}

Node *get_plan_capture(const Differentiator *d, int index) {
    return module_intern(d->p->module, OP_CAPTURE, SCALAR_PTR, (uint64_t)d->p->program->captures.count + index);
}

static void add_to_total(Builder *b, Node **total, Node *size) {
    *total = *total ? build_binary(b, OP_ADD, *total, size) : size;
}

Node *allocate_workspace(Differentiator *d, Node *size, bool is_per_block) {
    Builder *b = &d->setup;
    size = build_binary(b, OP_ADD, size, build_int(b, WORKSPACE_ALIGNMENT - 1));
    size = build_binary(b, OP_AND, size, build_int(b, -WORKSPACE_ALIGNMENT));
    Node *address = get_plan_capture(d, CAPTURE_WORKSPACE);
    if (d->workspace_end) address = build_offset(b, address, d->workspace_end, build_int(b, 1));
    add_to_total(b, is_per_block ? &d->block_size : &d->fixed_size, size);
    add_to_total(b, &d->workspace_end,
                 is_per_block ? build_binary(b, OP_MUL, size, build_launch_size(b, SPECIAL_GRID_SIZE)) : size);
    return is_per_block ? build_offset(b, address, build_launch_rank(b, SPECIAL_BLOCK_INDEX), size) : address;
}

/* ---- The steps ---- */

typedef struct PlanWriter {
    const Differentiator *d;
    LIST(kl_export_step) steps;
    Map step_indices; /* From the first three members of a step, and from a node, to the index of the step. */
} PlanWriter;

static int get_launch_operand(const Program *program, const Node *node) {
    if (node->op == OP_PARAMETER) return node->id;
    if (node->op == OP_CAPTURE) return program->component_count + node->index;
    int first_operand = program->component_count + program->captures.count;
    if (node->index == SPECIAL_DYNAMIC_SHARED_SIZE) return first_operand + OPERAND_SHARED_SIZE;
    return first_operand + (node->index < SPECIAL_GRID_SIZE ? OPERAND_BLOCK_SIZE : OPERAND_GRID_SIZE) + node->index % 3;
}

static const int *write_step(PlanWriter *writer, char operation, int64_t left, int64_t right) {
    Arena *arena = writer->d->arena;
    int64_t key[] = {operation, left, right};
    const int *index = map_get(&writer->step_indices, key, sizeof key);
    if (index) return index;
    index = arena_copy(arena, &writer->steps.count, sizeof(int));
    map_put(arena, &writer->step_indices, key, sizeof key, index);
    PUSH(arena, writer->steps, ((kl_export_step){operation, left, right}));
    return index;
}

/* Every conversion here keeps the bits of its operand. */
static int write_value(PlanWriter *writer, const Node *node) {
    static const char operations[OP_COUNT] = {
        [OP_ADD] = '+', [OP_SUB] = '-', [OP_MUL] = '*', [OP_DIV] = '/', [OP_AND] = '&',
        [OP_OR] = '|',  [OP_LT] = '<',  [OP_NE] = '#',  [OP_MIN] = 'm', [OP_MAX] = 'M'};
    while (node->op == OP_CONVERT) node = node->args[0];
    if (node_is_constant(node)) return *write_step(writer, 'c', (int64_t)node->bits, 0);
    if (!node->block) return *write_step(writer, 'o', get_launch_operand(writer->d->p->program, node), 0);
    const int *index = map_get(&writer->step_indices, &node, sizeof(Node *));
    if (index) return *index;
    assert(operations[node->op]);
    int left = write_value(writer, node->args[0]);
    index = write_step(writer, operations[node->op], left, write_value(writer, node->args[1]));
    map_put(writer->d->arena, &writer->step_indices, &node, sizeof(Node *), index);
    return *index;
}

void write_launch_plan(Differentiator *d, ArgumentChecks checks, int stage_count) {
    PlanWriter writer = {d};
    EACH (check, checks) {
        int condition_index = write_value(&writer, check.fails);
        PUSH(d->arena, writer.steps, ((kl_export_step){'!', condition_index, .message = check.message}));
    }
    Node *zero = build_int(&d->setup, 0);
    int fixed_size_step = write_value(&writer, d->fixed_size ? d->fixed_size : zero);
    int block_size_step = write_value(&writer, d->block_size ? d->block_size : zero);
    d->gradient->plan =
        (kl_export_plan){stage_count, writer.steps.count, writer.steps.items, fixed_size_step, block_size_step};
}
