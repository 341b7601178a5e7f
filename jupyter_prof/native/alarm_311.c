/* Stands in for the iterator of a loop whose frame is not traced. It marks passes, and wakes the frame at the end. */
#include "hooks_311.h"

#if !HAS_MONITORING

typedef struct {
    PyObject_HEAD
    PyObject *iterator; /* Owned. iterators.c expects it here. */
    iternextfunc next;
    /* These are dead once the generation has passed. */
    uint64_t generation;
    Frame *frame;
    Loop *loop;
    Probe *pass;
    bool skips_fetch;
} Alarm;

static Thread *thread_asleep_at(const Alarm *alarm, PyThreadState *state)
{
    if (alarm->generation != run.generation || !run.is_active || current_frame(state) != alarm->frame) return NULL;
    Thread *thread = thread_of(state);
    return thread && !thread->scope.is_hooked && is_on_top(thread, alarm->frame) ? thread : NULL;
}

static void tick(Alarm *alarm, bool has_item)
{
    Thread *thread = thread_asleep_at(alarm, PyThreadState_Get());
    if (!thread || alarm->loop->unit.detail == RETIRED) return;
    Code *code = alarm->loop->code;
    Ticks now = clock_now();
    thread_charge(thread, now);
    reach_probe(thread, thread->top, has_item ? alarm->pass : probe_covering(&code->plan, frame_offset(alarm->frame)),
                now);
    pay(thread, code, &alarm->loop->unit, run.probe_cost, now);
    alarm->skips_fetch = alarm->loop->skips_fetch;
    if (alarm->loop->unit.detail == RETIRED) alarm->pass = NULL;
    if (unlikely(run.has_errands) && pauses_run_errands(thread) && has_item && thread->scope.is_hooked)
        thread->reached_asleep = alarm->pass;
}

static NOT_INLINED PyObject *next_with_ticks(Alarm *alarm)
{
    if (!alarm->skips_fetch) tick(alarm, false);
    PyObject *item = alarm->next(alarm->iterator);
    if (item && alarm->pass) tick(alarm, true);
    return item;
}

static PyObject *alarm_next(PyObject *self)
{
    Alarm *alarm = (Alarm *)self;
    return alarm->pass ? next_with_ticks(alarm) : alarm->next(alarm->iterator);
}

static int alarm_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((Alarm *)self)->iterator);
    return 0;
}

static void alarm_dealloc(PyObject *self)
{
    Alarm *alarm = (Alarm *)self;
    PyObject_GC_UnTrack(self);
    PyThreadState *state = PyThreadState_Get();
    Thread *thread = thread_asleep_at(alarm, state);
    if (thread) hooks_wake(state, thread);
    Py_DECREF(alarm->iterator);
    PyObject_GC_Del(self);
}

PyTypeObject alarm_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "jupyter_prof._native.Alarm",
    .tp_basicsize = sizeof(Alarm),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = alarm_next,
    .tp_traverse = alarm_traverse,
    .tp_dealloc = alarm_dealloc,
};

static Probe *pass_to_mark(const Loop *loop)
{
    const Plan *plan = &loop->code->plan;
    for (int index = plan->probe_count; loop->unit.detail != RETIRED && index--;)
        if (plan->probes[index].pass_of == loop) return &plan->probes[index];
    return NULL;
}

/* The frame must be at a pass of this loop or of one inside it: only there is the slot sure to hold its iterator. */
bool alarm_set(Frame *frame, Loop *loop)
{
    PyObject **slot = _PyFrame_Stackbase(frame) + loop->iterator_slot;
    if (frame->stacktop <= slot - frame->localsplus || !*slot || !PyIter_Check(*slot)) return false;
    if (Py_IS_TYPE(*slot, &alarm_type) && ((Alarm *)*slot)->generation == run.generation) {
        ((Alarm *)*slot)->pass = pass_to_mark(loop);
        return true;
    }
    bool collects = PyGC_Disable();
    Alarm *alarm = PyObject_GC_New(Alarm, &alarm_type);
    if (collects) PyGC_Enable();
    if (!alarm) {
        PyErr_Clear();
        return false;
    }
    iternextfunc next = Py_TYPE(*slot)->tp_iternext;
    *alarm = (Alarm){alarm->ob_base, *slot, next, run.generation, frame, loop, pass_to_mark(loop), false};
    PyObject_GC_Track(alarm);
    *slot = (PyObject *)alarm;
    return true;
}

#endif
