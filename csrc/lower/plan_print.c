#include "lower/plan.h"

typedef struct {
    sg_arena *arena;
    sg_name_source names;
    void *context;
    sg_text *text;
} printer;

static sg_status print_after(const printer *self, const char *before, sg_expr e) {
    SG_TRY(sg_text_append(self->arena->host, self->text, before));
    return sg_expr_print(self->arena, e, self->names, self->context, self->text);
}

/* Sums and products bind more tightly than a comparison; these might not. */
static bool needs_brackets(const sg_arena *arena, sg_expr e) {
    sg_kind kind = (sg_kind)sg_expr_node(arena, e)->kind;
    return kind == SG_ITE || kind == SG_OPAQUE;
}

static sg_status print_comparison(const printer *self, sg_expr left, const char *op,
                                  sg_expr right) {
    bool bracket = needs_brackets(self->arena, right);
    SG_TRY(print_after(self, "", left));
    SG_TRY(sg_text_append(self->arena->host, self->text, op));
    SG_TRY(print_after(self, bracket ? "(" : "", right));
    return sg_text_append(self->arena->host, self->text, bracket ? ")" : "");
}

static sg_status print_condition(const printer *self, const sg_check *check) {
    if (check->subject != SG_NO_SUBJECT) {
        sg_expr subject = self->arena->symbols.items[check->subject];
        return print_comparison(self, subject, " == ", check->value);
    }
    sg_view view;
    SG_TRY(sg_expr_view(self->arena, check->condition, &view));
    if (check->cause.kind == SG_CAUSE_RANGE && view.op == SG_OP_GE) {
        return print_comparison(self, view.operands[1], " <= ", view.operands[0]);
    }
    return print_after(self, "", check->condition);
}

sg_status sg_plan_print(sg_plan *plan, const sg_check *check, sg_name_source names, void *context,
                        sg_text *text) {
    printer self = {&plan->arena, names, context, text};
    SG_TRY(print_condition(&self, check));
    return check->excuse == SG_FALSE ? SG_OK : print_after(&self, " or ", check->excuse);
}
