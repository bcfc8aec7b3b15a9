/* Prints views as Python source. What is still to be written waits on a stack of our own, so the
 * C stack stays shallow. */
#include "expr/view.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Python's precedences, except that // and % rank below *, so that a mix of them is bracketed. */
typedef enum {
    RANK_ANY,
    RANK_OR,
    RANK_AND,
    RANK_NOT,
    RANK_COMPARISON,
    RANK_BITOR,
    RANK_BITXOR,
    RANK_BITAND,
    RANK_SHIFT,
    RANK_SUM,
    RANK_DIVISION,
    RANK_PRODUCT,
    RANK_UNARY,
    RANK_POWER,
    RANK_ATOM,
} rank;

/* An operator is written as `before`, the operands with `between` them, and `after`. */
typedef struct {
    const char *before, *between, *after;
    rank own, left, right; /* an operand of lower rank than asked is bracketed */
} notation;

#define INFIX(text, own, left, right) {"", text, "", own, left, right}
#define CALL(name) {name "(", ", ", ")", RANK_ATOM, RANK_ANY, RANK_ANY}
#define MATH(name) CALL("__import__('math')." name)
#define COMPARISON(text) INFIX(text, RANK_COMPARISON, RANK_SUM, RANK_SUM)

static const notation NOTATIONS[SG_OP_COUNT] = {
    [SG_OP_ITE] = INFIX("", RANK_ANY, RANK_OR, RANK_OR),
    [SG_OP_ADD] = INFIX(" + ", RANK_SUM, RANK_SUM, RANK_DIVISION),
    [SG_OP_SUB] = INFIX(" - ", RANK_SUM, RANK_SUM, RANK_DIVISION),
    [SG_OP_MUL] = INFIX("*", RANK_PRODUCT, RANK_PRODUCT, RANK_UNARY),
    [SG_OP_TRUEDIV] = INFIX("/", RANK_PRODUCT, RANK_PRODUCT, RANK_UNARY),
    [SG_OP_FLOORDIV] = INFIX("//", RANK_DIVISION, RANK_UNARY, RANK_UNARY),
    [SG_OP_MOD] = INFIX(" % ", RANK_DIVISION, RANK_UNARY, RANK_UNARY),
    [SG_OP_POW] = INFIX("**", RANK_POWER, RANK_ATOM, RANK_UNARY),
    [SG_OP_LSHIFT] = INFIX(" << ", RANK_SHIFT, RANK_PRODUCT, RANK_PRODUCT),
    [SG_OP_RSHIFT] = INFIX(" >> ", RANK_SHIFT, RANK_PRODUCT, RANK_PRODUCT),
    [SG_OP_BITAND] = INFIX(" & ", RANK_BITAND, RANK_PRODUCT, RANK_PRODUCT),
    [SG_OP_BITOR] = INFIX(" | ", RANK_BITOR, RANK_PRODUCT, RANK_PRODUCT),
    [SG_OP_BITXOR] = INFIX(" ^ ", RANK_BITXOR, RANK_PRODUCT, RANK_PRODUCT),
    [SG_OP_MIN] = CALL("min"),
    [SG_OP_MAX] = CALL("max"),
    [SG_OP_ROUND_DIGITS] = CALL("round"),
    [SG_OP_COPYSIGN] = MATH("copysign"),
    [SG_OP_EQ] = COMPARISON(" == "),
    [SG_OP_NE] = COMPARISON(" != "),
    [SG_OP_LT] = COMPARISON(" < "),
    [SG_OP_LE] = COMPARISON(" <= "),
    [SG_OP_GT] = COMPARISON(" > "),
    [SG_OP_GE] = COMPARISON(" >= "),
    [SG_OP_AND] = INFIX(" and ", RANK_AND, RANK_AND, RANK_AND),
    [SG_OP_OR] = INFIX(" or ", RANK_OR, RANK_NOT, RANK_NOT),
    [SG_OP_NOT] = {"not ", "", "", RANK_NOT, RANK_ATOM, RANK_ANY},
    [SG_OP_NEG] = {"-", "", "", RANK_UNARY, RANK_POWER, RANK_ANY},
    [SG_OP_ABS] = CALL("abs"),
    [SG_OP_FLOAT] = CALL("float"),
    [SG_OP_FLOOR] = MATH("floor"),
    [SG_OP_CEIL] = MATH("ceil"),
    [SG_OP_TRUNC] = CALL("int"),
    [SG_OP_ROUND] = CALL("round"),
    [SG_OP_BIT_LENGTH] = CALL("int.bit_length"),
    [SG_OP_SQRT] = MATH("sqrt"),
    [SG_OP_EXP] = MATH("exp"),
    [SG_OP_LOG] = MATH("log"),
    [SG_OP_LOG2] = MATH("log2"),
    [SG_OP_LOG10] = MATH("log10"),
    [SG_OP_SIN] = MATH("sin"),
    [SG_OP_COS] = MATH("cos"),
    [SG_OP_TAN] = MATH("tan"),
    [SG_OP_ASIN] = MATH("asin"),
    [SG_OP_ACOS] = MATH("acos"),
    [SG_OP_ATAN] = MATH("atan"),
    [SG_OP_SINH] = MATH("sinh"),
    [SG_OP_COSH] = MATH("cosh"),
    [SG_OP_TANH] = MATH("tanh"),
};

