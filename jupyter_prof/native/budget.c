/* Decides when code is too hot to trace. One bucket pays for all events, and refills with a share of the elapsed time.
 * While it is empty, whatever costs more than its own share loses detail. */
#include "iterators.h"
#include "recorder.h"
#include "sampler.h"

#define ALLOWED_SHARE 0.02
/* The cap keeps credit that was saved in a sleep from slowing the next burst. */
#define BUCKET_NS 3e6
#define DEEPEST_DEBT_NS 2e7
#define FUSE_NS 12e3
#define FORECAST_MARGIN 2

#define SHARE_FOR_LINES 0.01
#define SHARE_FOR_STEPS 0.03
#define SHARE_FOR_NAMED_STEPS 0.1
#define SHARE_FOR_COLD_LINES 0.05
/* In a pause there is no bucket, and all shares but that of the steps are this much smaller. */
#define THRIFT_IN_A_PAUSE 10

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
    bool may_retire;
} bucket;

void budget_set_fuse(void) { run.fuse = bucket.may_retire || run.paused ? from_ns(FUSE_NS) : INT64_MAX; }

void budget_start(bool may_retire, Ticks now)
{
    bucket.may_retire = may_retire;
    budget_set_fuse();
    run.probe_cost = from_ns(PROBE_NS);
    run.call_cost = from_ns(CALL_NS);
    run.cut_cost = from_ns(CUT_NS);
    bucket.credit = (double)from_ns(BUCKET_NS);
    bucket.refilled_at = now;
    bucket.paid = 0;
}

/* Overhead that retiring code would not lessen. */
void budget_excuse(Ticks overhead)
{
    run.overhead += overhead;
    bucket.paid += overhead;
}

/* Overhead that the budget is not to see at all, not even as elapsed time. */
void budget_skip(Unit *unit, Ticks overhead)
{
    budget_excuse(overhead);
    bucket.refilled_at += overhead;
    unit->since += overhead;
}

static const Unit *followed_unit(void)
{
    return live_steps.followed && live_steps.followed->unit.detail != TRACED ? &live_steps.followed->unit : NULL;
}

static void settle(Ticks now)
{
    bucket.credit += ALLOWED_SHARE * (double)(now - bucket.refilled_at) - (double)(run.overhead - bucket.paid);
    bucket.credit = Py_MAX(Py_MIN(bucket.credit, (double)from_ns(BUCKET_NS)), -(double)from_ns(DEEPEST_DEBT_NS));
    bucket.refilled_at = now;
    bucket.paid = run.overhead;
}

/* The bucket is there to keep short work exact. A loop that is sure to empty it would spend it for nothing, and have
 * slower steps until then. So the bucket is emptied at once. */
void budget_forecast(Loop *loop, Frame *frame, Ticks now)
{
    if (!bucket.may_retire || run.paused || live_steps.is_scheduled) return;
    /* Whoever draws from a generator can stop at any time. */
    bool may_stop = loop->can_leave_early || loop->code->object->co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR);
    if (may_stop || loop->iterator_slot < 0 || loop->is_shared) return;
    settle(now);
    if (loop->forecast.entries == loop->entries && bucket.credit > 0 && bucket.credit < loop->forecast.credit) {
        double a_pass = (loop->forecast.credit - bucket.credit) / (double)(loop->passes - loop->forecast.passes);
        double to_come = a_pass * (double)items_left(stack_item(frame, loop->iterator_slot));
        if (to_come > (double)from_ns(FORECAST_MARGIN * BUCKET_NS)) bucket.credit = 0;
    }
    loop->forecast.passes = loop->passes;
    loop->forecast.entries = loop->entries;
    loop->forecast.credit = bucket.credit;
}

/* Closes the unit's window. The deeper the debt, the smaller the share that is too much: many lukewarm units add up. */
bool budget_is_strained_by(Unit *unit, double share, Ticks now)
{
    double size = (double)from_ns(BUCKET_NS);
    settle(now);
    double own_share = (double)unit->cost / (double)Py_MAX(now - unit->since, 1);
    unit->cost = 0;
    unit->since = now;
    if (run.paused) return own_share > (unit == followed_unit() ? share : share / THRIFT_IN_A_PAUSE);
    if (share < SHARE_FOR_STEPS) share /= 1 + Py_MAX(-bucket.credit, 0) / size;
    return bucket.credit < 0 && own_share > share;
}

/* For a cost that can only be shed by giving up lines which are not hot themselves. */
bool budget_is_worth_lines(Ticks cost, Ticks now)
{
    if (run.paused) return true;
    return cost > from_ns(BUCKET_NS) && (double)cost > SHARE_FOR_COLD_LINES * (double)(now - run.start);
}

void budget_lower(Unit *unit, Detail detail, Ticks now)
{
    unit->detail = Py_MAX(unit->detail, detail);
    if (run.paused) run.is_resting = true;
    if (!run.is_resting) unit->kept = unit->detail;
    if (!run.first_retirement) run.first_retirement = now;
}

static bool wake_unit(Unit *unit, Ticks now)
{
    if (unit->detail == unit->kept) return false;
    *unit = (Unit){unit->kept, unit->kept, 0, now};
    return true;
}

