/* Counts uses, inlines the values that are used once, and deletes the others after their last. */
#include "python/tracing/emitter.h"

#include <string.h>
#include <structmember.h>

#include "python/fields.h"
#include "python/objects.h"

enum { MOST_INLINED_LENGTH = 160 };

/* The entry that has it, or else an empty one. */
static sg_emitted **entry_for(const sg_emitter *self, const PyObject *node) {
    size_t at = ((uintptr_t)node * UINT64_C(0x9E3779B97F4A7C15)) >> (64 - self->table_bits);
    while (self->by_node[at] != NULL && self->by_node[at]->node != node) {
        at = (at + 1) & (((size_t)1 << self->table_bits) - 1);
    }
    return &self->by_node[at];
}

sg_emitted *sg_emitter_find(const sg_emitter *self, PyObject *object) {
    return *entry_for(self, object);
}

static sg_emitted *find_or_raise(const sg_emitter *self, PyObject *object) {
    sg_emitted *value = self->state ? sg_emitter_find(self, object) : NULL;
    if (value == NULL) {
        PyErr_SetString(PyExc_ValueError, "a node is used that is not in the graph");
    }
    return value;
}

static void read_meta(const sg_emitter *self, sg_emitted *value, PyObject *meta) {
    PyObject *const *strings = self->state->strings;
    PyObject *location = PyDict_GetItem(meta, strings[SG_STRING_LOCATION]);
    value->location = Py_NewRef(location ? location : Py_None);
    value->is_size_arithmetic = PyDict_GetItem(meta, strings[SG_STRING_SIZES]) == Py_True;
}

static bool op_begins(const sg_emitted *value, const char *prefix) {
    PyObject *op = ((sg_node_object *)value->node)->op;
    return op && PyUnicode_Check(op) && PyUnicode_IS_ASCII(op) &&
           strncmp(PyUnicode_DATA(op), prefix, strlen(prefix)) == 0;
}

static PyObject *current_block(const sg_emitter *self) {
    return PyList_GET_ITEM(self->blocks, PyList_GET_SIZE(self->blocks) - 1);
}

/* Steals `line`, which may be NULL for an exception. */
static int add_line(const sg_emitter *self, PyObject *line) {
    for (Py_ssize_t depth = 1; line != NULL && depth < PyList_GET_SIZE(self->blocks); depth++) {
        Py_SETREF(line, PyUnicode_FromFormat("    %U", line));
    }
    int status = line ? PyList_Append(self->lines, line) : -1;
    Py_XDECREF(line);
    return status;
}

/* Deletes the values that nothing reads from here on, each in the block that made it. */
static int release(sg_emitter *self, PyObject *reads) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(reads); i++) {
        sg_emitted *value = sg_emitter_find(self, PyList_GET_ITEM(reads, i));
        if (value != NULL && --value->uses_left == 0 && value->block != NULL &&
            PyList_Append(value->block, value->node) < 0) {
            return -1;
        }
    }
    PyObject *dead = current_block(self);
    if (PyList_GET_SIZE(dead) == 0) {
        return 0;
    }
    Py_INCREF(dead);
    PyObject *names = sg_spelling_values(self, dead);
    int status =
        names ? add_line(self, PyUnicode_Concat(self->state->strings[SG_STRING_DELETE], names))
              : -1;
    status = status < 0 ? -1 : PyList_SetSlice(dead, 0, PY_SSIZE_T_MAX, NULL);
    Py_XDECREF(names);
    Py_DECREF(dead);
    return status;
}

static PyObject *comment_on(const sg_emitter *self, const sg_emitted *value) {
    PyObject *const *strings = self->state->strings;
    if (value->kind == SG_KIND_CHECK) {
        return PyObject_CallMethodOneArg((PyObject *)self, strings[SG_STRING_SPELL_CHECK],
                                         value->node);
    }
    return value->location == Py_None || value->is_size_arithmetic
               ? Py_NewRef(strings[SG_STRING_EMPTY])
               : PyObject_CallMethodOneArg((PyObject *)self, strings[SG_STRING_SPELL_PLACE],
                                           value->location);
}

static PyObject *line_for(const sg_emitter *self, sg_emitted *value, PyObject *text) {
    PyObject *comment = comment_on(self, value);
    const sg_node_object *node = comment ? sg_node_cast(self->state, value->node) : NULL;
    PyObject *const *strings = self->state->strings;
    PyObject *pieces = NULL;
    if (node != NULL && value->uses_left != 0 && value->kind < SG_KIND_STATEMENT) {
        pieces = PyTuple_Pack(4, node->name, strings[SG_STRING_ASSIGN], text, comment);
        if (op_begins(value, "call") && !value->is_size_arithmetic) {
            Py_XSETREF(value->block, Py_NewRef(current_block(self)));
        }
    } else if (node != NULL) {
        pieces = PyTuple_Pack(2, text, comment);
    }
    PyObject *line = pieces ? PyUnicode_Join(strings[SG_STRING_EMPTY], pieces) : NULL;
    Py_XDECREF(pieces);
    Py_XDECREF(comment);
    return line;
}