/* Text to write, then an expression unless that is SG_NONE. */
typedef struct {
    const char *text;
    sg_expr expr;
    rank least;
    sg_op chain; /* the associative operation that it is an operand of, else SG_OP_CONST */
} task;

typedef struct {
    sg_arena *arena;
    sg_name_source names;
    void *context;
    sg_text *text;
    SG_VECTOR(task) tasks;
} printer;

static sg_status write_text(printer *print, const char *text) {
    return sg_text_append(print->arena->host, print->text, text);
}

static void push(printer *print, const char *text, sg_expr e, rank least, sg_op chain) {
    print->tasks.items[print->tasks.count++] = (task){text, e, least, chain};
}

/* The fewest digits, from 15 up, that read back as `x`. */
static const char *format_float(double x, char buffer[SG_INT_TEXT_SIZE]) {
    if (!isfinite(x)) {
        const char *positive = isnan(x) ? "-float('nan')" : "-float('inf')";
        return signbit(x) ? positive : positive + 1;
    }
    int digits = 15;
    do {
        (void)snprintf(buffer, SG_INT_TEXT_SIZE, "%.*g", digits++, x);
    } while (digits <= 17 && strtod(buffer, NULL) != x);
    char *point = buffer + strspn(buffer, "-0123456789");
    if (*point == '\0') {
        memcpy(point, ".0", sizeof ".0");
    } else if (*point != 'e') {
        *point = '.'; /* whatever the locale's is */
    }
    return buffer;
}

static sg_status write_constant(printer *print, const task *next) {
    char buffer[SG_INT_TEXT_SIZE];
    sg_value value = sg_value_int(0);
    sg_expr_as_value(print->arena, next->expr, &value);
    const char *text = value.type == SG_TYPE_FLOAT ? format_float(value.real, buffer)
                       : value.type == SG_TYPE_INT ? sg_int_format(value.integer, buffer)
                       : value.integer             ? "True"
                                                   : "False";
    bool bracket = text[0] == '-' && next->least > RANK_UNARY;
    SG_TRY(write_text(print, bracket ? "(" : ""));
    SG_TRY(write_text(print, text));
    return write_text(print, bracket ? ")" : "");
}

static bool is_associative(sg_op op) {
    return op == SG_OP_ADD || op == SG_OP_MUL || op == SG_OP_MIN || op == SG_OP_MAX ||
           op == SG_OP_OR;
}

/* Queues the operation's parts, last first. Floats keep every bracket; ints need fewer. */
static sg_status expand(printer *print, const task *next, const sg_view *view) {
    bool exact = sg_expr_node(print->arena, next->expr)->type != SG_TYPE_FLOAT;
    notation form = NOTATIONS[view->op];
    sg_op left_chain = exact && is_associative(view->op) ? view->op : SG_OP_CONST;
    sg_op right_chain = exact && view->op == SG_OP_SUB ? SG_OP_SUB : left_chain;
    if (view->op == SG_OP_ADD && next->chain == SG_OP_SUB) { /* a - (b + c) is a - b - c */
        form = (notation)INFIX(" - ", RANK_ATOM, RANK_DIVISION, RANK_DIVISION);
        left_chain = right_chain = SG_OP_SUB;
    } else if (left_chain != SG_OP_CONST && next->chain == left_chain) {
        form.before = form.after = "";
        form.own = RANK_ATOM;
    } else if (exact && view->op == SG_OP_NEG) { /* -(2*a) is -2*a */
        form.own = form.left = RANK_PRODUCT;
    }
    bool bracket = form.own < next->least;
    SG_TRY(SG_RESERVE(print->arena->host, &print->tasks, 4));
    push(print, bracket ? ")" : form.after, SG_NONE, RANK_ANY, SG_OP_CONST);
    if (view->op == SG_OP_ITE) {
        push(print, " else ", view->operands[2], form.right, SG_OP_CONST);
        push(print, " if ", view->operands[0], form.right, SG_OP_CONST);
    } else if (view->count == 2) {
        push(print, form.between, view->operands[1], form.right, right_chain);
    }
    push(print, form.before, view->operands[view->op == SG_OP_ITE], form.left, left_chain);
    return write_text(print, bracket ? "(" : "");
}

static sg_status run_task(printer *print, const task *next) {
    SG_TRY(write_text(print, next->text));
    if (next->expr == SG_NONE) {
        return SG_OK;
    }
    sg_view view;
    SG_TRY(sg_expr_view(print->arena, next->expr, &view));
    if (view.op == SG_OP_CONST) {
        return write_constant(print, next);
    }
    if (view.op == SG_OP_SYMBOL) {
        uint32_t symbol = sg_expr_node(print->arena, next->expr)->symbol;
        const char *name = print->names(print->context, symbol);
        return name ? write_text(print, name) : SG_NO_VALUE;
    }
    return expand(print, next, &view);
}

sg_status sg_expr_print(sg_arena *arena, sg_expr e, sg_name_source names, void *context,
                        sg_text *text) {
    SG_TRY(sg_expr_status(arena, e));
    printer print = {.arena = arena, .names = names, .context = context, .text = text};
    size_t limit = text->count + SG_MAX_TEXT;
    sg_status status = run_task(&print, &(task){"", e, RANK_ANY, SG_OP_CONST});
    while (status == SG_OK && print.tasks.count > 0) {
        task next = print.tasks.items[--print.tasks.count];
        status = text->count > limit ? SG_TOO_LARGE : run_task(&print, &next);
    }
    sg_memory_free(arena->host, print.tasks.items);
    return status;
}
