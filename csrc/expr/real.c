/* Python's float arithmetic, to the last bit and the sign of zero. */
#include "expr/real.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define INT_LIMIT 0x1p127

/* Rounding to more digits than this changes no float; to fewer than the other gives zero. */
enum { MOST_DIGITS = 323, FEWEST_DIGITS = -308, LARGEST_POWER_OF_TEN = 38 };

static double as_double(sg_value value) {
    return value.type == SG_TYPE_FLOAT ? value.real : (double)value.integer;
}

static sg_order order_of(bool less, bool greater) {
    return less ? SG_LESS : greater ? SG_GREATER : SG_SAME;
}

static sg_order compare_int_to_float(sg_int a, double b) {
    if (fabs(b) >= INT_LIMIT) {
        return order_of(b > 0, b < 0);
    }
    double whole = trunc(b);
    sg_int integer = (sg_int)whole;
    return a != integer ? order_of(a<integer, a> integer) : order_of(whole<b, whole> b);
}

sg_order sg_real_compare(sg_value a, sg_value b) {
    if (a.type != SG_TYPE_FLOAT && b.type != SG_TYPE_FLOAT) {
        return order_of(a.integer<b.integer, a.integer> b.integer);
    }
    if (isnan(as_double(a)) || isnan(as_double(b))) {
        return SG_UNORDERED;
    }
    if (a.type != SG_TYPE_FLOAT) {
        return compare_int_to_float(a.integer, b.real);
    }
    if (b.type != SG_TYPE_FLOAT) {
        return compare_int_to_float(-b.integer, -a.real);
    }
    return order_of(a.real<b.real, a.real> b.real);
}

sg_status sg_real_to_int(sg_op op, double x, sg_int *result) {
    if (!isfinite(x)) {
        return isnan(x) ? SG_DOMAIN : SG_RANGE;
    }
    if (fabs(x) >= INT_LIMIT) {
        return SG_OVERFLOW;
    }
    *result = (sg_int)(op == SG_OP_FLOOR   ? floor(x)
                       : op == SG_OP_CEIL  ? ceil(x)
                       : op == SG_OP_TRUNC ? trunc(x)
                                           : nearbyint(x));
    return SG_OK;
}

/* Correctly rounded: long division to more bits than a float has, the last of them sticky. */
static double divide_ints(sg_int a, sg_int b) {
    const sg_uint exact = (sg_uint)1 << 53;
    sg_uint dividend = (sg_uint)sg_int_abs(a);
    sg_uint divisor = (sg_uint)sg_int_abs(b);
    if (a == 0 || (dividend <= exact && divisor <= exact)) {
        return (double)a / (double)b;
    }
    sg_uint quotient = dividend / divisor;
    sg_uint remainder = dividend % divisor;
    int exponent = 0;
    for (; quotient < exact << 2; exponent--) {
        remainder <<= 1;
        quotient = 2 * quotient + (remainder >= divisor);
        remainder -= remainder >= divisor ? divisor : 0;
    }
    double magnitude = ldexp((double)(quotient | (remainder != 0)), exponent);
    return (a < 0) != (b < 0) ? -magnitude : magnitude;
}

static bool remainder_has_wrong_sign(double remainder, double b) {
    return remainder != 0 && (b < 0) != (remainder < 0);
}

static double modulo(double a, double b) {
    double remainder = fmod(a, b);
    if (remainder == 0) {
        return copysign(0, b);
    }
    return remainder_has_wrong_sign(remainder, b) ? remainder + b : remainder;
}

static double floor_divide(double a, double b) {
    double remainder = fmod(a, b);
    double quotient = (a - remainder) / b;
    if (remainder_has_wrong_sign(remainder, b)) {
        quotient -= 1;
    }
    if (quotient == 0) {
        return copysign(0, a / b);
    }
    double below = floor(quotient); /* the division was exact but for rounding */
    return quotient - below > 0.5 ? below + 1 : below;
}

static sg_status power(double a, double b, double *result) {
    *result = pow(a, b);
    if (!isfinite(a) || !isfinite(b) || isfinite(*result)) {
        return SG_OK;
    }
    return a == 0 ? SG_ZERO_DIVISION : isnan(*result) ? SG_DOMAIN : SG_RANGE;
}

