/* Checked arithmetic on the core's one integer type.
 *
 * An sg_int lies in [-SG_INT_MAX, SG_INT_MAX], so negation and abs never overflow. The checked
 * operations give false for a result outside that range. */
#ifndef SG_EXPR_INTEGER_H
#define SG_EXPR_INTEGER_H

#include <stdbool.h>
#include <stdint.h>

__extension__ typedef __int128 sg_int;
__extension__ typedef unsigned __int128 sg_uint;

#define SG_INT_MAX ((sg_int)(~(sg_uint)0 >> 1))

static inline bool sg_int_is_small(sg_int a) {
    return a >= -INT64_MAX && a <= INT64_MAX;
}

static inline sg_int sg_int_abs(sg_int a) {
    return a < 0 ? -a : a;
}

static inline bool sg_int_add(sg_int a, sg_int b, sg_int *sum) {
    return !__builtin_add_overflow(a, b, sum) && *sum >= -SG_INT_MAX;
}

static inline bool sg_int_sub(sg_int a, sg_int b, sg_int *difference) {
    return sg_int_add(a, -b, difference);
}

static inline bool sg_int_mul(sg_int a, sg_int b, sg_int *product) {
    return !__builtin_mul_overflow(a, b, product) && *product >= -SG_INT_MAX;
}

/* Python's a // b, for b != 0. */
static inline sg_int sg_int_floordiv(sg_int a, sg_int b) {
    sg_int quotient = sg_int_is_small(a) && sg_int_is_small(b) ? (int64_t)a / (int64_t)b : a / b;
    return quotient - ((a < 0) != (b < 0) && quotient * b != a);
}

static inline sg_int sg_int_ceildiv(sg_int a, sg_int b) {
    return -sg_int_floordiv(-a, b);
}

/* Python's a % b, for b != 0. The product may wrap, but the difference fits. */
static inline sg_int sg_int_mod(sg_int a, sg_int b) {
    return (sg_int)((sg_uint)a - (sg_uint)b * (sg_uint)sg_int_floordiv(a, b));
}

/* Never negative; gcd(0, 0) is 0. */
sg_int sg_int_gcd(sg_int a, sg_int b);

#define SG_INT_TEXT_SIZE 41

/* Writes decimal text somewhere in `buffer` and returns its start. */
const char *sg_int_format(sg_int a, char buffer[SG_INT_TEXT_SIZE]);

#endif
