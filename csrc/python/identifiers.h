/* The attributes and methods of the package's Python objects that the tracer's C asks for. */
#ifndef SG_PYTHON_IDENTIFIERS_H
#define SG_PYTHON_IDENTIFIERS_H

/* clang-format off */
#define SG_IDS(X)                                                                                  \
    X(__array_ufunc__) X(__dict__) X(__getattr__) X(__getattribute__) X(__getitem__) X(__mro__)    \
    X(_bind) X(_by_descriptor) X(_by_fallback) X(_call_prepared) X(_call_unlisted)                 \
    X(_call_untraced) X(_expect_same) X(_find_attributes) X(_finish_call) X(_first_member)         \
    X(_hold_by_name) X(_in_package) X(_in_usual_form) X(_library_holding) X(_lift_new) X(_method)  \
    X(_mixed_binary) X(_new_namespace) X(_of_hidden) X(_of_module) X(_of_new_object)               \
    X(_of_weak_proxy) X(_own_attribute) X(_predict) X(_read_other) X(_refuse_foreign) X(_resolve)  \
    X(_spell_other) X(_stem_of) X(_subscript) X(_trace) X(_truth) X(_undefined) X(_wrap_other)     \
    X(_written_in_followed) X(base) X(bind_sizes) X(call) X(call_function) X(call_library)         \
    X(call_method) X(cell_contents) X(cls) X(col_offset) X(copy) X(draws) X(dtype)                 \
    X(end_col_offset) X(end_lineno) X(entry) X(filters) X(identity) X(lineno) X(member_among)      \
    X(moment) X(name) X(number) X(released) X(take_over_changes) X(target) X(temporaries) X(trace) \
    X(under_errstate) X(value) X(wrap)
/* clang-format on */

#define SG_ID_CONSTANT(name) SG_ID_##name,
typedef enum { SG_IDS(SG_ID_CONSTANT) SG_ID_COUNT } sg_identifier;

/* The interned string, borrowed. */
#define SG_ID(state, name) ((state)->identifiers[SG_ID_##name])

#endif
