#include "compiler/targets/cpu/parallel_for.h"

#include "compiler/analysis/invariant_writes.h"
#include "compiler/analysis/loops.h"
#include "compiler/analysis/reductions.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/clone.h"
#include "compiler/targets/cpu/plan.h"
#include "compiler/transforms/cleanup.h"

#include <string.h>

enum { SLOT_SIZE = 8 }; /* The bytes of each value in the frame, and of each result of a chunk. */

typedef struct PrangeLoop {
    PassContext *p;
    Function *entry;
    Loop *const *loops;
    const Loop *loop;
    LIST(Block *) blocks;
    Node *exit_condition, *counter;
    int preheader_index; /* The index among the header's predecessors of the one outside the loop. */
    LIST(LoopReduction) reductions;
    LIST(Node *) live_ins;
} PrangeLoop;

static bool is_in_loop(const PrangeLoop *candidate, const Node *node) {
    return loop_contains(candidate->loops, candidate->loop, node->block);
}

static Node *get_initial_value(const PrangeLoop *candidate, const Node *phi) {
    return phi->args[candidate->preheader_index];
}

/* ---- Legality ---- */

static bool has_unit_step(PrangeLoop *candidate) {
    const Block *header = candidate->loop->header;
    if (candidate->counter->op != OP_PHI || candidate->counter->block != header) return false;
    int entry_edge_count = 0;
    EACH (predecessor, header->predecessors) {
        const Node *next = candidate->counter->args[predecessor_index];
        if (predecessor->id < header->id) {
            candidate->preheader_index = predecessor_index;
            entry_edge_count++;
        } else if (next->op != OP_ADD || next->args[0] != candidate->counter || !node_is_constant(next->args[1]) ||
                   next->args[1]->bits != 1) {
            return false;
        }
    }
    return entry_edge_count == 1;
}

static bool exits_only_at_header(const PrangeLoop *candidate) {
    EACH (block, candidate->blocks)
        for (int i = 0; i < 2 && block->successors[i]; i++)
            if (!loop_contains(candidate->loops, candidate->loop, block->successors[i]) !=
                (block == candidate->loop->header && i == 1))
                return false;
    return true;
}

static bool carries_only_reductions(PrangeLoop *candidate) {
    for (Node *phi = candidate->loop->header->first; phi->op == OP_PHI; phi = phi->next) {
        LoopReduction reduction;
        if (phi == candidate->counter) continue;
        if (!find_reduction(candidate->p->arena, candidate->entry, candidate->blocks.items, candidate->blocks.count,
                            phi, &reduction))
            return false;
        PUSH(candidate->p->arena, candidate->reductions, reduction);
    }
    return true;
}

/* Fills `candidate->live_ins`. False if a value other than a reduction is live out of the loop. */
static bool collect_live_ins(PrangeLoop *candidate) {
    bool *is_listed = NEW_ARRAY(candidate->p->arena, bool, candidate->entry->node_count);
    EACH (block, candidate->entry->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count; i++) {
                Node *value = node->args[i];
                if (!value->block || is_in_loop(candidate, value) == is_in_loop(candidate, node)) continue;
                bool is_reduction =
                    value->op == OP_PHI && value->block == candidate->loop->header && value != candidate->counter;
                if (is_in_loop(candidate, value) && !is_reduction) return false;
                if (!is_in_loop(candidate, value) && !is_listed[value->id])
                    PUSH(candidate->p->arena, candidate->live_ins, value);
                is_listed[value->id] = true;
            }
    return true;
}

/* ---- The outlined loop ---- */

static Node *build_chunk_bound(Builder *b, IntrinsicId bound, Node *start) {
    Node *offset = build_intrinsic(b, bound, SCALAR_U64, NODES(get_special_register(b, SPECIAL_WORK)));
    return build_binary(b, OP_ADD, start, build_convert(b, start->type, offset));
}

