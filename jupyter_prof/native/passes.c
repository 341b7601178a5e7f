/* Counts the passes of every loop, and cuts the costs at them. A pass begins with its fetch, but only the start of the
 * body shows that the fetch gave an item: so a cut is made first and confirmed later. */
#include "recorder.h"

#define SHORT_PASS_NS 1e5
#define TINY_PASS_NS 1e4
#define PASSES_TO_FORECAST 64

/* How many cuts a loop gets before it is looked at again. */
#define CUTS_AT_FIRST 2000
#define CUTS_FOR_TINY_PASSES 250000
#define CUTS_FOR_RUNS 25000

bool loop_register(Loop *loop, Code *code)
{
    Loop **slot = PUSH(run.loops, Loop *);
    if (!slot) return false;
    *slot = loop;
    loop->id = (int)run.loops.length - 1;
    loop->code = code;
    loop->unit.since = loop->shade.unit.since = run.start;
    loop->stride = 1;
    loop->cut_limit = CUTS_AT_FIRST;
    loop->pending_cut = NO_CUT;
    /* A library's loops are not steps. */
    loop->is_muted = code && code->reach != EVERYWHERE;
    if (code && run.step_file && loop->line >= run.step_first_line && loop->line <= run.step_last_line &&
        !loop->is_comprehension)
        loop->is_requested = PyUnicode_Compare(code->object->co_filename, run.step_file) == 0;
    return true;
}

/* Saves time: short passes of an inner loop will not be the steps, and tiny ones that nobody named are marked in runs.
 */
static void ration_cuts(Loop *loop, Ticks now)
{
    Ticks pass = (loop->busy + (loop->is_running ? now - loop->entered_at : 0)) / loop->passes;
    bool is_named = loop->is_requested && (run.step_is_requested || !loop->line);
    if (pass < from_ns(SHORT_PASS_NS) && loop->entries > 1 && !loop->is_requested && loop != live_steps.followed) {
        loop->is_muted = true;
    }
    else if (loop->stride > 1 || (pass < from_ns(TINY_PASS_NS) && loop->passes >= CUTS_FOR_TINY_PASSES && !is_named)) {
        while (loop->passes / loop->stride >= CUTS_FOR_RUNS) loop->stride *= 10;
        loop->marked = (loop->passes + loop->stride - 1) / loop->stride * loop->stride;
    }
    loop->cut_limit = CUTS_AT_FIRST;
}

static CutRow *cut(Thread *thread, Loop *loop, int kind, Ticks now)
{
    run.overhead += run.cut_cost;
    loop->unit.cost += run.cut_cost;
    loop->cut_limit--;
    return tree_cut(now, loop->id, kind, thread == run.owner);
}

static void begin_running(Loop *loop, Ticks now)
{
    loop->entries++;
    loop->is_shared |= loop->is_running;
    if (!loop->is_running) loop->entered_at = now;
    loop->is_running = true;
}

void passes_fetch(Thread *thread, Loop *loop, bool is_first, Ticks now)
{
    if (is_first) begin_running(loop, now);
    if (unlikely(loop == live_steps.followed)) {
        live_steps_end();
        /* The fetch belongs to the next step. If none comes, passes_exit() switches back. */
        if (live_steps.listener && loop->passes) pauses_switch(PAUSED_BY_SCHEDULE, live_steps.skips_next, now);
    }
    CutRow *row = loop->is_muted || loop->passes < loop->marked ? NULL : cut(thread, loop, CUT_FETCH, now);
    if (!row) return;
    row->pass = loop->passes;
    loop->pending_cut = run.cuts.length - 1;
}

void passes_confirm(Thread *thread, Loop *loop, Ticks now)
{
    if (!loop->is_running) begin_running(loop, now);
    if (!loop->is_muted && loop->passes >= loop->marked) {
        if (loop->pending_cut == NO_CUT) passes_fetch(thread, loop, false, now);
        if (loop->pending_cut == NO_CUT) return;
        CutRow *row = &ITEM(run.cuts, CutRow, loop->pending_cut);
        row->kind = CUT_PASS;
        row->pass = loop->passes;
        loop->pending_cut = NO_CUT;
        loop->marked = loop->passes + loop->stride;
        if (loop != live_steps.followed && (thread == run.owner || loop->is_requested)) live_steps_consider(loop, now);
    }
    if (loop == live_steps.followed) {
        live_steps_begin(loop->passes, now);
        if (live_steps.listener) live_steps_announce(loop->passes, now);
    }
    else if (unlikely(loop == live_steps.awaited)) {
        live_steps_begin(live_steps.count, now);
    }
    loop->passes++;
    if (unlikely(loop->cut_limit <= 0)) ration_cuts(loop, now);
}

