/* Looking for a model by trying points. On success the trial is left in place. */
#ifndef SG_SOLVER_PROBE_H
#define SG_SOLVER_PROBE_H

#include "solver/witness.h"

/* A dozen or so points near the witness, moving only `symbols`. */
bool sg_probe_nearby(sg_solver *solver, sg_goal goal, const sg_list *symbols);

/* Many points at every scale, in a fixed pseudo-random order. */
bool sg_probe_widely(sg_solver *solver, sg_goal goal, const sg_list *symbols);

/* How many points the ranges of `symbols` hold; SG_INFINITY if too many to try. */
sg_int sg_probe_count_points(const sg_solver *solver, const sg_list *symbols);

/* Tries every value of `symbols`, if there are few enough, against the goal and `facts`. Those must
 * mention no other symbol. The other facts are not checked. */
sg_outcome sg_probe_exhaustively(sg_solver *solver, sg_goal goal, const sg_list *symbols,
                                 const sg_list *facts);

#endif
