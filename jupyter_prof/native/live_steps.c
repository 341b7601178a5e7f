/* The steps as they are known during the run, for NVTX and for progress: the best loop so far, or the markers. */
#include "recorder.h"

#define SHORTEST_INNER_STEP_NS 1e6
#define LONGEST_PRELUDE_NS 5e7
#define PATIENCE_NS 1e9

LiveSteps live_steps;

static bool runs_layers(const Code *code)
{
    static const char *const names[] = {"forward", "__call__", "call"};
    for (size_t index = 0; index < Py_ARRAY_LENGTH(names); index++)
        if (!PyUnicode_CompareWithASCIIString(code->object->co_name, names[index])) return true;
    return false;
}

static bool is_better(const Loop *loop, Ticks now)
{
    const Code *code = loop->code;
    if (code && (code->object->co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR) || runs_layers(code))) return false;
    const Loop *followed = live_steps.followed;
    /* What runs inside a framework's loop is a part of its step. */
    if (followed && !followed->code && followed->is_running) return false;
    if (loop->is_training) return true;
    if (!loop->passes) {
        if (loop->is_comprehension) return false;
        if (!followed) return true;
        /* A loop that is over gives way to the cell's next, if it was brief. */
        bool is_prelude = (followed->code && !followed->code->is_cell) || followed->busy < from_ns(LONGEST_PRELUDE_NS);
        return !followed->is_running && (!code || (code->is_cell && !loop->parent)) && is_prelude;
    }
    Ticks busy = loop->busy + now - loop->entered_at;
    Ticks since = followed && followed->is_running ? followed->entered_at : run.start;
    if (2 * busy < now - since || busy < from_ns(SHORTEST_INNER_STEP_NS) * loop->passes) return false;
    /* Between two entries of the followed loop, the one around it takes over only if most of its time is elsewhere. */
    if (followed && !followed->is_running && loop->entered_at < followed->entered_at) return 2 * followed->busy < busy;
    /* Of two loops that run at once, the one with more passes is the inner. */
    return !followed || !followed->is_running || loop->passes >= followed->passes + 1;
}

/* Whether to wait for the loop that was the steps last time. It is gone if the cell that defined it was edited. */
static bool expects_previous_loop(Ticks now)
{
    if (!run.step_file || now - run.start > from_ns(PATIENCE_NS)) return false;
    for (size_t index = 0; index < run.codes.length; index++)
        if (!PyUnicode_Compare(ITEM(run.codes, Code *, index)->object->co_filename, run.step_file)) return true;
    return false;
}

/* Called at a pass of a loop that is not the followed one. */
void live_steps_consider(Loop *loop, Ticks now)
{
    if (live_steps.is_fixed || (!loop->is_requested && (run.step_is_requested || !is_better(loop, now)))) return;
    if (!loop->is_requested && expects_previous_loop(now)) {
        /* This stands only if no loop is ever followed. */
        live_steps.has_switched = true;
        return;
    }
    live_steps_end();
    live_steps.has_switched = live_steps.count > 0 || loop->passes > 0;
    live_steps.is_fixed = loop->is_requested;
    live_steps.awaits_plan = live_steps.listener && live_steps.has_switched;
    live_steps.followed = loop;
    live_steps.next_call = 0;
    memset(live_steps.starts, 0, sizeof live_steps.starts);
}

void live_steps_begin(int64_t number, Ticks now)
{
    live_steps.awaited = NULL;
    live_steps.count = number + 1;
    live_steps.starts[number % (RECENT_STEPS + 1)] = now;
    if (!ranges_are_on) return;
    live_steps_end();
    live_steps.range = ranges_open_step(number);
}

void live_steps_end(void)
{
    if (live_steps.range) ranges_end(&live_steps.range);
}

/* The number of the step that is running or being fetched, or -1. */
int64_t live_steps_current(void)
{
    const Loop *followed = live_steps.followed;
    if (!followed) return live_steps.markers.passes ? live_steps.markers.passes : -1;
    return followed->passes - (followed->pending_cut == NO_CUT);
}

void live_steps_announce(int64_t number, Ticks now)
{
    /* The plan for step 0 is in force before that step begins. */
    if (number) live_steps.skips_this = live_steps.skips_next;
    if (live_steps.awaits_plan) {
        /* A pause of no length marks where to withdraw to. */
        pauses_switch(PAUSED_BY_SCHEDULE, true, now);
        live_steps.skips_this = false;
    }
    live_steps.announced = number;
    live_steps.has_left = false;
    pauses_switch(PAUSED_BY_SCHEDULE, live_steps.skips_this, now);
    if (number >= live_steps.next_call) live_steps.is_due = run.has_errands = true;
}

