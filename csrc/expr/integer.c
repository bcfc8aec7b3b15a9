#include "expr/integer.h"

sg_int sg_int_gcd(sg_int a, sg_int b) {
    a = sg_int_abs(a);
    b = sg_int_abs(b);
    while (b != 0) {
        if (b == 1) {
            return 1;
        }
        sg_int remainder = sg_int_mod(a, b);
        a = b;
        b = remainder;
    }
    return a;
}

const char *sg_int_format(sg_int a, char buffer[SG_INT_TEXT_SIZE]) {
    char *start = buffer + SG_INT_TEXT_SIZE - 1;
    *start = '\0';
    sg_int rest = sg_int_abs(a);
    do {
        *--start = (char)('0' + (int)sg_int_mod(rest, 10));
        rest = sg_int_floordiv(rest, 10);
    } while (rest != 0);
    if (a < 0) {
        *--start = '-';
    }
    return start;
}
