#include "compiler/targets/cpu/shared_atomics.h"

#include "compiler/ir/patterns.h"

void relax_shared_atomics(PassContext *p, Function *function) {
    (void)p;
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            if (is_intrinsic(node, INTRINSIC_ATOMIC_ADD) && is_shared_base(get_base_address(node->args[0])))
                node->intrinsic = get_intrinsic(INTRINSIC_ATOMIC_ADD_SINGLE_THREAD);
}