static int flush(sg_emitter *self) {
    int status = 0;
    while (status == 0 && self->pending_count > 0) {
        sg_emitted *value = self->pending[0];
        self->pending_count--;
        memmove(self->pending, self->pending + 1, self->pending_count * sizeof(sg_emitted *));
        PyObject *text = value->text, *reads = Py_NewRef(value->reads);
        value->text = NULL;
        value->is_pending = false;
        status = add_line(self, line_for(self, value, text));
        if (status == 0 && !op_begins(value, "output")) {
            status = release(self, reads);
        }
        Py_DECREF(text);
        Py_DECREF(reads);
    }
    return status;
}

/* Whether the code would still read as the user's does. `user` is NULL for a line of our own. */
static int may_stand_in(const sg_emitted *value, const sg_emitted *user) {
    if (user == NULL || value->is_size_arithmetic) {
        return 1;
    }
    return PyObject_RichCompareBool(value->location, user->location, Py_EQ);
}

/* Takes the operands that are the newest of the pending values. Gives what those read. */
static PyObject *take_inlined(sg_emitter *self, PyObject *operands, const sg_emitted *user) {
    Py_ssize_t count = PyList_GET_SIZE(operands);
    if (user != NULL && user->kind == SG_KIND_CHECK) {
        count = Py_MIN(count, 1); /* the rest are evaluated only on failure */
    }
    PyObject *reads = PyList_New(0);
    while (reads != NULL && count-- > 0 && self->pending_count > 0) {
        sg_emitted *newest = self->pending[self->pending_count - 1];
        if (newest->node != PyList_GET_ITEM(operands, count)) {
            continue;
        }
        self->pending_count--;
        newest->is_pending = false;
        int status = may_stand_in(newest, user);
        if (status == 0 && self->pending_count <= SG_MOST_PENDING && newest->text != NULL) {
            newest->is_pending = true;
            self->pending[self->pending_count++] = newest;
            break;
        }
        if (status < 0 || PyList_SetSlice(reads, PY_SSIZE_T_MAX, PY_SSIZE_T_MAX, newest->reads)) {
            Py_CLEAR(reads);
        }
    }
    return reads;
}

/* Gives the named values that the line of `user` reads, all of which are written by then. */
static PyObject *inline_operands(sg_emitter *self, PyObject *operands, const sg_emitted *user) {
    PyObject *reads = take_inlined(self, operands, user);
    Py_ssize_t named = 0;
    bool reads_pending = false;
    for (Py_ssize_t i = 0; reads != NULL && i < PyList_GET_SIZE(operands); i++) {
        const sg_emitted *value = find_or_raise(self, PyList_GET_ITEM(operands, i));
        if (value == NULL || ((value->text == NULL || value->is_pending) &&
                              PyList_Insert(reads, named++, value->node) < 0)) {
            Py_CLEAR(reads);
        } else {
            reads_pending |= value->is_pending;
        }
    }
    if (reads != NULL && reads_pending && flush(self) < 0) {
        Py_CLEAR(reads);
    }
    return reads;
}

static int add_node(sg_emitter *self, sg_emitted *value) {
    PyObject *form = sg_spelling_form(self, value);
    if (form != NULL && PyTuple_GET_ITEM(form, SG_FORM_BEGINS_LINE) == Py_True && flush(self) < 0) {
        Py_CLEAR(form);
    }
    PyObject *reads = form ? inline_operands(self, value->operands, value) : NULL;
    PyObject *text = reads ? sg_spelling_node(self, value, form) : NULL;
    Py_XDECREF(form);
    if (text == NULL || value->reads != NULL || self->pending_count > SG_MOST_PENDING) {
        if (text != NULL) {
            PyErr_SetString(PyExc_ValueError, "a node is in the graph twice");
        }
        Py_XDECREF(text);
        Py_XDECREF(reads);
        return -1;
    }
    value->text = text;
    value->reads = reads;
    value->is_pending = true;
    self->pending[self->pending_count++] = value;
    bool may_wait = value->uses_left == 1 && value->kind < SG_KIND_STATEMENT &&
                    PyUnicode_GET_LENGTH(text) <= MOST_INLINED_LENGTH &&
                    self->pending_count <= SG_MOST_PENDING;
    return may_wait ? 0 : flush(self);
}

/* Making and freeing. */

