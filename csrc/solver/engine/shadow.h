/* Fourier-Motzkin projection of a variable out of a tidy system.
 *
 * The real shadow holds every point that has a real value of the variable above it, and the dark
 * shadow only points that surely have an integer one. Where the two agree, projection is exact. */
#ifndef SG_SOLVER_SHADOW_H
#define SG_SOLVER_SHADOW_H

#include "solver/engine/system.h"

typedef enum { SG_REAL_SHADOW, SG_DARK_SHADOW } sg_shadow;

/* The variable must be in no product. */
void sg_shadow_project(sg_work *work, sg_system *system, uint32_t variable, sg_shadow shadow);

/* Projects out one or more variables that are in no product, exactly, each adding at most
 * `max_growth` rows. If there is none, gives false and in `*inexact` the best other one, or 0. */
bool sg_shadow_project_exactly(sg_problem *problem, sg_system *system, int64_t max_growth,
                               uint32_t *inexact);

#endif
