/* Interned expressions.
 *
 * Equal handles of one arena mean equal expressions. A node never moves or changes, and lives as
 * long as its arena. Its arguments have smaller handles than it has. Subexpressions are shared, so
 * a walk that does not remember what it has seen can take exponential time.
 *
 * An integer is a polynomial: a constant plus multiples of monomials. A monomial is an atom or a
 * product of atoms. a % b is a - b*(a//b), and min(a, b) is -max(-a, -b). A condition is in
 * negation normal form.
 *
 * A constructor that fails gives SG_NONE and leaves the reason in the arena. Given SG_NONE it
 * gives SG_NONE, so calls nest and only the outermost needs sg_expr_status. Constructors know no
 * facts, except that they take every divisor to be nonzero: whoever divides must see to that. */
#ifndef SG_EXPR_EXPR_H
#define SG_EXPR_EXPR_H

#include "expr/value.h"

#define SG_MAX_DEPTH 500         /* nodes from an expression down to a leaf */
#define SG_MAX_TERMS 1000000     /* terms of a sum; arguments of max, and, or */
#define SG_MAX_EXPANSION 100000  /* terms made by multiplying two sums out */
#define SG_MAX_DEGREE 128        /* atoms in a product */
#define SG_MAX_ARENA (1UL << 30) /* bytes of nodes in one arena */
#define SG_MAX_TEXT (1UL << 22)  /* bytes of printed text */

typedef uint32_t sg_expr;
typedef SG_VECTOR(sg_expr) sg_exprs;

/* The handles that every arena starts with. */
enum { SG_NONE, SG_FALSE, SG_TRUE, SG_ZERO, SG_ONE };

typedef enum {
    SG_POLY,     /* constant + the sum of coefficients[i]*args[i]; never a lone monomial */
    SG_PRODUCT,  /* two or more atoms in rising order, repeated for powers */
    SG_SYMBOL,   /* an int (an atom) or a float */
    SG_FLOORDIV, /* atom: args[0] // args[1]; a constant divisor is at least 2 */
    SG_MAX,      /* atom: the greatest of two or more args */
    SG_ITE,      /* args[1] if args[0] else args[2]; an int (an atom) or a float */
    SG_OPAQUE,   /* sg_value_apply(op, args); an int (an atom), a float or a condition */
    SG_REAL,     /* a float constant */
    SG_BOOL,     /* SG_TRUE or SG_FALSE */
    SG_GE,       /* args[0] >= 0; its coefficients have gcd 1 */
    SG_EQ,       /* args[0] == 0; likewise, and the first is positive */
    SG_NE,       /* args[0] != 0; likewise */
    SG_AND,      /* two or more args */
    SG_OR,       /* two or more args */
    SG_NOT,      /* of an opaque condition only */
} sg_kind;

/* A node has the flags of everything below it. */
enum {
    SG_HAS_UNHINTED = 1,  /* a symbol without a hint */
    SG_HAS_OBLIVIOUS = 2, /* an oblivious size */
    SG_HAS_OPAQUE = 4,    /* a float or an opaque node */
    SG_HAS_NONLINEAR = 8, /* a product, or a divisor that is not constant */
};

typedef struct {
    uint8_t kind;  /* sg_kind */
    uint8_t type;  /* sg_type */
    uint8_t op;    /* sg_op, of SG_OPAQUE; of SG_MAX, SG_OP_MIN if it reads better negated */
    uint8_t flags; /* SG_HAS_* */
    uint32_t depth;
    uint32_t count; /* of args */
    sg_expr self;
    const sg_expr *args;
    const sg_int *coefficients; /* of SG_POLY, none of them 0 */
    union {
        sg_int constant; /* of SG_POLY */
        double real;     /* of SG_REAL */
        uint32_t symbol; /* of SG_SYMBOL: its index, counted from 0 in order of creation */
    };
} sg_node;

typedef struct {
    const sg_host *host;
    SG_VECTOR(const sg_node *) nodes; /* by handle */
    sg_exprs symbols;                 /* by index */
    sg_status failure;
    uint32_t depth; /* of the deepest node */

    /* Private. */
    struct sg_intern_slot *table;
    uint32_t table_size;
    struct sg_chunk *chunk;
    size_t chunk_used, chunk_size, total_size;
    sg_map negations;
} sg_arena;

/* Free the arena whether or not this succeeds. */
sg_status sg_arena_init(sg_arena *arena, const sg_host *host);
void sg_arena_free(sg_arena *arena);

/* SG_OK, or for SG_NONE the reason of the latest failure. */
static inline sg_status sg_expr_status(const sg_arena *arena, sg_expr e) {
    if (e != SG_NONE) {
        return SG_OK;
    }
    return arena->failure == SG_OK ? SG_NO_MEMORY : arena->failure;
}

