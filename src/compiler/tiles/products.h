/* Matrix products, by plain loops, by mma.sync or by wgmma. The accumulator is always in registers. */
#pragma once

#include "compiler/tiles/context.h"

typedef enum ProductKind { PRODUCT_BY_THREADS, PRODUCT_BY_WARPS, PRODUCT_BY_WARPGROUPS } ProductKind;

typedef struct ProductOperand {
    PaddedShape shape;
    int depth_axis; /* K: 1 for the left operand, and 0 for the right. */
    int inner_axis; /* In shared memory. */
    Node *source;   /* The operand without its transposes. */
    bool is_transposed;
} ProductOperand;

typedef struct ProductPlan {
    ProductKind kind;
    ProductOperand operands[2];
    RegisterLayout layout;
    bool is_in_pipeline;
    /* The wgmma is still running when the next iteration of its loop starts, and the loop's result waits for it. */
    bool is_left_pending;
} ProductPlan;

/* With `feeds_product`, each warp gets whole rows if it can, so that the result can be a left operand as it is. */
ProductPlan *plan_product(TileLowering *l, Node *mma, bool feeds_product);
static inline int get_source_axis(const ProductOperand *operand) {
    return operand->inner_axis ^ operand->is_transposed;
}
/* Whether the plan adds the product to the accumulator in a separate step. */
bool adds_product_separately(const Node *mma);

/* Call compute_product_operands first. */
void compute_product_operands(TileLowering *l, const Node *mma);
void compute_product(TileLowering *l, const Node *mma, TileRegisters *result);