/* The fetch gave no item, so it is part of this step. If that is not recorded, the reader drops what it cost. */
void live_steps_withdraw_fetch(Ticks now)
{
    for (size_t index = run.switches.length; live_steps.skips_this && index--;) {
        SwitchRow *row = &ITEM(run.switches, SwitchRow, index);
        if (row->reasons & PAUSED_BY_SCHEDULE) break;
        row->reasons |= PAUSED_BY_SCHEDULE;
    }
    pauses_switch(PAUSED_BY_SCHEDULE, live_steps.skips_this, now);
}

/* The followed loop has ended. A listener that waits for its next step hears of that. */
void live_steps_leave(Ticks now)
{
    live_steps_withdraw_fetch(now);
    if (live_steps.is_due || live_steps.announced + 1 < live_steps.next_call) return;
    live_steps.has_left = live_steps.is_due = run.has_errands = true;
}

/* Leaves an exception if the plan is malformed. */
void live_steps_take_plan(PyObject *plan, Ticks now)
{
    int records_this, records_next, is_scheduled;
    long long next_call;
    if (!PyArg_Parse(plan, "(ppLp)", &records_this, &records_next, &next_call, &is_scheduled)) return;
    live_steps.skips_this = !records_this;
    live_steps.skips_next = !records_next;
    live_steps.next_call = next_call;
    live_steps.is_scheduled = is_scheduled;
    if (live_steps.awaits_plan) live_steps_withdraw_fetch(now);
    live_steps.awaits_plan = false;
    pauses_switch(PAUSED_BY_SCHEDULE, live_steps.skips_this, now);
}

/* Of the body of its innermost running loop, or else of its function. */
static bool is_at_last_line(const Entry *entry)
{
    if (entry->code->reach != EVERYWHERE || (entry->loop ? entry->loop->unit : entry->code->unit).detail != TRACED)
        return false;
    const Plan *plan = &entry->code->plan;
    const Probe *current = &plan->probes[entry->node - entry->context->nodes];
    for (const Probe *probe = plan->probes; probe < plan->probes + plan->probe_count; probe++)
        if (probe->line > current->line && (!entry->loop || loop_holds(entry->loop, probe->loop))) return false;
    return true;
}

/* The loop whose pass ends with the running line, which can be the last of a function that its own last line calls. */
static Loop *loop_at_its_end(const Thread *thread)
{
    const Frame *frame = current_frame(PyThreadState_Get());
    while (frame && !is_on_top(thread, frame)) frame = frame->previous;
    for (const Entry *entry = thread->top; frame && entry->frame == frame && is_at_last_line(entry); entry--) {
        if (entry->loop || entry == thread->entries) return entry->loop;
        frame = frame->previous;
    }
    return NULL;
}

/* step() ends a step. Whether another follows is unknown, so at the end of a loop's body the next pass decides. */
static void end_marked_step(Thread *thread, Ticks now)
{
    Loop *markers = &live_steps.markers;
    if (!markers->passes) {
        if (live_steps.count != 1) live_steps_begin(0, run.start);
        markers->entered_at = run.start;
    }
    else if (live_steps.count == markers->passes) {
        live_steps_begin(markers->passes, now);
    }
    live_steps_end();
    live_steps.count = ++markers->passes;
    CutRow *cut = tree_cut(now, markers->id, CUT_MARK, thread == run.owner);
    if (cut) cut->pass = markers->passes;
    if (live_steps.listener) live_steps_announce(markers->passes, now);
    live_steps.awaited = loop_at_its_end(thread);
    if (!live_steps.awaited) live_steps_begin(markers->passes, now);
}

void live_steps_mark(Thread *thread, int kind, Ticks now)
{
    Loop *markers = &live_steps.markers;
    if (!markers->is_requested) {
        live_steps.has_switched =
            (live_steps.has_switched && live_steps.followed) || live_steps.count > (kind == CUT_MARK);
        live_steps.is_fixed = markers->is_requested = true;
        live_steps.skips_next = kind == CUT_MARK ? live_steps.skips_next : live_steps.skips_this;
        live_steps.next_call = 0;
    }
    live_steps.followed = kind == CUT_MARK ? NULL : markers;
    thread_charge(thread, now);
    if (kind == CUT_MARK) end_marked_step(thread, now);
    else passes_mark(thread, markers, kind, now);
    thread_publish(thread);
}
