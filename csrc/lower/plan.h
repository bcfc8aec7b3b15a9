/* The guard plan: all that an environment asks of a call, as conditions on the call's inputs.
 *
 * The plan has an arena of its own, in which symbol i is input i. Both the guard strings and the
 * check program are made from its checks, which is why they agree. Taken in order, no check divides
 * by zero: those that divide come last, after the checks on their divisors. */
#ifndef SG_LOWER_PLAN_H
#define SG_LOWER_PLAN_H

#include "env/env.h"
#include "expr/view.h"

typedef enum { SG_INPUT_SIZE, SG_INPUT_SCALAR, SG_INPUT_STRIDE, SG_INPUT_OFFSET } sg_input_kind;

/* A number read from a call, and the expression that it has to equal. */
typedef struct {
    sg_input_kind kind;
    sg_expr expr;
    int32_t axis; /* negative if counted from the end */
    /* Of a stride: where its array's shape lies in `shapes`. */
    uint32_t shape, rank;
} sg_input;

/* In the expressions of the environment. */
typedef struct {
    SG_VECTOR(sg_input) inputs;
    sg_exprs shapes;
    sg_exprs outputs; /* further values to compute from the inputs */
} sg_plan_request;

typedef enum {
    SG_CAUSE_INPUT, /* the index is that of an input */
    SG_CAUSE_GUARD, /* counting the environment's guards from 0 */
    SG_CAUSE_RANGE, /* of a symbol of the environment */
} sg_cause_kind;

typedef struct {
    sg_cause_kind kind;
    uint32_t index;
} sg_cause;

#define SG_NO_SUBJECT UINT32_MAX

typedef struct {
    sg_expr condition;
    sg_expr excuse; /* the check passes if this holds; SG_FALSE but for strides */
    sg_cause cause;
    /* Unless there is no subject, the condition says that this input equals `value`. */
    uint32_t subject;
    sg_expr value;
    uint32_t sequence;
    bool may_raise;
    bool redundant;
    bool shares_symbols; /* it might imply other checks, or follow from them */
} sg_check;

/* Must not move once built. */
typedef struct {
    sg_arena arena;
    SG_VECTOR(sg_check) checks;
    sg_exprs outputs;
    sg_expr unbound; /* after SG_NO_VALUE, the environment's symbol that no input gives */
} sg_plan;

/* Free the plan whether or not this succeeds. A zeroed plan may be freed too. It may outlive the
 * environment, but not the host. */
sg_status sg_plan_build(sg_plan *plan, const sg_host *host, sg_env *env,
                        const sg_plan_request *request);
void sg_plan_free(sg_plan *plan);
void sg_plan_request_free(const sg_host *host, sg_plan_request *request);

/* Appends the check as a Python expression. `names` gives the text of an input. */
sg_status sg_plan_print(sg_plan *plan, const sg_check *check, sg_name_source names, void *context,
                        sg_text *text);

#endif
