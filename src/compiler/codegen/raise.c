#include "compiler/codegen/raise.h"

#include "compiler/ir/patterns.h"

enum { THREAD_INDEX_COUNT = SPECIAL_BLOCK_SIZE };

static const char *const hardware_indices[THREAD_INDEX_COUNT] = {"threadIdx.x", "threadIdx.y", "threadIdx.z",
                                                                 "blockIdx.x",  "blockIdx.y",  "blockIdx.z"};

static int get_first_value_index(const Node *check) { return check->op == OP_BOUNDS ? FIRST_BOUNDS_VALUE : 1; }

static int count_values(const Node *check) {
    return check->arg_count - get_first_value_index(check) -
           (check->flags & NODE_THREAD_INDICES ? THREAD_INDEX_COUNT : 0);
}

/* As an i64. A float keeps its bits. */
static const char *format_message_value(BodyPrinter *body, const Node *check, int index) {
    const Node *value = check->args[get_first_value_index(check) + index];
    const char *text = format_value(body, value);
    if (value->type == SCALAR_I64) return text;
    return arena_format(body->printer->arena, scalar_is_float(value->type) ? "kl_bitcast(i64, f64, %s)" : "(i64)(%s)",
                        text);
}

const char *format_cpu_raise(BodyPrinter *body, const Node *check) {
    Text text = {body->printer->arena};
    text_format(&text, "kl_raise(%d, %d", add_raise_site(body->printer->specialisation, check->site),
                count_values(check));
    for (int i = 0; i < count_values(check); i++) text_format(&text, ", %s", format_message_value(body, check, i));
    text_add(&text, ");");
    return text_get_string(&text);
}

const char *format_gpu_raise(BodyPrinter *body, const Node *check) {
    Text text = {body->printer->arena};
    text_format(&text, "site = %d", add_raise_site(body->printer->specialisation, check->site));
    for (int i = 0; i < count_values(check); i++)
        text_format(&text, ", value%d = %s", i, format_message_value(body, check, i));
    for (int i = 0; body->raises_with_thread_indices && i < THREAD_INDEX_COUNT; i++)
        text_format(&text, ", index%d = %s", i,
                    check->flags & NODE_THREAD_INDICES
                        ? format_value(body, check->args[check->arg_count - THREAD_INDEX_COUNT + i])
                        : hardware_indices[i]);
    text_add(&text, "; goto raise;");
    return text_get_string(&text);
}

GpuRaiseBlock format_gpu_raise_block(BodyPrinter *body) {
    int value_count = -1;
    EACH (block, body->c_function->function->blocks)
        EACH_NODE (node, block) {
            if (!is_check(node) || !node->site) continue;
            if (count_values(node) > value_count) value_count = count_values(node);
            body->raises_with_thread_indices |= (node->flags & NODE_THREAD_INDICES) != 0;
        }
    if (value_count < 0) return (GpuRaiseBlock){0};
    Text declarations = {body->printer->arena}, code = declarations;
    text_add(&declarations, "u32 site");
    text_format(&code, "raise: if (kl_claim_fault(port)) { kl_describe_fault(port, site, %d", value_count);
    for (int i = 0; i < THREAD_INDEX_COUNT; i++) {
        if (body->raises_with_thread_indices) text_format(&declarations, ", index%d", i);
        text_add(&code, ", ");
        text_format(&code, body->raises_with_thread_indices ? "index%d" : hardware_indices[i], i);
    }
    text_add(&declarations, ";");
    text_add(&code, ");");
    for (int i = 0; i < value_count; i++) {
        text_format(&declarations, " i64 value%d;", i);
        text_format(&code, " kl_set_fault_value(port, %d, value%d);", i, i);
    }
    text_add(&code, " kl_publish_fault(port); }");
    return (GpuRaiseBlock){text_get_string(&declarations), text_get_string(&code)};
}
