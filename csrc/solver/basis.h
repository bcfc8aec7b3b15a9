/* A basis numbers atoms as variables, to turn expressions into forms and back.
 *
 * It lives in scratch memory. Bases nest, and close in the reverse order of opening. */
#ifndef SG_SOLVER_BASIS_H
#define SG_SOLVER_BASIS_H

#include "solver/state.h"

typedef struct {
    sg_solver *solver;
    sg_cursor mark;
    uint32_t size, capacity; /* `size` is one more than the last variable */
    sg_expr *atoms;          /* these three are by variable */
    sg_span *spans;
    uint32_t *outer_numbers;
} sg_basis;

sg_basis sg_basis_open(sg_solver *solver);
/* Releases all scratch memory taken since opening. */
void sg_basis_close(sg_basis *basis);

/* These two give 0 if there is no room. An opaque condition is a variable that is 0 or 1. */
uint32_t sg_basis_variable(sg_basis *basis, sg_expr atom);
uint32_t sg_basis_fresh_variable(sg_basis *basis, sg_span span);

const sg_form *sg_basis_form(sg_basis *basis, sg_expr e);
/* SG_NONE if it cannot be built. The form must have no fresh variable. */
sg_expr sg_basis_expr(const sg_basis *basis, const sg_form *p);

#endif
