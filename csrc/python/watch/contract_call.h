/* ContractCall: calls a function between the check of its arguments and that of its result.
 *
 * It holds one check program for each structure of arguments that has passed, and under each, one
 * for each structure of result. Programs are only ever added. A call that none of them passes goes
 * to the subclass in Python, which raises or adds a program:
 *
 *     _check_arguments(args, kwargs) -> (the function to call, token, sizes)
 *     _check_result(token, sizes, result)
 */
#ifndef SG_PYTHON_WATCH_CONTRACT_CALL_H
#define SG_PYTHON_WATCH_CONTRACT_CALL_H

#include "python/watch/watch.h"

enum { SG_CONTRACT_MAX_PROGRAMS = 32, SG_CONTRACT_MAX_CARRIED = 64 };

typedef struct {
    sg_program *arguments; /* its outputs are the `given` values of the results' programs */
    PyObject *token;       /* None if the result is not checked */
    uint32_t result_count;
    sg_program *results[SG_CONTRACT_MAX_PROGRAMS];
} sg_contract_form;

typedef struct {
    PyObject_HEAD vectorcallfunc vectorcall;
    PyObject *function;
    sg_binder *binder;
    uint32_t form_count;
    sg_contract_form *forms[SG_CONTRACT_MAX_PROGRAMS];
} sg_contract_call;

extern PyType_Spec sg_contract_call_spec;

bool sg_contract_check(PyObject *object);

/* Whether one of the programs passes these values, one for each parameter: 1, 0, or -1. */
int sg_contract_admits(sg_contract_call *self, PyObject *const *values);

#endif
