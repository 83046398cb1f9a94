#include "compiler/transforms/autodiff/tape.h"

#include "compiler/ir/cfg.h"
#include "compiler/transforms/autodiff/launch_plan.h"
#include "compiler/transforms/autodiff/trip_counts.h"
#include "compiler/transforms/autodiff/variables.h"

enum { /* In bytes. */
       MAX_LOCAL_TAPE_SIZE = 1024,
       /* For loops that have no tight bound, a launch gets a budget, which is divided among its threads. */
       LAUNCH_BUDGET = 1 << 30,
       MIN_THREAD_BUDGET = 256,
       MAX_THREAD_BUDGET = 256 << 10,
};

/* ---- Storage ---- */

int count_taped_values(const Differentiator *d) {
    int count = 0;
    EACH (value, d->saved_values) count += d->loops[value->block->id] != NULL;
    return count;
}

static Node *build_saturating_operation(Builder *b, Op op, Node *x, Node *y) {
    return build_binary(b, OP_MIN, build_binary(b, op, x, y), build_int(b, MAX_ITERATION_BOUND));
}

static Node *build_thread_budget(Builder *b, int slot_size) {
    Node *size = build_binary(b, OP_DIV, build_int(b, LAUNCH_BUDGET), build_launch_size(b, SPECIAL_GRID_SIZE));
    size = build_binary(b, OP_DIV, size, build_launch_size(b, SPECIAL_BLOCK_SIZE));
    size = build_binary(b, OP_MIN, size, build_int(b, MAX_THREAD_BUDGET));
    size = build_binary(b, OP_MAX, size, build_int(b, MIN_THREAD_BUDGET));
    return build_binary(b, OP_DIV, size, build_int(b, slot_size));
}

/* In slots. */
static Node *build_capacity(Differentiator *d, int slot_size) {
    Builder *b = &d->setup;
    if (d->gradient->tape_size) return build_int(b, d->gradient->tape_size / slot_size);
    IterationBound *bounds = NEW_ARRAY(d->arena, IterationBound, d->block_count); /* By the id of a header. */
    Node *totals[] = {build_int(b, 0), build_int(b, 0)};                          /* By `is_loose`. */
    for (int i = 0; i < d->block_count; i++) {
        int value_count = get_block_info(d->function->blocks.items[i])->taped_values.count;
        Node *slot_count = build_int(b, value_count);
        bool is_loose = false;
        for (const Loop *loop = d->loops[i]; value_count && loop; loop = loop->parent) {
            IterationBound *bound = &bounds[loop->header->id];
            if (!bound->count) *bound = bound_iterations(d, loop);
            slot_count = build_saturating_operation(b, OP_MUL, slot_count, bound->count);
            is_loose |= bound->is_loose;
        }
        if (value_count) totals[is_loose] = build_saturating_operation(b, OP_ADD, totals[is_loose], slot_count);
    }
    if (!node_is_constant(totals[true]) || totals[true]->bits * (uint64_t)slot_size > MAX_LOCAL_TAPE_SIZE)
        totals[true] = build_binary(b, OP_MIN, totals[true], build_thread_budget(b, slot_size));
    return build_binary(b, OP_ADD, totals[false], totals[true]);
}

Tape create_tape(Differentiator *d) {
    Builder *b = &d->setup;
    int slot_size = 4;
    EACH (value, d->saved_values)
        if (d->loops[value->block->id] && get_scalar_size(value->type) == 8) slot_size = 8;
    Tape tape = {get_integer_scalar(slot_size, false), .stride = build_int(b, slot_size),
                 .capacity = build_capacity(d, slot_size), .position = create_variable(d->arena, build_int(b, 0))};
    if (node_is_constant(tape.capacity) && tape.capacity->bits * (uint64_t)slot_size <= MAX_LOCAL_TAPE_SIZE) {
        tape.address = build_local(b, (tape.capacity->bits + !tape.capacity->bits) * slot_size, (size_t)slot_size);
        return tape;
    }
    tape.stride = build_binary(b, OP_MUL, build_launch_size(b, SPECIAL_BLOCK_SIZE), tape.stride);
    Node *block_tape = allocate_workspace(d, build_binary(b, OP_MUL, tape.capacity, tape.stride), true);
    tape.address = build_offset(b, block_tape, build_launch_rank(b, SPECIAL_THREAD_INDEX), build_int(b, slot_size));
    return tape;
}

/* ---- Pushing and popping ---- */

static Node *build_slot_address(Builder *b, const Tape *tape, Node *position, int index) {
    return build_offset(b, tape->address, build_binary(b, OP_ADD, position, build_int(b, index)), tape->stride);
}

static Node *encode_slot(Builder *b, const Tape *tape, Node *value) {
    if (scalar_is_float(value->type))
        value = build_bitcast(b, get_integer_scalar(get_scalar_size(value->type), false), value);
    return build_convert(b, tape->slot_type, value);
}

static Node *decode_slot(Builder *b, ScalarType type, Node *slot) {
    if (!scalar_is_float(type)) return build_convert(b, type, slot);
    return build_bitcast(b, type, build_convert(b, get_integer_scalar(get_scalar_size(type), false), slot));
}

static void push_taped_values(const Differentiator *d, const Tape *tape, Block *block) {
    NodeList values = get_block_info(block)->taped_values;
    Builder b = create_builder_before(d->p, d->function, get_first_non_phi(block));
    b.location = d->loops[block->id]->header->last->location;
    Node *position = read_variable(&b, tape->position);
    Node *end = build_binary(&b, OP_ADD, position, build_int(&b, values.count));
    Node *size = build_binary(&b, OP_MUL, tape->capacity, build_int(&b, get_scalar_size(tape->slot_type)));
    build_node(&b, OP_CHECK, SCALAR_VOID, NODES(build_binary(&b, OP_LT, tape->capacity, end), size))->site =
        create_raise_site(d->arena, b.location, "MemoryError",
                          "the values that this loop saves for its gradient exceed the tape of {} bytes for each "
                          "thread\nPass a larger tape_size to cuda.grad.");
    EACH (value, values) {
        Node *old_value = read_variable(&b, get_value_info(d, value)->saved_variable);
        Node *slot = encode_slot(&b, tape, old_value);
        build_store(&b, build_slot_address(&b, tape, position, value_index), slot);
    }
    write_variable(&b, tape->position, end);
}

void save_primal_values(Differentiator *d, const Tape *tape) {
    for (int i = 0; i < d->block_count; i++) {
        Block *block = d->function->blocks.items[i];
        if (get_block_info(block)->taped_values.count) push_taped_values(d, tape, block);
    }
    EACH (value, d->saved_values) {
        Builder b = create_builder_before(d->p, d->function, value->block->last);
        write_variable(&b, get_value_info(d, value)->saved_variable, value);
    }
}

void pop_taped_values(ReverseSweep *sweep, const Tape *tape, const Block *block) {
    Builder *b = &sweep->b;
    NodeList values = get_block_info(block)->taped_values;
    if (!values.count) return;
    Node *position = build_binary(b, OP_SUB, read_variable(b, tape->position), build_int(b, values.count));
    EACH (value, values) {
        Node *slot = build_load(b, tape->slot_type, build_slot_address(b, tape, position, value_index));
        write_variable(b, get_value_info(sweep->d, value)->saved_variable, decode_slot(b, value->type, slot));
    }
    write_variable(b, tape->position, position);
}
