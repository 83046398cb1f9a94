#include "compiler/targets/gpu/bank_padding.h"

#include "compiler/analysis/access_conflicts.h"
#include "compiler/ir/patterns.h"
#include "compiler/program/guard_operands.h"
#include "compiler/targets/gpu/geometry.h"
#include "compiler/targets/gpu/logical_blocks.h"
#include "compiler/targets/gpu/shared_arrays.h"
#include "compiler/transforms/gvn.h"

enum { BYTES_PER_TRANSACTION = 128, MIN_SHIFT = 4, MAX_SHIFT = 7, NO_PADDING = 31 };

typedef struct PaddedArray {
    const Node *base;
    int element_size, shift;
    LIST(Node *) accesses;
} PaddedArray;

static bool has_known_elements(const ThreadValues *values, const PaddedArray *array, const Node *access) {
    if (!has_element_strides(access->args[0], array->element_size)) return false;
    for (int thread = 0; thread < values->thread_count; thread++) {
        int64_t offset;
        if (may_thread_run(values, access->block, thread) &&
            (!get_thread_offset(values, access->args[0], thread, &offset) ||
             (uint64_t)offset >= array->base->data->size))
            return false;
    }
    return true;
}

/* Returns false unless every use of the array accesses a known element, of one size. */
static bool list_accesses(PassContext *p, const ThreadValues *values, PaddedArray *array) {
    EACH (block, get_entry_function(p->module)->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count && node->op != OP_OFFSET; i++) {
                if (get_base_address(node->args[i]) != array->base) continue;
                int size = i ? 0 : get_scalar_size(get_accessed_type(node));
                if (size < 4 || (array->element_size && size != array->element_size)) return false;
                array->element_size = size;
                if (!has_known_elements(values, array, node)) return false;
                PUSH(p->arena, array->accesses, node);
            }
    return array->accesses.count;
}

/* The most distinct elements in one bank, among `bank_count` threads from `first_thread`. */
static int count_group_transactions(const ThreadValues *values, const PaddedArray *array, const Node *access,
                                    int first_thread, int bank_count) {
    int64_t elements[LANE_COUNT], offset;
    int element_count = 0, by_bank[LANE_COUNT] = {0}, max_count = 0;
    for (int thread = first_thread; thread < first_thread + bank_count && thread < values->thread_count; thread++) {
        if (!may_thread_run(values, access->block, thread) ||
            !get_thread_offset(values, access->args[0], thread, &offset))
            continue;
        int64_t element = offset / array->element_size;
        bool is_new = true;
        for (int i = 0; i < element_count; i++) is_new &= elements[i] != element;
        if (!is_new) continue;
        elements[element_count++] = element;
        int count = ++by_bank[(element + (element >> array->shift)) % bank_count];
        if (count > max_count) max_count = count;
    }
    return max_count;
}

static int count_transactions(const ThreadValues *values, const PaddedArray *array) {
    int bank_count = BYTES_PER_TRANSACTION / array->element_size, total = 0;
    EACH (access, array->accesses)
        for (int first = 0; first < values->thread_count; first += bank_count)
            total += count_group_transactions(values, array, access, first, bank_count);
    return total;
}

/* Padding costs arithmetic and prevents vector accesses, so it must save a third of the transactions. */
static int choose_shift(const ThreadValues *values, PaddedArray array) {
    array.shift = NO_PADDING;
    int best_shift = NO_PADDING, best_count = count_transactions(values, &array) * 2 / 3;
    for (array.shift = MAX_SHIFT; array.shift >= MIN_SHIFT; array.shift--) {
        int count = count_transactions(values, &array);
        if (count >= best_count) continue;
        best_count = count;
        best_shift = array.shift;
    }
    return best_shift;
}

static void redirect_accesses(PassContext *p, const PaddedArray *array, Node *padded_base) {
    EACH (access, array->accesses) {
        Builder b = create_builder_before(p, get_entry_function(p->module), access);
        Node *element = build_element_index(&b, access->args[0], array->element_size);
        b.flags = NODE_WELL_DEFINED;
        element = build_binary(&b, OP_ADD, element, build_binary(&b, OP_SHR, element, build_i32(&b, array->shift)));
        b.flags = 0;
        access->args[0] =
            build_offset(&b, padded_base, build_convert(&b, SCALAR_I64, element), build_int(&b, array->element_size));
    }
}

void pad_shared_arrays(PassContext *p, const LaunchGeometry *geometry) {
    Function *entry = get_entry_function(p->module);
    SharedBases bases = list_shared_bases(p);
    const ThreadValues *values = analyse_thread_values(p, entry, geometry->block);
    LIST(PaddedArray) arrays = {0};
    EACH (base, bases) {
        PaddedArray array = {base};
        if (base->op != OP_SHARED || !list_accesses(p, values, &array)) continue;
        array.shift = choose_shift(values, array);
        if (array.shift != NO_PADDING) PUSH(p->arena, arrays, array);
    }
    int64_t free_size = arrays.count ? get_free_shared_size(p) : 0;
    EACH (array, arrays) {
        const Data *data = array.base->data;
        size_t padding = align_up(data->size >> array.shift, MAX_ACCESS_SIZE);
        if ((free_size -= (int64_t)padding) < 0) break;
        redirect_accesses(p, &array, create_shared_array(p, data->name, data->size + padding));
        add_optimisation_note(p, "%s is padded against bank conflicts", data->name ? data->name : "a shared array");
    }
    if (arrays.count) simplify_function(p, entry);
}
