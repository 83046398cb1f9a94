#include "compiler/targets/gpu/thread_indices.h"

#include "compiler/ir/patterns.h"

#include <string.h>

void attach_thread_indices(PassContext *p, Function *function) {
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            if (!is_check(node) || node->flags & NODE_THREAD_INDICES) continue;
            Node **operands = NEW_ARRAY(p->arena, Node *, node->arg_count + SPECIAL_BLOCK_SIZE);
            memcpy(operands, node->args, (size_t)node->arg_count * sizeof(Node *));
            for (int special = SPECIAL_THREAD_INDEX; special < SPECIAL_BLOCK_SIZE; special++)
                operands[node->arg_count++] = module_intern(p->module, OP_SPECIAL, SCALAR_I32, special);
            node->args = operands;
            node->flags |= NODE_THREAD_INDICES;
        }
}
