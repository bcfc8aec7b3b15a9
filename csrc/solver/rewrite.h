/* Rewriting under the facts, by replacements and intervals alone: no search. */
#ifndef SG_SOLVER_REWRITE_H
#define SG_SOLVER_REWRITE_H

#include "solver/state.h"

typedef sg_expr (*sg_rewriter)(sg_solver *solver, sg_expr e);

/* An expression that equals `e` in every model. Neither gives SG_NONE. */
sg_expr sg_rewrite(sg_solver *solver, sg_expr e);
sg_expr sg_rewrite_arguments(sg_solver *solver, sg_expr e, sg_rewriter rewriter);

/* The max `node` without the arguments that `is_needless` finds among those still kept. */
typedef bool (*sg_needless_test)(sg_solver *solver, const sg_expr *args, uint32_t count,
                                 uint32_t index);
sg_expr sg_rewrite_max(sg_solver *solver, const sg_node *node, sg_needless_test is_needless);

#endif
