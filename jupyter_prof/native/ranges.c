/* Emits NVTX ranges through the compiled methods of the nvtx package's Domain.
 *
 * Push and pop belong to a thread, and nest. So they are used only for plain functions on the owner's thread, which is
 * the thread that stops the run and can close what is open. All else has a start/end range. */
#include "recorder.h"

/* An emission that took longer was more likely preempted than slow. */
#define DEAREST_CALL_NS 5000

bool ranges_are_on; /* Never in a forked child: the open ranges are its parent's. */

/* Owned: a tuple with these items. */
static PyObject *emitter;
enum { GET_ATTRIBUTES, STEP_ATTRIBUTES, PUSH_RANGE, POP_RANGE, START_RANGE, END_RANGE };

/* What a range costs depends on the tool, so it is measured. The cost of its start stands for that of its end too. */
static void charge(Unit *unit, Ticks since)
{
    Ticks spent = clock_now() - since, cost = 2 * Py_MIN(Py_MAX(spent, 0), from_ns(DEAREST_CALL_NS));
    run.overhead += cost;
    if (unit) unit->cost += cost;
}

/* A hook can run while the user's exception is in flight. */
static PyObject *call(int method, PyObject *argument)
{
    if (!ranges_are_on) return NULL;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *result = PyObject_Vectorcall(PyTuple_GET_ITEM(emitter, method), &argument, argument != NULL, NULL);
    PyErr_Restore(type, value, traceback);
    return result;
}

void ranges_start(PyObject *methods)
{
    emitter = Py_NewRef(methods);
    ranges_are_on = true;
}

void ranges_stop(void)
{
    ranges_are_on = false;
    Py_CLEAR(emitter);
}

/* Registering a name runs Python code, during which another thread may end the run: then this returns false. So it is
 * called before the hook reads the clock or the stack. */
bool ranges_prepare(Code *code)
{
    uint64_t generation = run.generation;
    PyObject *name = code->object->co_qualname;
    PyObject *attributes = callout(PyTuple_GET_ITEM(emitter, GET_ATTRIBUTES), &name, 1);
    if (!run_goes_on(generation)) {
        Py_XDECREF(attributes);
        return false;
    }
    Py_XSETREF(code->range_attributes, attributes);
    return true;
}

void ranges_settle(Thread *thread)
{
    for (; thread->owed_pops; thread->owed_pops--) Py_XDECREF(call(POP_RANGE, NULL));
}

void ranges_open(Thread *thread, Entry *entry)
{
    PyObject *attributes = entry->code->range_attributes;
    if (!attributes) return;
    Ticks since = clock_now();
    if (thread != run.owner || entry->code->object->co_flags & SUSPENDING_FLAGS) {
        entry->range = call(START_RANGE, attributes);
    }
    else {
        ranges_settle(thread);
        PyObject *result = call(PUSH_RANGE, attributes);
        entry->pushed += result != NULL;
        Py_XDECREF(result);
    }
    charge(&entry->code->unit, since);
}

void ranges_close(Thread *thread, Entry *entry)
{
    ranges_end(&entry->range);
    thread->owed_pops += entry->pushed;
    entry->pushed = 0;
    ranges_settle(thread);
}

PyObject *ranges_open_step(int64_t number)
{
    Ticks since = clock_now();
    PyObject *attributes = PyTuple_GET_ITEM(emitter, STEP_ATTRIBUTES), *type, *value, *traceback;
    if (attributes == Py_None) return NULL;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *payload = PyLong_FromLongLong(number);
    bool is_set = payload && PyObject_SetAttrString(attributes, "payload", payload) == 0;
    Py_XDECREF(payload);
    PyErr_Restore(type, value, traceback);
    PyObject *range = is_set ? call(START_RANGE, attributes) : NULL;
    charge(live_steps.followed ? &live_steps.followed->unit : NULL, since);
    return range;
}

void ranges_end(PyObject **range)
{
    if (!*range) return;
    Py_XDECREF(call(END_RANGE, *range));
    Py_CLEAR(*range);
}
