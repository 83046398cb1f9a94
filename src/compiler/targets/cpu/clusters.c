#include "compiler/targets/cpu/clusters.h"

#include "compiler/targets/cpu/plan.h"

static bool reads_cluster_state(const Node *node) {
    return is_intrinsic(node, INTRINSIC_CLUSTER_SIZE) || is_intrinsic(node, INTRINSIC_CLUSTER_RANK) ||
           is_intrinsic(node, INTRINSIC_IS_SHARED) || is_intrinsic(node, INTRINSIC_MAP_SHARED);
}

void bind_cluster_intrinsics(PassContext *p, Function *function) {
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            if (is_intrinsic(node, INTRINSIC_THIS_CLUSTER)) {
                if (is_host_function(p))
                    arena_throw(p->arena, status_new(KL_UNSUPPORTED, "%s is a host function, so it has no cluster",
                                                     p->program->name));
                p->cpu_plan->traits |= KL_USES_CLUSTERS;
            }
            if (!reads_cluster_state(node)) continue;
            Builder b = create_builder_before(p, function, node);
            Node **operands = NEW_ARRAY(p->arena, Node *, node->arg_count + 1);
            for (int i = 0; i < node->arg_count; i++) operands[i] = node->args[i];
            operands[node->arg_count++] = get_special_register(&b, SPECIAL_WORK);
            node->args = operands;
        }
}
