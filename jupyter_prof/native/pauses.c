/* Pauses, and the errands that a hook leaves for its end.
 *
 * A pause is two cuts: the costs between them are thrown away. That alone is cheap. Meanwhile the budget lets whatever
 * is warm rest, and the end of the pause wakes it. */
#include "recorder.h"
#include "sampler.h"

void pauses_settle(Ticks now)
{
    for (Thread *thread = run.threads; thread; thread = thread->next)
        if (thread->top && !thread->is_dormant) thread_charge(thread, now);
    suspensions_charge(now);
    tree_cut(now, -1, CUT_BREAK, true);
    for (Thread *thread = run.threads; thread; thread = thread->next)
        if (thread_node(thread)) touch(thread_node(thread));
}

void pauses_switch(int reason, bool is_on, Ticks now)
{
    int before = run.paused, after = is_on ? before | reason : before & ~reason;
    if (before == after || !run.is_active) return;
    SwitchRow *row = PUSH(run.switches, SwitchRow);
    if (!row) {
        run_fail(OUT_OF_MEMORY);
        return;
    }
    *row = (SwitchRow){Py_MAX(now, run.last_cut), after};
    if (!before || !after) pauses_settle(now);
    if (!before) hooks_pause();
    run.paused = after;
    run.pause_edges += !before || !after;
    if (!after) sampler_rouse();
    budget_set_fuse();
    run.must_wake |= !after;
    run.has_errands |= !after;
}

static void wake(void)
{
    if (!run.must_wake || run.paused) return;
    Ticks start = clock_now();
    run.must_wake = false;
    bool has_rested = run.is_resting;
    if (has_rested) budget_wake(start);
    hooks_resume(has_rested);
    budget_excuse(clock_now() - start);
}

/* The listener's time goes to no line. Unless it took that time off the clock, it is overhead. */
static bool tell_listener(Thread *thread)
{
    uint64_t generation = run.generation;
    size_t switches = run.switches.length;
    Ticks start = clock_now();
    thread_charge(thread, start);
    thread->is_on_errand = true;
    PyObject *number = PyLong_FromLongLong(live_steps.has_left ? -1 : live_steps.announced);
    PyObject *reply = number ? callout(live_steps.listener, &number, 1) : NULL, *type, *value, *traceback;
    Py_XDECREF(number);
    PyErr_Fetch(&type, &value, &traceback);
    bool is_same_run = generation == run.generation;
    if (is_same_run) {
        thread->is_on_errand = false;
        Ticks now = thread->since = clock_now();
        if (thread_node(thread)) touch(thread_node(thread));
        if (switches == run.switches.length) budget_excuse(now - start);
        if (reply) live_steps_take_plan(reply, now);
    }
    Py_XDECREF(reply);
    PyErr_Restore(type, value, traceback);
    return is_same_run && run.is_active;
}

bool pauses_run_errands(Thread *thread)
{
    if (run.must_fold && !folding_run()) return false;
    wake();
    if (run.is_telling) return true;
    run.has_errands = false;
    if (!live_steps.is_due) return true;
    live_steps.is_due = false;
    run.is_telling = true;
    if (!tell_listener(thread)) return false;
    run.is_telling = false;
    wake();
    return true;
}