static Function *outline_loop(const PrangeLoop *candidate) {
    Arena *arena = candidate->p->arena;
    Block *header = candidate->loop->header;
    Function *outlined = clone_function_header(arena, candidate->entry);
    memset(&outlined->results, 0, sizeof outlined->results);
    Builder b = {arena, candidate->p->module, outlined, block_new(arena, outlined),
                 .location = candidate->exit_condition->location};
    Node **node_map = NEW_ARRAY(arena, Node *, candidate->entry->node_count);
    EACH (value, candidate->live_ins)
        node_map[value->id] =
            build_load(&b, value->type,
                       build_offset_by(&b, get_special_register(&b, SPECIAL_FRAME), SLOT_SIZE * (size_t)value_index));

    Block **block_map = NEW_ARRAY(arena, Block *, candidate->entry->blocks.count),
          *exit_block = block_new(arena, outlined);
    block_map[header->successors[1]->id] = exit_block;
    clone_blocks(arena, outlined, candidate->blocks.items, candidate->blocks.count, block_map, node_map);
    /* The preheader may also be the exit, so `block_map` cannot map it. */
    block_map[header->id]->predecessors.items[candidate->preheader_index] = b.block;
    Node **start = &node_map[candidate->counter->id]->args[candidate->preheader_index];
    node_map[candidate->exit_condition->id]->args[1] = build_chunk_bound(&b, INTRINSIC_CHUNK_END, *start);
    *start = build_chunk_bound(&b, INTRINSIC_CHUNK_START, *start);
    Node **results = NEW_ARRAY(arena, Node *, candidate->reductions.count);
    EACH (reduction, candidate->reductions) {
        Node *phi = results[reduction_index] = node_map[reduction.phi->id];
        phi->args[candidate->preheader_index] =
            build_reduction_start(&b, &reduction, phi->args[candidate->preheader_index]);
        PUSH(arena, outlined->results, phi->type);
    }
    build_node(&b, OP_JUMP, SCALAR_VOID, 0, NULL);
    b.block->successors[0] = block_map[header->id];
    PUSH(arena, exit_block->predecessors, block_map[header->id]);
    b.block = exit_block;
    build_node(&b, OP_RETURN, SCALAR_VOID, candidate->reductions.count, results);
    return outlined;
}

/* ---- The call that replaces the loop ---- */

static Node *build_trip_count(Builder *b, Node *start, Node *stop) {
    Node *distance = build_binary(b, OP_SUB, build_convert(b, SCALAR_U64, stop), build_convert(b, SCALAR_U64, start));
    return build_select(b, build_binary(b, OP_LT, start, stop), distance, build_constant(b, SCALAR_U64, 0));
}

/* Combines the partial results in chunk order, so that rounding is reproducible. */
static void combine_partial_results(const PrangeLoop *candidate, Builder *b, Node *results, Node *chunk_count) {
    LoopNest loop = build_loops(b, 1, &chunk_count);
    Block *header = loop.indices[0]->block;
    Node *row = build_offset(b, results, loop.indices[0], build_int(b, SLOT_SIZE * candidate->reductions.count));
    EACH (reduction, candidate->reductions) {
        Builder in_header = *b;
        in_header.block = header;
        in_header.before = header->first;
        Node *total = build_node(&in_header, OP_PHI, reduction.phi->type,
                                 NODES(get_initial_value(candidate, reduction.phi), NULL));
        Node *partial = build_load(b, total->type, build_offset_by(b, row, SLOT_SIZE * (size_t)reduction_index));
        total->args[1] = build_reduction_combine(b, &reduction, total, partial);
        node_replace(reduction.phi, total);
    }
    build_end_loops(b, &loop);
}

