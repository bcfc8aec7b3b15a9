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

#include "python/module.h"

extern PyType_Spec sg_contract_call_spec;

#endif