/* Leaves `from` and the loops around it, up to the first that holds `to`. */
void passes_exit(Thread *thread, Loop *from, Loop *to, Ticks now)
{
    for (Loop *loop = from; loop && !loop_holds(loop, to); loop = loop->parent) {
        if (loop->is_running) loop->busy += now - loop->entered_at;
        else if (loop->unit.detail == RETIRED || !loop->passes) continue;
        loop->is_running = false;
        loop->pending_cut = NO_CUT;
        if (loop == live_steps.followed) {
            live_steps_end();
            if (live_steps.listener) live_steps_leave(now);
        }
        if (!loop->is_muted) cut(thread, loop, CUT_EXIT, now);
    }
}

/* For a loop without code, which Python follows. */
void passes_mark(Thread *thread, Loop *loop, int kind, Ticks now)
{
    if (kind == LOOP_ENTER) begin_running(loop, now);
    else if (kind == CUT_FETCH) passes_fetch(thread, loop, !loop->is_running, now);
    else if (kind == CUT_PASS) passes_confirm(thread, loop, now);
    else if (kind == CUT_EXIT) passes_exit(thread, loop, NULL, now);
    if (kind != LOOP_WITHDRAW || loop->pending_cut == NO_CUT) return;
    loop->pending_cut = NO_CUT;
    if (loop == live_steps.followed && live_steps.listener) live_steps_withdraw_fetch(now);
}

/* Ends the loops of coroutines that are still suspended. An unfinished generator's loop has not been running. */
void passes_close(Ticks now)
{
    EACH(Loop *, each, run.loops) {
        Loop *loop = *each;
        if (loop->is_running && loop->code && loop->code->object->co_flags & CO_COROUTINE)
            loop->busy += now - loop->entered_at;
    }
}

static uint64_t bit_of(const Loop *loop) { return (uint64_t)1 << (loop->nesting & 63); }

static void fetch(Thread *thread, Entry *entry, Loop *loop, Ticks now)
{
    bool is_first = !loop_holds(loop, entry->loop);
    if (loop->unit.detail == RETIRED || (entry->fetching & bit_of(loop) && !is_first)) return;
    entry->fetching |= bit_of(loop);
    passes_fetch(thread, loop, is_first, now);
}

static void pass(Thread *thread, Entry *entry, Loop *loop, Ticks now)
{
    if (loop->unit.detail == RETIRED) return;
    entry->fetching &= ~bit_of(loop);
    passes_confirm(thread, loop, now);
    bool has_doubled = !(loop->passes & (loop->passes - 1));
    if (unlikely(has_doubled) && loop->passes >= PASSES_TO_FORECAST) budget_forecast(loop, entry->frame, now);
    Node *passes = &entry->context->nodes[entry->code->plan.probe_count + (loop - entry->code->plan.loops)];
    passes->count++;
    touch(passes);
}

void passes_cross(Thread *thread, Entry *entry, Probe *probe, Ticks now)
{
    if (entry->loop != probe->loop && entry->loop) passes_exit(thread, entry->loop, probe->loop, now);
    /* A body that opens with a `while` confirms its own pass and starts that loop's test at one instruction. The inner
     * loop comes back here too, which is no pass of the outer. */
    bool passes_first = probe->pass_of && probe->pass_of != probe->fetch_for;
    bool is_inner_pass =
        probe->fetch_for && probe->fetch_for->parent == probe->pass_of && loop_holds(probe->fetch_for, entry->loop);
    if (passes_first && !is_inner_pass) pass(thread, entry, probe->pass_of, now);
    if (probe->fetch_for) fetch(thread, entry, probe->fetch_for, now);
    if (probe->pass_of && !passes_first) pass(thread, entry, probe->pass_of, now);
    entry->loop = probe->loop;
}