static int find_operands(const sg_emitter *self, sg_emitted *value, PyObject *setitem) {
    value->operands = PyList_New(0);
    const sg_node_object *node = value->operands ? sg_node_cast(self->state, value->spelled) : NULL;
    if (node == NULL) {
        return -1;
    }
    PyObject *const *args = &PyTuple_GET_ITEM(node->args, 0);
    bool is_store = node->target == setitem && PyTuple_GET_SIZE(node->args) == 3;
    PyObject *const in_order[] = {is_store ? args[2] : node->args,
                                  is_store ? args[0] : node->kwargs, is_store ? args[1] : Py_None};
    int status = 0;
    for (int i = 0; status == 0 && i < 3; i++) {
        status = sg_leaves_add_nodes(self->state, in_order[i], value->operands);
    }
    return status;
}

static int count_uses(sg_emitter *self, PyObject *nodes, PyObject *substitutes, PyObject *setitem) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(nodes); i++) {
        PyObject *node = PyTuple_GET_ITEM(nodes, i);
        const sg_node_object *fields = sg_node_cast(self->state, node);
        if (fields == NULL) {
            return -1;
        }
        SG_OWNED meta = Py_NewRef(fields->meta);
        sg_emitted *value = &self->values[self->count++];
        value->node = Py_NewRef(node);
        *entry_for(self, node) = value;
        read_meta(self, value, meta);
        PyObject *substitute =
            PyDict_GET_SIZE(substitutes) ? PyDict_GetItem(substitutes, node) : NULL;
        value->spelled = Py_NewRef(substitute ? substitute : node);
        if (find_operands(self, value, setitem) < 0) {
            return -1;
        }
    }
    for (Py_ssize_t i = 0; i < self->count; i++) {
        PyObject *operands = self->values[i].operands;
        for (Py_ssize_t j = 0; j < PyList_GET_SIZE(operands); j++) {
            sg_emitted *operand = find_or_raise(self, PyList_GET_ITEM(operands, j));
            if (operand == NULL) {
                return -1;
            }
            operand->uses_left++;
        }
    }
    return 0;
}