void budget_wake(Ticks now)
{
    run.is_resting = false;
    run.wakings++;
    EACH(Code *, each, run.codes) {
        Code *code = *each;
        bool has_rested = wake_unit(&code->unit, now);
        for (Loop *loop = code->plan.loops; loop < code->plan.loops + code->plan.loop_count; loop++) {
            has_rested |= wake_unit(&loop->unit, now);
            wake_unit(&loop->shade.unit, now);
        }
#if !HAS_MONITORING
        wake_unit(&code->shade.unit, now);
#endif
        if (!has_rested) continue;
        code_refresh(code);
        hooks_watch(code);
    }
}

/* Whether a schedule would no longer see its steps without the passes of this loop or, with none, of this code. */
bool budget_would_lose_schedule(const Code *code, const Loop *loop)
{
    const Loop *followed = live_steps.followed;
    return live_steps.is_scheduled && followed && followed->code == code && (!loop || loop_holds(loop, followed));
}

static void retire_loop(Loop *loop, Ticks now)
{
    if (loop->unit.detail == RETIRED) return;
    budget_lower(&loop->unit, RETIRED, now);
    if (!run.is_resting) return;
    /* It comes back with passes missing, and its end may go unseen. */
    loop->is_muted = true;
    if (loop->is_running) loop->busy += now - loop->entered_at;
    loop->is_running = false;
}

/* `parent` and `around` both come earlier in the plan. */
static bool lies_in(const Loop *inner, const Loop *outer)
{
    while (inner && !loop_holds(outer, inner)) inner = inner->around;
    return inner != NULL;
}

void budget_lower_loop(Loop *loop, Detail detail, Ticks now)
{
    /* Without this loop's probes the way out of an inner loop is not seen. On 3.11 its frame is not traced at all. */
    bool retires_inner = detail == RETIRED || !HAS_MONITORING;
    if ((loop == live_steps.followed ? detail == RETIRED : retires_inner) &&
        budget_would_lose_schedule(loop->code, loop))
        return;
    if (detail == RETIRED) retire_loop(loop, now);
    else budget_lower(&loop->unit, detail, now);
    Plan *plan = &loop->code->plan;
    for (Loop *inner = loop + 1; retires_inner && inner < plan->loops + plan->loop_count; inner++)
        if (lies_in(inner, loop)) retire_loop(inner, now);
    if (live_steps.followed && live_steps.followed->unit.detail == RETIRED) live_steps_end();
    code_refresh(loop->code);
}

static void retire_function(Thread *thread, Code *code, Ticks now)
{
    budget_lower(&code->unit, RETIRED, now);
    for (int index = 0; index < code->plan.loop_count; index++)
        budget_lower_loop(&code->plan.loops[index], RETIRED, now);
    stacks_forget(code, thread, now);
    if (run.is_resting && code->object->co_flags & SUSPENDING_FLAGS) suspensions_forget(code, now);
}

static void review_function(Thread *thread, Code *code, Ticks now)
{
    if (!budget_is_strained_by(&code->unit, SHARE_FOR_LINES, now) || code->unit.detail == RETIRED) return;
    bool is_needed =
        code->calls_as_steps || (code->is_cell && code_is_module(code)) || budget_would_lose_schedule(code, NULL);
    if (code->unit.detail == TRACED) budget_lower(&code->unit, OUTLINED, now);
    else if (!is_needed) retire_function(thread, code, now);
    code_refresh(code);
}

/* The one entry of a loop in the cell's thread, whose iterator therefore speaks for all of its passes. */
static bool is_only_entry(const Thread *thread, const Loop *loop)
{
    return thread == run.owner && loop->entries == 1 && thread->top && thread->top->code == loop->code;
}

/* Without the fetch between them, a new pass could not be told from one of that inner loop. */
static bool opens_with_a_loop(const Loop *loop)
{
    const Plan *plan = &loop->code->plan;
    for (const Probe *probe = plan->probes; probe < plan->probes + plan->probe_count; probe++)
        if (probe->pass_of == loop && probe->loop != loop) return true;
    return false;
}

/* Halves the events of short passes, which may save them from being retired. */
static bool skip_fetch(Thread *thread, Loop *loop, Ticks now)
{
    Unit *unit = &loop->unit;
    if (loop->skips_fetch || unit->kept != OUTLINED || loop->iterator_slot < 0 || !is_only_entry(thread, loop))
        return false;
    if ((double)unit->cost <= SHARE_FOR_LINES * (double)(now - unit->since) || opens_with_a_loop(loop)) return false;
    if (!(loop->skips_fetch = items_left(stack_item(thread->top->frame, loop->iterator_slot)) > 0)) return false;
    unit->cost = 0;
    unit->since = now;
    code_refresh(loop->code);
    return true;
}

void budget_review(Thread *thread, Code *code, Loop *loop, Ticks now)
{
    if (!loop) {
        review_function(thread, code, now);
        return;
    }
    bool may_be_steps = loop->unit.detail == OUTLINED && !loop->is_muted;
    if (may_be_steps && skip_fetch(thread, loop, now)) return;
    double for_steps = loop->is_requested && run.step_is_requested ? SHARE_FOR_NAMED_STEPS : SHARE_FOR_STEPS;
    if (!budget_is_strained_by(&loop->unit, may_be_steps ? for_steps : SHARE_FOR_LINES, now)) return;
    if (loop->unit.detail == RETIRED) {
        /* On 3.11 even entering a retired loop has a cost. */
        code->unit.cost += run.fuse;
        review_function(thread, code, now);
        return;
    }
    budget_lower_loop(loop, loop->unit.detail == TRACED ? OUTLINED : RETIRED, now);
    if (loop->unit.kept == RETIRED && is_only_entry(thread, loop)) sampler_gauge(loop, thread->top->frame);
}