static sg_status round_to_tens(double x, int zeros, double *result) {
    sg_int unit = 1;
    for (int i = 0; i < zeros && i < LARGEST_POWER_OF_TEN; i++) {
        unit *= 10;
    }
    sg_int whole;
    SG_TRY(sg_real_to_int(SG_OP_TRUNC, fabs(x), &whole));
    sg_int units = whole / unit;
    sg_int rest = whole % unit;
    units += rest > unit / 2 || (rest == unit / 2 && (trunc(x) != x || units % 2 == 1));
    if (!sg_int_mul(zeros > LARGEST_POWER_OF_TEN ? 0 : units, unit, &whole)) {
        return SG_OVERFLOW;
    }
    *result = copysign((double)whole, x);
    return SG_OK;
}

static sg_status round_to_digits(double x, sg_int digits, double *result) {
    if (!isfinite(x) || digits > MOST_DIGITS || digits < FEWEST_DIGITS) {
        *result = isfinite(x) && digits < 0 ? copysign(0, x) : x;
        return SG_OK;
    }
    if (digits < 0) {
        return round_to_tens(x, (int)-digits, result);
    }
    char text[MOST_DIGITS - FEWEST_DIGITS + 16];
    (void)snprintf(text, sizeof text, "%.*f", (int)digits, x);
    *result = strtod(text, NULL);
    return SG_OK;
}

static sg_status call_math(sg_op op, double x, double *result) {
    static double (*const FUNCTIONS[SG_OP_COUNT])(double) = {
        [SG_OP_SQRT] = sqrt,   [SG_OP_EXP] = exp,   [SG_OP_LOG] = log,   [SG_OP_LOG2] = log2,
        [SG_OP_LOG10] = log10, [SG_OP_SIN] = sin,   [SG_OP_COS] = cos,   [SG_OP_TAN] = tan,
        [SG_OP_ASIN] = asin,   [SG_OP_ACOS] = acos, [SG_OP_ATAN] = atan, [SG_OP_SINH] = sinh,
        [SG_OP_COSH] = cosh,   [SG_OP_TANH] = tanh, [SG_OP_ABS] = fabs,
    };
    if (!FUNCTIONS[op]) {
        return SG_DOMAIN;
    }
    *result = FUNCTIONS[op](x);
    if (isnan(*result) && !isnan(x)) {
        return SG_DOMAIN;
    }
    if (isinf(*result) && isfinite(x)) {
        return x == 0 ? SG_DOMAIN : SG_RANGE;
    }
    return SG_OK;
}

static sg_status divide(sg_op op, const sg_value *operands, double *result) {
    double a = as_double(operands[0]);
    double b = as_double(operands[1]);
    if (b == 0) {
        return SG_ZERO_DIVISION;
    }
    if (op != SG_OP_TRUEDIV) {
        *result = op == SG_OP_MOD ? modulo(a, b) : floor_divide(a, b);
    } else if (operands[0].type == SG_TYPE_FLOAT || operands[1].type == SG_TYPE_FLOAT) {
        *result = a / b;
    } else {
        *result = divide_ints(operands[0].integer, operands[1].integer);
    }
    return SG_OK;
}

sg_status sg_real_apply(sg_op op, const sg_value *operands, double *result) {
    double a = as_double(operands[0]);
    double b = sg_op_arity(op) == 2 ? as_double(operands[1]) : 0;
    switch (op) {
    case SG_OP_ADD:
        *result = a + b;
        return SG_OK;
    case SG_OP_SUB:
        *result = a - b;
        return SG_OK;
    case SG_OP_MUL:
        *result = a * b;
        return SG_OK;
    case SG_OP_TRUEDIV:
    case SG_OP_FLOORDIV:
    case SG_OP_MOD:
        return divide(op, operands, result);
    case SG_OP_POW:
        return power(a, b, result);
    case SG_OP_MIN:
        *result = b < a ? b : a;
        return SG_OK;
    case SG_OP_MAX:
        *result = b > a ? b : a;
        return SG_OK;
    case SG_OP_ROUND_DIGITS:
        return round_to_digits(a, operands[1].integer, result);
    case SG_OP_COPYSIGN:
        *result = copysign(a, b);
        return SG_OK;
    case SG_OP_NEG:
        *result = -a;
        return SG_OK;
    case SG_OP_FLOAT:
        *result = a;
        return SG_OK;
    default:
        return call_math(op, a, result);
    }
}