static int emitter_init(sg_emitter *self, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *nodes = NULL, *substitutes = NULL, *setitem = NULL;
    if (self->values != NULL) {
        return sg_object_refuse_init(self);
    }
    if (!PyArg_ParseTuple(args, "O!O!O:Emitter", &PyTuple_Type, &nodes, &PyDict_Type, &substitutes,
                          &setitem)) {
        return -1;
    }
    self->values = PyMem_Calloc((size_t)PyTuple_GET_SIZE(nodes), sizeof *self->values);
    do {
        self->table_bits++;
    } while (((size_t)1 << self->table_bits) <= 2 * (size_t)PyTuple_GET_SIZE(nodes));
    self->by_node =
        self->values ? PyMem_Calloc((size_t)1 << self->table_bits, sizeof(sg_emitted *)) : NULL;
    if (self->by_node == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    self->forms = PyDict_New();
    self->lines = self->forms ? PyList_New(0) : NULL;
    self->blocks = self->lines ? Py_BuildValue("[[]]") : NULL;
    self->state = self->blocks ? sg_module_state_of(Py_TYPE(self)) : NULL;
    if (self->state == NULL || count_uses(self, nodes, substitutes, setitem) < 0) {
        self->state = NULL;
        return -1;
    }
    return 0;
}

/* Nothing that it holds can lead back to it. */
static int emitter_traverse(sg_emitter *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    return 0;
}

static int emitter_clear(PyObject *object) {
    sg_emitter *self = (sg_emitter *)object;
    self->state = NULL;
    while (self->count > 0) {
        sg_emitted *value = &self->values[--self->count];
        PyObject *const held[] = {value->node, value->spelled, value->operands, value->alias,
                                  value->text, value->reads,   value->block,    value->location};
        for (size_t i = 0; i < sizeof held / sizeof(PyObject *); i++) {
            Py_XDECREF(held[i]);
        }
    }
    Py_CLEAR(self->forms);
    Py_CLEAR(self->blocks);
    Py_CLEAR(self->lines);
    return 0;
}

static void emitter_dealloc(PyObject *self) {
    sg_emitted *values = ((sg_emitter *)self)->values;
    PyMem_Free((void *)((sg_emitter *)self)->by_node);
    sg_object_dealloc(self, emitter_clear);
    PyMem_Free(values);
}

/* Methods. */

static PyObject *none_unless(int status) {
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

/* A list that only we hold. */
static PyObject *own_list(const sg_emitter *self, PyObject *nodes) {
    return self->state ? PySequence_List(nodes) : sg_object_refuse_use(self);
}

static PyObject *emitter_add(sg_emitter *self, PyObject *given) {
    PyObject *nodes = own_list(self, given);
    int status = nodes ? 0 : -1;
    for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(nodes); i++) {
        sg_emitted *value = find_or_raise(self, PyList_GET_ITEM(nodes, i));
        status = value == NULL ? -1 : op_begins(value, "placeholder") ? 0 : add_node(self, value);
    }
    Py_XDECREF(nodes);
    return none_unless(status);
}

static PyObject *emitter_flush(sg_emitter *self, PyObject *Py_UNUSED(unused)) {
    return self->state ? none_unless(flush(self)) : sg_object_refuse_use(self);
}

static PyObject *emitter_values(sg_emitter *self, PyObject *values) {
    return self->state ? sg_spelling_values(self, values) : sg_object_refuse_use(self);
}

static PyObject *emitter_inline(sg_emitter *self, PyObject *given) {
    PyObject *operands = own_list(self, given);
    PyObject *reads = operands ? inline_operands(self, operands, NULL) : NULL;
    Py_XDECREF(operands);
    return reads;
}

static PyObject *emitter_line(sg_emitter *self, PyObject *line) {
    if (self->state == NULL) {
        return sg_object_refuse_use(self);
    }
    return PyUnicode_Check(line) ? none_unless(add_line(self, Py_NewRef(line)))
                                 : PyErr_Format(PyExc_TypeError, "a line must be a str");
}

static PyObject *emitter_release(sg_emitter *self, PyObject *given) {
    PyObject *reads = own_list(self, given);
    int status = reads ? release(self, reads) : -1;
    Py_XDECREF(reads);
    return none_unless(status);
}

static PyObject *emitter_adopt(sg_emitter *self, PyObject *args) {
    PyObject *node = NULL, *name = NULL;
    if (!PyArg_ParseTuple(args, "OU:adopt", &node, &name)) {
        return NULL;
    }
    sg_emitted *value = self->state ? sg_emitter_find(self, node) : NULL;
    if (value != NULL) { /* else nothing reads it */
        Py_XSETREF(value->alias, Py_NewRef(name));
        Py_XSETREF(value->block, Py_NewRef(current_block(self)));
    }
    Py_RETURN_NONE;
}

static PyObject *emitter_uses_left(sg_emitter *self, PyObject *node) {
    const sg_emitted *value = find_or_raise(self, node);
    return value ? PyLong_FromSsize_t(value->uses_left) : NULL;
}

static PyObject *emitter_indent(sg_emitter *self, PyObject *Py_UNUSED(unused)) {
    PyObject *block = self->state ? PyList_New(0) : sg_object_refuse_use(self);
    int status = block ? PyList_Append(self->blocks, block) : -1;
    Py_XDECREF(block);
    return none_unless(status);
}

static PyObject *emitter_dedent(sg_emitter *self, PyObject *Py_UNUSED(unused)) {
    Py_ssize_t count = self->state ? PyList_GET_SIZE(self->blocks) : 0;
    return count > 1 ? none_unless(PySequence_DelItem(self->blocks, count - 1))
                     : PyErr_Format(PyExc_ValueError, "no block is open");
}

#define ENTRY(name, flags, parameters, doc)                                                        \
    {#name, SG_METHOD(emitter_##name), flags, #name "($self" parameters ", /)\n--\n\n" doc}

static PyMethodDef methods[] = {
    ENTRY(add, METH_O, ", nodes", "Their lines come next. The last few may wait to be inlined."),
    ENTRY(flush, METH_NOARGS, "", "Write the values that are waiting."),
    ENTRY(values, METH_O, ", values", "Their text, joined by commas."),
    ENTRY(inline, METH_O, ", operands", "Begin a line of the caller's. Gives what it will read."),
    ENTRY(line, METH_O, ", text", "Write a line of the caller's."),
    ENTRY(release, METH_O, ", reads", "These were read. Delete what nothing reads any more."),
    ENTRY(adopt, METH_VARARGS, ", node, name", "It is the block's from now on, under this name."),
    ENTRY(uses_left, METH_O, ", node", "How often it is yet to be read."),
    ENTRY(indent, METH_NOARGS, "", "Open a block."),
    ENTRY(dedent, METH_NOARGS, "", "Close it."),
    {0},
};

static PyMemberDef members[] = {
    {"lines", T_OBJECT_EX, offsetof(sg_emitter, lines), READONLY, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "Emitter(nodes, substitutes, setitem, /)\n--\n\nWrites the lines of a graph."},
    {Py_tp_new, PyType_GenericNew},
    {Py_tp_init, emitter_init},
    {Py_tp_traverse, emitter_traverse},
    {Py_tp_clear, emitter_clear},
    {Py_tp_dealloc, emitter_dealloc},
    {Py_tp_members, members},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec sg_emitter_spec = {
    .name = "shapeguard._C.Emitter",
    .basicsize = sizeof(sg_emitter),
    .flags = SG_FINAL_TYPE | Py_TPFLAGS_BASETYPE,
    .slots = slots,
};
