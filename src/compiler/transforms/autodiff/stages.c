#include "compiler/transforms/autodiff/stages.h"

#include "compiler/ir/cfg.h"
#include "compiler/transforms/autodiff/address_mapping.h"
#include "compiler/transforms/autodiff/adjoint_memory.h"
#include "compiler/transforms/autodiff/launch_plan.h"
#include "compiler/transforms/autodiff/memory_objects.h"

enum { STAGE_FILL, STAGE_SWEEP, STAGE_COLLECT };

/* Begins a loop in which the threads of the grid, or of the block, share `count` items. Returns the item's index. */
static Node *begin_shared_loop(Builder *b, Node *count, bool is_grid_wide) {
    Node *start = build_launch_rank(b, SPECIAL_THREAD_INDEX), *step = build_launch_size(b, SPECIAL_BLOCK_SIZE);
    if (is_grid_wide) {
        start =
            build_binary(b, OP_ADD, build_binary(b, OP_MUL, build_launch_rank(b, SPECIAL_BLOCK_INDEX), step), start);
        step = build_binary(b, OP_MUL, build_launch_size(b, SPECIAL_GRID_SIZE), step);
    }
    Node *index = build_loops(b, NODES(count)).indices[0];
    index->args[0] = start;
    index->args[1] = build_binary(b, OP_ADD, index, step);
    return index;
}

static void end_shared_loop(Builder *b, const Node *index) {
    build_jump(b, index->block);
    b->block = index->block->successors[1];
}

/* Stores zeros if `source` is NULL. */
static void fill_array(Differentiator *d, Builder *b, const GuardOperand *array, Node *base,
                       const GuardOperand *source) {
    const Type *item = get_item_type(array);
    size_t word_size = array->type->is_unaligned ? 1 : item->alignment < 8 ? item->alignment : 8;
    while (item->size % word_size) word_size /= 2;
    ScalarType word_type = get_integer_scalar((int)word_size, false);
    Node *index = begin_shared_loop(b, build_item_count(d, b, array), true);
    Node *target = map_item_index(d, b, map_to_copy(d, array, base), index);
    Node *origin = source ? map_item_index(d, b, map_to_argument(d, array, source), index) : NULL;
    LoopNest words =
        build_loops(b, item->size > word_size, (Node *[]){build_int(b, (int64_t)(item->size / word_size))});
    Node *word_index = words.ndim ? words.indices[0] : build_int(b, 0), *stride = build_int(b, (int64_t)word_size);
    Node *word = origin ? build_load(b, word_type, build_offset(b, origin, word_index, stride))
                        : build_constant(b, word_type, 0);
    build_store(b, build_offset(b, target, word_index, stride), word);
    build_end_loops(b, &words);
    end_shared_loop(b, index);
}

static void collect_gradient(Differentiator *d, Builder *b, const AccessedObject *object) {
    const GuardOperand *array = object->operand, *gradient = object->input_gradient;
    ScalarType type = get_item_type(array)->scalar_type;
    Node *index = begin_shared_loop(b, build_item_count(d, b, array), true);
    Node *adjoint = build_load(b, type, map_item_index(d, b, map_to_copy(d, array, object->adjoint_base), index));
    build_accumulation(b, map_item_index(d, b, map_to_argument(d, array, gradient), index), type, adjoint,
                       gradient->type->layout == 'A' ? CONTENTION_POSSIBLE : CONTENTION_NONE);
    end_shared_loop(b, index);
}

static bool has_stage_work(const AccessedObject *object, int stage) {
    if (stage == STAGE_COLLECT) return object->input_gradient && object->adjoint_base;
    return object->operand && (object->copy_base || object->adjoint_base);
}

/* Returns whether the stage has any work. */
static bool add_stage(Differentiator *d, Builder *b, int stage) {
    bool has_work = false;
    EACH (object, d->objects) has_work |= has_stage_work(object, stage);
    if (!has_work) return false;
    Block *work = block_new(d->arena, d->function), *next = block_new(d->arena, d->function);
    Node *current_stage = build_convert(b, SCALAR_U64, get_plan_capture(d, CAPTURE_STAGE));
    build_branch(b, build_binary(b, OP_EQ, current_stage, build_constant(b, SCALAR_U64, (uint64_t)stage)), work, next);
    b->block = work;
    EACH (object, d->objects) {
        if (!has_stage_work(object, stage)) continue;
        if (stage == STAGE_COLLECT) collect_gradient(d, b, object);
        if (stage == STAGE_FILL && object->copy_base)
            fill_array(d, b, object->operand, object->copy_base, object->operand);
        if (stage == STAGE_FILL && object->adjoint_base)
            fill_array(d, b, object->operand, object->adjoint_base, object->output_gradient);
    }
    build_node(b, OP_RETURN, SCALAR_VOID, 0, NULL);
    b->block = next;
    return true;
}

static void clear_shared_adjoints(const Differentiator *d, Builder *b) {
    bool has_shared_adjoints = false;
    Node *word_size = build_int(b, ADJOINT_WORD_SIZE);
    EACH (object, d->objects) {
        if (!object->adjoint_base || !is_shared_base(object->base)) continue;
        Node *size = object->base->op == OP_SHARED
                         ? build_int(b, (int64_t)object->base->data->size)
                         : build_convert(b, SCALAR_I64, get_special_register(b, SPECIAL_DYNAMIC_SHARED_SIZE));
        size = build_binary(b, OP_ADD, size, build_int(b, ADJOINT_WORD_SIZE - 1));
        Node *index = begin_shared_loop(b, build_binary(b, OP_DIV, size, word_size), false);
        build_store(b, build_offset(b, object->adjoint_base, index, word_size), build_constant(b, SCALAR_U32, 0));
        end_shared_loop(b, index);
        has_shared_adjoints = true;
    }
    if (has_shared_adjoints) build_intrinsic(b, INTRINSIC_BARRIER, SCALAR_VOID, 0, NULL);
}

int add_stages(Differentiator *d) {
    Block *setup = d->setup.block, *body = setup->successors[0], *dispatch = block_new(d->arena, d->function);
    body->predecessors.count = 0;
    setup->successors[0] = dispatch;
    PUSH(d->arena, dispatch->predecessors, setup);
    Builder b = {d->arena, d->p->module, d->function, dispatch, .location = d->function->location};
    int stage_count = 1 + add_stage(d, &b, STAGE_FILL);
    stage_count += add_stage(d, &b, STAGE_COLLECT);
    clear_shared_adjoints(d, &b);
    build_jump(&b, body);
    return stage_count;
}
