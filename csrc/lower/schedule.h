/* Places a graph's size arithmetic and runtime asserts among its nodes.
 *
 * An assert goes to the first position at which its symbols are known, and its divisors known not
 * to be zero. Arithmetic goes to the first position that needs it, after the asserts there, so that
 * a divisor is checked before its use. */
#ifndef SG_LOWER_SCHEDULE_H
#define SG_LOWER_SCHEDULE_H

#include "env/env.h"
#include "lower/code.h"

typedef struct {
    sg_expr expr;
    int64_t position;
} sg_placed;

typedef SG_VECTOR(sg_placed) sg_placed_list;

/* A step of the code, or an assert on the value of one. */
typedef struct {
    int64_t position;
    uint32_t step;
    bool is_assert;
    uint32_t record;   /* of an assert */
    uint32_t sequence; /* the order within a position */
} sg_action;

typedef struct {
    sg_code code;                 /* its inputs are indices into `known` */
    SG_VECTOR(sg_action) actions; /* by position; every step is among them once */
    sg_expr unbound;              /* after SG_NO_VALUE, the symbol that is not known in time */
} sg_schedule;

/* `known` can be read from their positions on, and `uses` are needed by theirs. Every use, and each
 * symbol of an assert, is then in `code.step_of`. Free the schedule whether or not this succeeds.
 */
sg_status sg_schedule_build(sg_schedule *schedule, sg_env *env, const sg_placed_list *known,
                            const sg_placed_list *uses);
void sg_schedule_free(sg_schedule *schedule);

#endif
