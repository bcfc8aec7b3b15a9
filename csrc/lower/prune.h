/* Leaving out the checks that the others imply. */
#ifndef SG_LOWER_PRUNE_H
#define SG_LOWER_PRUNE_H

#include "lower/plan.h"

/* Marks the redundant checks of a plan that is in its final order, and takes from the excuses the
 * cases that cannot arise. */
sg_status sg_prune_checks(sg_plan *plan, sg_env *env, const sg_plan_request *request);

#endif