static inline sg_expr sg_expr_fail(sg_arena *arena, sg_status reason) {
    arena->failure = reason;
    return SG_NONE;
}

/* Reading. */

static inline const sg_node *sg_expr_node(const sg_arena *arena, sg_expr e) {
    return arena->nodes.items[e];
}

typedef struct {
    sg_int constant;
    uint32_t count;
    const sg_int *coefficients;
    const sg_expr *monomials; /* in rising order */
} sg_poly;

/* Any integer as a polynomial. The pointers last as long as the arena. */
sg_poly sg_expr_poly(const sg_arena *arena, sg_expr e);
/* The atoms of a monomial: itself, unless it is a product. */
const sg_expr *sg_expr_factors(const sg_arena *arena, sg_expr monomial, uint32_t *count);
/* Whether `e` is a constant integer, and which. */
bool sg_expr_as_int(const sg_arena *arena, sg_expr e, sg_int *value);
/* Whether `e` is a constant of any type, and which. */
bool sg_expr_as_value(const sg_arena *arena, sg_expr e, sg_value *value);

/* Leaves. */

/* A new int or float symbol. `flags` may hold SG_HAS_UNHINTED or SG_HAS_OBLIVIOUS. */
sg_expr sg_expr_symbol(sg_arena *arena, sg_type type, unsigned flags);
sg_expr sg_expr_int(sg_arena *arena, sg_int value);
sg_expr sg_expr_constant(sg_arena *arena, sg_value value);

/* Integers from integers. */

sg_expr sg_expr_add(sg_arena *arena, sg_expr a, sg_expr b);
sg_expr sg_expr_sub(sg_arena *arena, sg_expr a, sg_expr b);
sg_expr sg_expr_neg(sg_arena *arena, sg_expr a);
/* factor*a + offset */
sg_expr sg_expr_affine(sg_arena *arena, sg_int factor, sg_expr a, sg_int offset);
sg_expr sg_expr_mul(sg_arena *arena, sg_expr a, sg_expr b);
/* Of atoms in any order; SG_ONE for none. */
sg_expr sg_expr_product(sg_arena *arena, const sg_expr *atoms, uint32_t count);
sg_expr sg_expr_floordiv(sg_arena *arena, sg_expr a, sg_expr b);
sg_expr sg_expr_mod(sg_arena *arena, sg_expr a, sg_expr b);
/* Of one or more. */
sg_expr sg_expr_max(sg_arena *arena, const sg_expr *args, uint32_t count);
sg_expr sg_expr_min(sg_arena *arena, const sg_expr *args, uint32_t count);

/* Builds a sum without interning the partial sums. Start with sg_sum_init; do not copy it; end
 * with sg_sum_finish, which frees it and reports any failure along the way. */
typedef struct {
    sg_int coefficient;
    sg_expr monomial;
} sg_term;

typedef struct {
    sg_arena *arena;
    sg_status status;
    sg_int constant;
    sg_term *terms;
    uint32_t count, capacity;
    sg_term first_terms[4];
} sg_sum;

void sg_sum_init(sg_sum *sum, sg_arena *arena);
/* Optional: makes room for so many more terms at once. */
void sg_sum_reserve(sg_sum *sum, uint32_t terms);
/* Adds factor*e for any integer e; SG_ONE adds a constant. */
void sg_sum_add(sg_sum *sum, sg_int factor, sg_expr e);
sg_expr sg_sum_finish(sg_sum *sum);

/* Conditions. */

/* p >= 0, p == 0 or p != 0, for SG_GE, SG_EQ or SG_NE. */
sg_expr sg_expr_relation(sg_arena *arena, sg_kind kind, sg_expr p);
/* Of two integers; `op` is one of SG_OP_EQ to SG_OP_GE. */
sg_expr sg_expr_compare(sg_arena *arena, sg_op op, sg_expr a, sg_expr b);
sg_expr sg_expr_not(sg_arena *arena, sg_expr condition);
sg_expr sg_expr_and(sg_arena *arena, sg_expr a, sg_expr b);
sg_expr sg_expr_or(sg_arena *arena, sg_expr a, sg_expr b);
/* SG_AND or SG_OR of any number of conditions. */
sg_expr sg_expr_junction(sg_arena *arena, sg_kind kind, const sg_expr *args, uint32_t count);

/* Any type. */

/* `a` and `b` have one type. */
sg_expr sg_expr_ite(sg_arena *arena, sg_expr condition, sg_expr a, sg_expr b);
/* Python's `op` of operands of any types that it takes: one of the above where there is one, else
 * an opaque node. In arithmetic a condition counts as 0 or 1. */
sg_expr sg_expr_apply(sg_arena *arena, sg_op op, const sg_expr *operands);
/* The node `e` with its arguments exchanged for `args`, normalised afresh. */
sg_expr sg_expr_rebuild(sg_arena *arena, sg_expr e, const sg_expr *args);

#endif