static void replace_loop_with_call(const PrangeLoop *candidate, int region_index) {
    Block *header = candidate->loop->header, *preheader = header->predecessors.items[candidate->preheader_index],
          *exit_block = header->successors[1];
    Builder b = {candidate->p->arena, candidate->p->module, candidate->entry,
                 block_new(candidate->p->arena, candidate->entry), .location = candidate->exit_condition->location};
    preheader->successors[preheader->successors[1] == header] = b.block;
    PUSH(b.arena, b.block->predecessors, preheader);

    size_t results_offset = SLOT_SIZE * (size_t)candidate->live_ins.count,
           row_size = SLOT_SIZE * (size_t)candidate->reductions.count;
    Node *frame = build_local(&b, results_offset + KL_MAX_CHUNKS * row_size + SLOT_SIZE, SLOT_SIZE);
    EACH (value, candidate->live_ins)
        build_store(&b, build_offset_by(&b, frame, SLOT_SIZE * (size_t)value_index), value);
    Node *results = build_offset_by(&b, frame, results_offset),
         *trip_count =
             build_trip_count(&b, get_initial_value(candidate, candidate->counter), candidate->exit_condition->args[1]);
    Node *chunk_count = build_intrinsic(&b, INTRINSIC_PARALLEL_FOR, SCALAR_I64,
                                        NODES(get_special_register(&b, SPECIAL_WORK), build_int(&b, region_index),
                                              trip_count, frame, results, build_int(&b, candidate->reductions.count)));
    build_node(&b, OP_CHECK, SCALAR_VOID, NODES(build_binary(&b, OP_LT, chunk_count, build_int(&b, 0))))->site = NULL;
    combine_partial_results(candidate, &b, results, chunk_count);

    build_node(&b, OP_JUMP, SCALAR_VOID, 0, NULL);
    b.block->successors[0] = exit_block;
    exit_block->predecessors.items[get_predecessor_index(exit_block, header)] = b.block;
    header->successors[1] = NULL;
}

/* Outlines the first prange loop that is legal, which is an outermost one. Removes its PRANGE_STOP marker, and those of
 * the loops that it skips. False if there is no such loop. */
static bool parallelise_next_loop(PassContext *p, Function *entry, CpuPlan *plan) {
    Loop **loops = find_loops(p->arena, entry);
    EACH (header, entry->blocks) {
        Node *exit_condition = is_loop_header(header) ? get_exit_condition(loops, header) : NULL;
        if (!exit_condition || exit_condition->op != OP_LT ||
            !is_intrinsic(exit_condition->args[1], INTRINSIC_PRANGE_STOP))
            continue;
        exit_condition->args[1] = exit_condition->args[1]->args[0];
        PrangeLoop candidate = {
            p, entry, loops, loops[header->id], .exit_condition = exit_condition, .counter = exit_condition->args[0]};
        EACH (block, entry->blocks)
            if (loop_contains(loops, candidate.loop, block)) PUSH(p->arena, candidate.blocks, block);
        if (!has_unit_step(&candidate) || is_in_loop(&candidate, exit_condition->args[1]) ||
            !exits_only_at_header(&candidate) ||
            has_loop_invariant_write(p->arena, entry, candidate.blocks.items, candidate.blocks.count,
                                     candidate.counter) ||
            !carries_only_reductions(&candidate) || !collect_live_ins(&candidate))
            continue;
        Function *outlined = outline_loop(&candidate);
        replace_loop_with_call(&candidate, plan->regions.count);
        clean_up_function(p, outlined);
        clean_up_function(p, entry);
        outlined->id = p->module->functions.count;
        PUSH(p->arena, p->module->functions, outlined);
        PUSH(p->arena, plan->regions, ((CpuRegion){outlined, LOOP_ONE_THREAD}));
        return true;
    }
    return false;
}

void parallelise_loops(PassContext *p) {
    Function *entry = get_entry_function(p->module);
    if (entry->effects & CONVERGENT)
        arena_throw(p->arena,
                    status_new(KL_UNSUPPORTED, "%s is a host function, so it cannot use a barrier or a warp operation",
                               p->program->name));
    PUSH(p->arena, p->cpu_plan->regions, ((CpuRegion){entry, LOOP_ONE_THREAD}));
    while (parallelise_next_loop(p, entry, p->cpu_plan)) continue;
}
