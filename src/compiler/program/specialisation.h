/* The output of the compiler: C source for one program, target and set of assumptions. */
#pragma once

#include "abi/parameters.h"
#include "abi/tensor_maps.h"
#include "compiler/ir/ir.h"
#include "compiler/program/assumptions.h"

/* It points into its program, which must outlive it. */
typedef struct Specialisation {
    Arena arena;
    const char *source;
    size_t source_size;
    const char *symbol;
    LIST(PackedParameter) parameters; /* Only the components that the code reads. Each takes the low bytes. */
    size_t parameter_size;            /* Includes the kl_fault_port, which comes first if there are `sites`. */
    LIST(const RaiseSite *) sites;
    const bool *may_read, *may_write; /* By component, for addresses: whether the kernel may load or store there. */
    bool is_cooperative;
    bool prints;
    int branch_count;               /* The most branches and checks in any one function. */
    size_t shared_size;             /* The bytes of static shared memory. */
    const Assumptions *assumptions; /* The given assumptions that the code relies on; NULL if none. */
    LaunchGeometry geometry;        /* If it is not zero, it replaces the launch's. See targets/gpu/geometry.h. */
    int candidate_count;            /* For the same values, excluding the plain one. See Assumptions.candidate_index. */
    bool is_surely_faster;          /* The cost model puts it far ahead of the launch's own thread mapping. */
    LIST(RelationTerm) work_terms;  /* For a baseline that may be coarsened: see analysis/work_estimate.h. */
    LIST(const char *) notes;       /* Lines for explain(). */

    /* For a kernel that uses tiles. */
    int thread_count;                 /* Of the only block shape that its guards accept. */
    bool needs_architecture_features; /* It must be compiled for sm_90a. */
    bool pairs_blocks;                /* It is faster in clusters of two blocks along x: see tiles/block_pairs.h. */
    LIST(TensorMapSpec) tensor_maps;  /* They follow the other parameters. */
} Specialisation;

static inline bool has_own_geometry(const Specialisation *specialisation) { return specialisation->geometry.block[0]; }

/* Adds `site` to `specialisation->sites`, and returns its index. */
int add_raise_site(Specialisation *specialisation, const RaiseSite *site);
void specialisation_free(Specialisation *specialisation);
