#include "python/watch/history.h"

static const sg_span EMPTY = {INT64_MAX, INT64_MIN};

int sg_history_reserve(sg_history *history, Py_ssize_t count) {
    if (count <= history->column_count) {
        return 0;
    }
    if (count > SG_HISTORY_MAX_COLUMNS) {
        PyErr_Format(PyExc_ValueError, "a watch has at most %d columns", SG_HISTORY_MAX_COLUMNS);
        return -1;
    }
    void *grown = PyMem_Realloc(history->columns, (size_t)count * sizeof *history->columns);
    if (grown == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    history->columns = grown;
    for (; history->column_count < count; history->column_count++) {
        for (int i = 0; i < SG_HISTORY_SPANS; i++) {
            history->columns[history->column_count][i] = EMPTY;
        }
    }
    return 0;
}

void sg_history_coarsen(sg_history *history) {
    for (uint32_t column = 0; column < history->column_count; column++) {
        sg_span *spans = history->columns[column];
        for (size_t i = 0; i < SG_HISTORY_SPANS / 2; i++) {
            sg_span first = spans[2 * i], second = spans[(2 * i) + 1];
            spans[i] = (sg_span){Py_MIN(first.low, second.low), Py_MAX(first.high, second.high)};
        }
        for (size_t i = SG_HISTORY_SPANS / 2; i < SG_HISTORY_SPANS; i++) {
            spans[i] = EMPTY;
        }
    }
    history->shift++;
}

void sg_history_free(sg_history *history) {
    PyMem_Free(history->columns);
    *history = (sg_history){0};
}

static PyObject *column_to_python(const sg_history *history, uint32_t column, Py_ssize_t length) {
    PyObject *list = PyList_New(length);
    for (Py_ssize_t i = 0; list && i < length; i++) {
        sg_span span = history->columns[column][i];
        PyObject *item = span.low > span.high
                             ? Py_NewRef(Py_None)
                             : Py_BuildValue("LL", (long long)span.low, (long long)span.high);
        if (item == NULL) {
            Py_CLEAR(list);
        } else {
            PyList_SET_ITEM(list, i, item);
        }
    }
    return list;
}

PyObject *sg_history_to_python(const sg_history *history, uint64_t steps) {
    /* Allocating may collect garbage, and so run a step. Work from a copy. */
    sg_history copy = {.shift = history->shift};
    if (sg_history_reserve(&copy, history->column_count) < 0) {
        return NULL;
    }
    if (copy.column_count > 0) {
        memcpy(copy.columns, history->columns, copy.column_count * sizeof *copy.columns);
    }
    Py_ssize_t length = steps ? (Py_ssize_t)sg_history_span_of(&copy, steps - 1) + 1 : 0;
    PyObject *columns = PyList_New(copy.column_count);
    for (uint32_t column = 0; columns && column < copy.column_count; column++) {
        PyObject *list = column_to_python(&copy, column, length);
        if (list == NULL) {
            Py_CLEAR(columns);
        } else {
            PyList_SET_ITEM(columns, column, list);
        }
    }
    PyObject *result = columns ? Py_BuildValue("KN", 1ULL << copy.shift, columns) : NULL;
    sg_history_free(&copy);
    return result;
}

bool sg_seen_add(sg_seen *seen, uint64_t hash) {
    uint64_t *slot = sg_seen_vacancy(seen, hash);
    if (slot != NULL) {
        *slot = hash;
        seen->count++;
    }
    return slot != NULL;
}
