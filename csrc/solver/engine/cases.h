/* Formulas over rows, solved by splitting a disjunction only when a solution breaks it. */
#ifndef SG_SOLVER_CASES_H
#define SG_SOLVER_CASES_H

#include "solver/engine/system.h"

typedef enum { SG_FORMULA_ROW, SG_FORMULA_ALL, SG_FORMULA_ANY } sg_formula_kind;

/* NULL stands for a formula that could not be built, and counts as true. */
typedef struct sg_formula {
    sg_formula_kind kind;
    uint32_t count;
    const sg_form *form;
    sg_span span;
    const struct sg_formula *parts[];
} sg_formula;

const sg_formula *sg_formula_row(sg_work *work, const sg_form *form, sg_span span);
/* The caller fills in the parts. */
sg_formula *sg_formula_new(sg_work *work, sg_formula_kind kind, uint32_t count);
const sg_formula *sg_formula_pair(sg_work *work, sg_formula_kind kind, const sg_formula *a,
                                  const sg_formula *b);

/* A conjunction of rows and of disjunctions that are still open. Empty when zeroed. */
typedef struct {
    sg_system system;
    struct sg_choice *choices;
} sg_cases;

void sg_cases_require(sg_work *work, sg_cases *cases, const sg_formula *formula,
                      sg_reasons reasons);

/* Sets `*used_products` if the linear relaxation was not enough. */
sg_outcome sg_cases_solve(sg_problem *problem, sg_cases *cases, bool has_products,
                          bool *used_products);

#endif
