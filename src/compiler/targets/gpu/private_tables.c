#include "compiler/targets/gpu/private_tables.h"

#include "compiler/analysis/thread_values.h"
#include "compiler/targets/gpu/logical_blocks.h"
#include "compiler/targets/gpu/shared_arrays.h"

typedef struct TableBuilder {
    PassContext *p;
    Builder b;
    int thread_count;
    Node *rank; /* Of the hardware thread in its block. */
} TableBuilder;

static Update get_slot_update(const PrivateTable *table) { return (Update){table->update.id, table->slot_type}; }

/* `replica` is reduced modulo the number of replicas. */
static Node *build_slot_address(Builder *b, const PrivateTable *table, Node *entry, Node *replica) {
    replica = build_binary(b, OP_AND, replica, build_i32(b, table->replica_count - 1));
    int64_t size = get_scalar_size(table->slot_type);
    Node *first_slot = build_offset(b, table->shared, build_convert(b, SCALAR_I64, replica), build_int(b, size));
    return build_offset(b, first_slot, build_convert(b, SCALAR_I64, entry), build_int(b, size * table->replica_count));
}

/* ---- Loops that the threads of the block share ---- */

typedef struct BlockLoop {
    LoopNest nest;
    IfBlocks guard;
    Node *index;
} BlockLoop;

static BlockLoop begin_block_loop(TableBuilder *t, int count) {
    Builder *b = &t->b;
    Node *trip_count = build_int(b, (count + t->thread_count - 1) / t->thread_count);
    BlockLoop loop = {build_loops(b, trip_count->bits > 1, &trip_count), .index = t->rank};
    if (loop.nest.ndim)
        loop.index =
            build_multiply_add(b, build_convert(b, SCALAR_I32, loop.nest.indices[0]), t->thread_count, t->rank);
    loop.guard = build_if(b, build_binary(b, OP_LT, loop.index, build_i32(b, count)));
    return loop;
}

static void end_block_loop(TableBuilder *t, BlockLoop *loop) {
    build_end_if(&t->b, &loop->guard);
    build_end_loops(&t->b, &loop->nest);
}

static void initialise_table(TableBuilder *t, const PrivateTable *table) {
    Builder *b = &t->b;
    BlockLoop loop = begin_block_loop(t, table->entry_count * table->replica_count);
    Node *address = build_offset(b, table->shared, build_convert(b, SCALAR_I64, loop.index),
                                 build_int(b, get_scalar_size(table->slot_type)));
    build_store(b, address, build_identity(b, get_slot_update(table)));
    end_block_loop(t, &loop);
}

/* Each thread starts at a different replica, and so in a different bank. */
static void flush_table(TableBuilder *t, const PrivateTable *table) {
    Builder *b = &t->b;
    Update update = get_slot_update(table);
    BlockLoop loop = begin_block_loop(t, table->entry_count);
    size_t size = (size_t)get_scalar_size(update.type);
    Node *total = build_local(b, size, size), *replica_count = build_int(b, table->replica_count);
    build_store(b, total, build_identity(b, update));
    LoopNest replicas = build_loops(b, 1, &replica_count);
    Node *replica = build_multiply_add(b, build_convert(b, SCALAR_I32, replicas.indices[0]), 1, loop.index);
    Node *slot_value = build_load(b, update.type, build_slot_address(b, table, loop.index, replica));
    build_store(b, total, build_combination(b, update, build_load(b, update.type, total), slot_value));
    build_end_loops(b, &replicas);

    Node *value = build_load(b, update.type, total);
    IfBlocks blocks = build_if(b, build_identity_test(b, update, value));
    Node *first = build_offset(b, table->base, build_int(b, table->offset), build_int(b, 1));
    Node *address = build_offset(b, first, build_convert(b, SCALAR_I64, loop.index),
                                 build_int(b, get_scalar_size(table->update.type)));
    build_intrinsic(b, update.id, table->update.type, NODES(address, build_convert(b, table->update.type, value)));
    build_end_if(b, &blocks);
    end_block_loop(t, &loop);
}

/* ---- Updates ---- */

static void redirect_to_table(TableBuilder *t, const PrivateTable *table, Node *atomic) {
    Builder b = create_builder_before(t->p, t->b.function, atomic);
    atomic->args[0] =
        build_slot_address(&b, table, build_element_index(&b, atomic->args[0], get_scalar_size(atomic->type)), t->rank);
    atomic->args[1] = build_convert(&b, table->slot_type, atomic->args[1]);
    atomic->type = table->slot_type;
}

/* A shuffle from a lane that does not exist or has raised is undefined, so each lane of such a warp updates the slot.
 */
static void flush_accumulator(TableBuilder *t, const PrivateTable *table, Node *is_whole_warp) {
    Builder *b = &t->b;
    Update update = table->update;
    Node *own_value = build_load(b, update.type, table->accumulator);
    IfBlocks blocks = build_if(b, is_whole_warp);
    Node *total = build_warp_reduction(b, update, own_value);
    Node *lane = build_binary(b, OP_AND, t->rank, build_i32(b, LANE_COUNT - 1));
    total = build_select(b, build_binary(b, OP_EQ, lane, build_i32(b, 0)), total, build_identity(b, update));
    build_end_if(b, &blocks);
    Node *value = build_if_result(b, total, own_value);
    blocks = build_if(b, build_identity_test(b, update, value));
    Node *warp = build_binary(b, OP_SHR, t->rank, build_i32(b, __builtin_ctz(LANE_COUNT)));
    build_intrinsic(b, update.id, update.type, NODES(build_slot_address(b, table, build_i32(b, 0), warp), value));
    build_end_if(b, &blocks);
}

void privatise_tables(PassContext *p, const PrivateTables *tables, const unsigned shape[3], Node *final_return) {
    Block *body = get_entry_function(p->module)->blocks.items[0];
    TableBuilder t = {p, prepend_entry_block(p), (int)multiply_extents(shape)};
    Builder *b = &t.b;
    t.rank = build_i32(b, 0);
    for (int axis = 2; axis >= 0; axis--)
        if (shape[axis] > 1)
            t.rank = build_multiply_add(b, t.rank, shape[axis], get_special_register(b, SPECIAL_THREAD_INDEX + axis));
    for (PrivateTable *table = tables->items; table < tables->items + tables->count; table++) {
        table->shared = create_shared_array(p, "private_table", (size_t)get_table_size(table));
        initialise_table(&t, table);
        if (table->is_scalar)
            table->accumulator = redirect_to_accumulator(p, table->atomics.items, table->atomics.count);
        else
            EACH (atomic, table->atomics) redirect_to_table(&t, table, atomic);
    }
    build_intrinsic(b, INTRINSIC_BARRIER, SCALAR_VOID, 0, NULL);
    build_jump(b, body);

    b->block = final_return->block;
    node_remove(final_return);
    Node *is_whole_warp = NULL, *all_lanes = build_constant(b, SCALAR_U32, UINT32_MAX);
    EACH (table, *tables) {
        if (!table.is_scalar) continue;
        if (!is_whole_warp) {
            Node *lanes =
                build_intrinsic(b, INTRINSIC_BALLOT, SCALAR_U32, NODES(all_lanes, build_constant(b, SCALAR_U32, 1)));
            is_whole_warp = build_binary(b, OP_EQ, lanes, all_lanes);
        }
        flush_accumulator(&t, &table, is_whole_warp);
    }
    build_intrinsic(b, INTRINSIC_BARRIER, SCALAR_VOID, 0, NULL);
    EACH (table, *tables) flush_table(&t, &table);
    node_insert(b->block, NULL, final_return);
}
