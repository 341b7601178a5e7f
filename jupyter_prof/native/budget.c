/* Decides when code is too hot to trace. One bucket pays for all events, and refills with a share of the elapsed time.
 * While it is empty, whatever costs more than its own share loses detail. */
#include "recorder.h"
#include "sampler.h"

#define ALLOWED_SHARE 0.02
/* The cap keeps credit that was saved in a sleep from slowing the next burst. */
#define BUCKET_NS 3e6
#define DEEPEST_DEBT_NS 2e7
#define FUSE_NS 12e3

#define SHARE_FOR_LINES 0.01
#define SHARE_FOR_STEPS 0.03
#define SHARE_FOR_COLD_LINES 0.05

/* Measured on benchmarks/workloads/short_steps.py, with what the interpreter loses by being watched. Between library
 * calls the hooks run from a cold cache, and cost nearly twice what they do in a tight loop. */
#if HAS_MONITORING
#define PROBE_NS 60
#define CALL_NS 50
#else
#define PROBE_NS 80
#define CALL_NS 200
#endif
#define CUT_NS 150

static struct {
    double credit;
    Ticks refilled_at, paid;
} bucket;

void budget_start(bool may_retire, Ticks now)
{
    run.fuse = may_retire ? from_ns(FUSE_NS) : INT64_MAX;
    run.probe_cost = from_ns(PROBE_NS);
    run.call_cost = from_ns(CALL_NS);
    run.cut_cost = from_ns(CUT_NS);
    bucket.credit = (double)from_ns(BUCKET_NS);
    bucket.refilled_at = now;
    bucket.paid = 0;
}

/* Closes the unit's window. The deeper the debt, the smaller the share that is too much: many lukewarm units add up. */
bool budget_is_strained_by(Unit *unit, double share, Ticks now)
{
    double size = (double)from_ns(BUCKET_NS);
    bucket.credit += ALLOWED_SHARE * (double)(now - bucket.refilled_at) - (double)(run.overhead - bucket.paid);
    bucket.credit = Py_MAX(Py_MIN(bucket.credit, size), -(double)from_ns(DEEPEST_DEBT_NS));
    bucket.refilled_at = now;
    bucket.paid = run.overhead;

    double own_share = (double)unit->cost / (double)Py_MAX(now - unit->since, 1);
    unit->cost = 0;
    unit->since = now;
    if (share < SHARE_FOR_STEPS) share /= 1 + Py_MAX(-bucket.credit, 0) / size;
    return bucket.credit < 0 && own_share > share;
}

/* For a cost that can only be shed by giving up lines which are not hot themselves. */
bool budget_is_worth_lines(Ticks cost, Ticks now)
{
    return cost > from_ns(BUCKET_NS) && (double)cost > SHARE_FOR_COLD_LINES * (double)(now - run.start);
}

void budget_note_retirement(Ticks now)
{
    if (!run.first_retirement) run.first_retirement = now;
}

void budget_lower_loop(Loop *loop, Detail detail, Ticks now)
{
    Plan *plan = &loop->code->plan;
    loop->unit.detail = Py_MAX(loop->unit.detail, detail);
    /* Without this loop's probes the way out of an inner loop is not seen. On 3.11 its frame is not traced at all. */
    if (detail == RETIRED || !HAS_MONITORING)
        for (Loop *inner = loop + 1; inner < plan->loops + plan->loop_count; inner++)
            if (loop_holds(loop, inner)) inner->unit.detail = RETIRED;
    if (live_steps.followed && live_steps.followed->unit.detail == RETIRED) live_steps_end();
    budget_note_retirement(now);
    code_refresh(loop->code);
}

static void retire_function(Thread *thread, Code *code, Ticks now)
{
    code->unit.detail = RETIRED;
    for (int index = 0; index < code->plan.loop_count; index++)
        budget_lower_loop(&code->plan.loops[index], RETIRED, now);
    stacks_forget(code, thread, now);
}

static void review_function(Thread *thread, Code *code, Ticks now)
{
    if (!budget_is_strained_by(&code->unit, SHARE_FOR_LINES, now) || code->unit.detail == RETIRED) return;
    if (code->unit.detail == TRACED) code->unit.detail = OUTLINED;
    else if (!code->calls_as_steps && !(code->is_cell && code_is_module(code))) retire_function(thread, code, now);
    budget_note_retirement(now);
    code_refresh(code);
}

void budget_review(Thread *thread, Code *code, Loop *loop, Ticks now)
{
    if (!loop) {
        review_function(thread, code, now);
        return;
    }
    bool may_be_steps = loop->unit.detail == OUTLINED && !loop->is_muted;
    if (!budget_is_strained_by(&loop->unit, may_be_steps ? SHARE_FOR_STEPS : SHARE_FOR_LINES, now)) return;
    if (loop->unit.detail == RETIRED) {
        /* On 3.11 even entering a retired loop has a cost. */
        code->unit.cost += run.fuse;
        review_function(thread, code, now);
        return;
    }
    budget_lower_loop(loop, loop->unit.detail == TRACED ? OUTLINED : RETIRED, now);
    if (loop->unit.detail == RETIRED && thread == run.owner && loop->entries == 1 && thread->top->code == code)
        sampler_gauge(loop, thread->top->frame);
}
