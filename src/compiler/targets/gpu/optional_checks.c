#include "compiler/targets/gpu/optional_checks.h"

#include "compiler/ir/patterns.h"

void drop_optional_checks(PassContext *p, Function *function) {
    (void)p;
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            if (is_check(node) && node->site->optional) node_replace(node, node->args[0]);
    function_resolve(function);
}
