#include "iterators.h"

#include "recorder.h"

#define MOST_WRAPPERS 4

/* What follows an iterator's header, from the structs in CPython's Objects/ and Python/bltinmodule.c:
 *   a range's, on 3.11      index, start, step, length; as longs, which on Windows are half a word
 *   a range's, from 3.12    start, step, items left; the same
 *   a sequence's            index, sequence
 *   a dict's                dict, size, position, result, items left
 *   enumerate               index, iterator
 *   zip                     size, tuple of iterators */
typedef struct {
    PyObject head;
    const PyObject *words[2];
} Start;

/* Looks through our own Alarm. */
static bool read_start(const PyObject **iterator, Start *start)
{
    if (!read_memory(start, *iterator, sizeof *start)) return false;
#if !HAS_MONITORING
    if (start->head.ob_type == &alarm_type) return read_memory(start, *iterator = start->words[0], sizeof *start);
#endif
    return true;
}

static bool is_of_dict(const PyTypeObject *type)
{
    return type == &PyDictIterKey_Type || type == &PyDictIterValue_Type || type == &PyDictIterItem_Type;
}

Counter counter_of(const PyObject *iterator)
{
    Start start;
    for (int wrappers = 0; wrappers < MOST_WRAPPERS && read_start(&iterator, &start); wrappers++) {
        const PyTypeObject *type = start.head.ob_type;
        const Py_ssize_t *words = (const Py_ssize_t *)(iterator + 1);
        if (type == &PyRangeIter_Type)
            return (Counter){(const long *)words + (HAS_MONITORING ? 2 : 0), sizeof(long), HAS_MONITORING ? -1 : 1};
        if (is_of_dict(type)) return (Counter){words + 4, sizeof *words, -1};
        if (type == &PyListIter_Type || type == &PyTupleIter_Type || type == &PySeqIter_Type || type == &PyEnum_Type)
            return (Counter){words, sizeof *words, 1};
        if (type != &PyZip_Type) break;
        if (!read_memory(&iterator, (const char *)start.words[1] + offsetof(PyTupleObject, ob_item), sizeof iterator))
            break;
    }
    return (Counter){0};
}

/* No counter is below zero while its loop runs. */
bool counter_read(Counter counter, uint64_t *position)
{
    uint32_t narrow = 0;
    bool is_narrow = counter.size == sizeof narrow;
    if (!counter.address || !read_memory(is_narrow ? (void *)&narrow : position, counter.address, counter.size))
        return false;
    *position = (is_narrow ? narrow : *position) * (uint64_t)counter.direction;
    return true;
}

int64_t items_left(const PyObject *iterator)
{
    Start start;
    for (int wrappers = 0; wrappers < MOST_WRAPPERS && read_start(&iterator, &start); wrappers++) {
        const PyTypeObject *type = start.head.ob_type;
        long range[HAS_MONITORING ? 3 : 4];
        Py_ssize_t left;
        PyVarObject sequence;
        if (type == &PyRangeIter_Type && read_memory(range, iterator + 1, sizeof range))
            return range[Py_ARRAY_LENGTH(range) - 1] - (HAS_MONITORING ? 0 : range[0]);
        if (is_of_dict(type) && read_memory(&left, (const Py_ssize_t *)(iterator + 1) + 4, sizeof left)) return left;
        if ((type == &PyListIter_Type || type == &PyTupleIter_Type) &&
            read_memory(&sequence, start.words[1], sizeof sequence))
            return Py_MAX(sequence.ob_size - (Py_ssize_t)start.words[0], 0);
        if (type != &PyEnum_Type) break;
        iterator = start.words[1];
    }
    return 0;
}
