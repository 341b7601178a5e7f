/* The hooks on Python 3.11, where a trace function slows all code, and a frame evaluator slows all calls.
 *
 * The evaluator sees calls and returns, and turns the trace function on only in frames whose lines are watched. Three
 * things make hot code run at full speed:
 *   - A frame in a hot loop sleeps: it is not traced. An Alarm around the loop's iterator wakes it when the loop ends.
 *   - Where unwatched calls are hot the thread goes dark: the evaluator is taken out until that call or loop ends.
 *   - Watched code that runs in the dark trips a wire, so that its counts are not called exact.
 *
 * The evaluator belongs to the interpreter, not to a thread, so the running thread sets it as it needs it. */
#include "hooks_311.h"

#if !HAS_MONITORING

#include <opcode.h>

/* Under an evaluator each Python call is a C call. Past this depth the trace function works alone. */
#define DEEPEST_SCOPE 200
#define SHARE_FOR_DARKNESS 0.003
/* A caller also answers for so many calls beneath each of its own. A loop over a deep tree of lukewarm functions then
 * goes dark as a whole, but a function that only calls one long set-up does not. */
#define MOST_CALLS_BENEATH 64u

static void go_dark(PyThreadState *state, Thread *thread)
{
    tripwires_note_darkness(thread);
    set_evaluator(state, false);
}

/* Only the evaluator can find the cell's next statement, or a framework's next step. */
static inline bool is_needed_elsewhere(const Thread *thread)
{
    const Thread *looping = callouts.looping;
    return (thread != run.owner && !run.owner->top) || (looping && looping != thread && !looping->scope.is_dark);
}

static inline void apply_scope(PyThreadState *state, Thread *thread)
{
    set_trace(state, thread, thread->scope.is_hooked);
    bool is_dark = thread->scope.is_dark && !is_needed_elsewhere(thread) && !callouts.told_listener;
    if (is_dark || thread->scope.depth > DEEPEST_SCOPE) {
        if (run.is_evaluating) go_dark(state, thread);
    }
    else if (!run.is_evaluating) {
        set_evaluator(state, true);
    }
}

static inline bool hides_nothing(const Shade *shade)
{
    const Code *lead = shade->leads_to;
    return shade->unit.detail == RETIRED && !(lead && (code_is_live(lead) || lead->interest));
}

static void review_shade(Shade *shade)
{
    Ticks now = clock_now();
    if (budget_is_strained_by(&shade->unit, SHARE_FOR_DARKNESS, now)) budget_lower(&shade->unit, RETIRED, now);
}

static inline bool ends_tracing(const Thread *thread, const Code *code, const Probe *probe)
{
    return probe->is_last && !looks_at_calls(code, probe) && thread->scope.depth < DEEPEST_SCOPE;
}

static bool enter(Thread *thread, Frame *frame, Code *code, bool is_call)
{
    if (!code_make_plan(code)) return false;
    code->was_reentered |= is_call && code->activations > 0;
    check_tripwire(code);
    Ticks now = clock_now();
    thread_charge(thread, now);
    code->activations += stack_enter(thread, frame, code, is_call, now) != NULL;
    pay(thread, code, &code->unit, run.call_cost, now);
    return is_on_top(thread, frame);
}

static void leave(Thread *thread, Frame *frame, Code *code, bool has_value)
{
    check_tripwire(code);
    code->activations -= code->activations > 0;
    Departure how = RETURNS;
    if (has_value && _Py_OPCODE(*frame->prev_instr) == YIELD_VALUE)
        how = _Py_OPARG(frame->prev_instr[1]) == 3 ? AWAITS : YIELDS;
    Ticks now = clock_now();
    thread_charge(thread, now);
    stack_leave(thread, frame, how, now);
}

static bool is_unprepared(const Code *code) { return ranges_are_on && code->is_named && !code->range_attributes; }

static inline void notice_lost_hook(PyThreadState *state, Thread *thread)
{
    if (unlikely(thread->scope.is_hooked && state->c_tracefunc != on_trace) && thread->top)
        thread->top->code->was_missed = true;
}

/* A call starts with two trace events that say nothing new: the call, and its first line. Where the code opens with
 * RESUME and a load that cannot fail, the load is done here, and the interpreter starts in the middle of the line. */
static inline bool start_without_events(PyThreadState *state, const Thread *thread, Frame *frame, const Code *code)
{
    const Probe *first = code->plan.probes;
    bool is_observed = state->c_profilefunc || (state->c_tracefunc == on_trace ? thread->chained : state->c_tracefunc);
    if (is_observed || frame_offset(frame) != -1 || first->offset != 1 || first->loop || !code->object->_co_code)
        return false;
    if (first->precedes_silent_probe || looks_at_calls(code, first)) return false;
    const uint8_t *load = (const uint8_t *)PyBytes_AS_STRING(code->object->_co_code) + CODE_UNIT_SIZE;
    PyObject *value = load[0] == LOAD_FAST ? frame->localsplus[load[1]] : NULL;
    if (load[0] == LOAD_CONST) value = PyTuple_GET_ITEM(code->object->co_consts, load[1]);
    if (!value) return false;
    _PyFrame_StackPush(frame, Py_NewRef(value));
    frame->prev_instr += 2;
    return true;
}

static inline void open_scope(PyThreadState *state, Thread *thread, Frame *frame, Code *code, bool is_watched,
                              bool is_call)
{
    Scope *scope = &thread->scope;
    bool is_hooked = is_watched && needs_tracing(code);
    if (is_hooked && is_call) {
        /* A function of one line needs no trace event at all, and so no frame object. */
        is_hooked = !ends_tracing(thread, code, code->plan.probes);
        if ((!is_hooked || start_without_events(state, thread, frame, code)) && code->plan.probes->is_live)
            reach_probe(thread, thread->top, code->plan.probes, thread->since);
    }
    bool is_dark = !is_hooked && ((scope->is_dark && !is_watched) || hides_nothing(&code->shade));
    /* The event loop resumes the cell, however seldom it has done so yet. */
    bool may_darken =
        !is_hooked && !code->is_framework && (thread->top || thread != run.owner || code->reach == EVERYWHERE);
    Shade *shade = may_darken ? &code->shade : NULL;
    *scope = (Scope){frame, code, shade, NULL, scope->depth + 1, 0, is_hooked, is_dark && may_darken};
    if (unlikely(scope->depth > DEEPEST_SCOPE)) scope->is_hooked |= is_watched || run.fuse == INT64_MAX;
}

/* A traced frame cannot go dark. Where its line drives cheap Python code from C, as sum(generator) does, it gives up
 * its lines: at the loop's next pass, or at once if no loop needs the hook. */
static void review_traced_caller(Thread *thread, Shade *shade)
{
    Ticks now = clock_now();
    if (!run.paused) shade->paid_while_traced += shade->unit.cost;
    shade->unit.cost = 0;
    if (!budget_is_worth_lines(shade->paid_while_traced, now)) return;
    Entry *entry = thread->top;
    if (entry->loop) {
        budget_lower_loop(entry->loop, OUTLINED, now);
    }
    else if (!has_marked_loop(entry->code) && !entry->code->sets_trace) {
        budget_lower(&entry->code->unit, OUTLINED, now);
        code_refresh(entry->code);
        if (entry->frame->frame_obj) entry->frame->frame_obj->f_trace_opcodes &= ~OUR_STEPPING;
        thread->scope.is_hooked = false;
        thread->scope.shade = shade;
    }
}

static inline void pay_for_unwatched_call(Thread *thread, const Frame *caller)
{
    Shade *shade = thread->scope.shade;
    if (shade) {
        run.overhead += run.unwatched_call_cost;
        if (unlikely((shade->unit.cost += run.unwatched_call_cost) > run.fuse)) review_shade(shade);
        thread->scope.is_dark |= hides_nothing(shade);
    }
    else if (thread->scope.is_hooked && caller && caller == thread->scope.frame && is_on_top(thread, caller)) {
        shade = thread->top->loop ? &thread->top->loop->shade : &thread->top->code->shade;
        run.overhead += run.unwatched_call_cost;
        if (unlikely((shade->unit.cost += run.unwatched_call_cost) > run.fuse)) review_traced_caller(thread, shade);
    }
}

/* Code can be retired, or rest, and then no longer keeps its callers out of the dark. The steps' code stays. */
static inline Code *likelier_lead(Code *earlier, Code *later)
{
    bool has_steps = earlier && live_steps.followed && live_steps.followed->code == earlier && code_is_live(earlier);
    return has_steps || (earlier && earlier->interest) || !later ? earlier : later;
}

PyObject *evaluate(PyThreadState *state, Frame *frame, int is_throw)
{
    if (unlikely(!run.is_active)) set_evaluator(state, false);
    /* The call of a generator function only makes the generator. */
    bool is_real = frame->owner == FRAME_OWNED_BY_GENERATOR || !(frame->f_code->co_flags & SUSPENDING_FLAGS);
    Thread *thread = run.is_active && !state->tracing && is_real ? thread_of(state) : NULL;
    Code *code = thread ? code_of(frame) : NULL;
    if (unlikely(!code || (is_unprepared(code) && !ranges_prepare(code))))
        return _PyEval_EvalFrameDefault(state, frame, is_throw);

    uint64_t generation = run.generation;
    notice_lost_hook(state, thread);
    if ((unlikely(code->interest) && !callouts_tell_call(code, frame)) ||
        (unlikely(is_told(code)) && !callouts_tell_subject(frame, true)) ||
        (code->has_lines && code_is_live(code) && !wait_for_devices(thread, &code->unit)))
        return _PyEval_EvalFrameDefault(state, frame, is_throw);
    frame->previous = current_frame(state);
    /* A generator that is closed or cancelled before it starts has not been called. */
    bool is_call = frame_offset(frame) < frame->f_code->_co_firsttraceable && !is_throw;
    bool is_watched = code_is_live(code) && enter(thread, frame, code, is_call);
    if (!is_watched) pay_for_unwatched_call(thread, frame->previous);
    if (unlikely(run.has_errands)) {
        if (!pauses_run_errands(thread)) return _PyEval_EvalFrameDefault(state, frame, is_throw);
        /* Another thread may have retired the code meanwhile, which takes its entry. */
        is_watched = is_watched && is_on_top(thread, frame);
    }
    uint64_t wakings = run.wakings;
    Scope outer = thread->scope;
    open_scope(state, thread, frame, code, is_watched, is_call);
    apply_scope(state, thread);

    PyObject *result = _PyEval_EvalFrameDefault(state, frame, is_throw);

    if (unlikely(generation != run.generation || !run.is_active)) return result;
    if (unlikely(code->interest == IN_CALLS_AND_EXITS) && !callouts_tell_exit(code, !result)) return result;
    /* The frame keeps its arguments until our caller clears it. */
    if (unlikely(is_told(code)) && !callouts_tell_subject(frame, false)) return result;
    if (is_watched && code_is_live(code) && !wait_for_devices(thread, &code->unit)) return result;
    if (unlikely(wakings != run.wakings)) {
        wake_scope(&outer);
        is_watched |= code->plan.probes != NULL;
    }
    if (is_watched && code_is_live(code)) {
        notice_lost_hook(state, thread);
        leave(thread, frame, code, result != NULL);
    }
    Code *reached =
        likelier_lead(thread->scope.reached, (is_watched && code_is_live(code)) || code->interest ? code : NULL);
    if (reached) {
        outer.reached = likelier_lead(outer.reached, reached);
        if (outer.shade) outer.shade->leads_to = likelier_lead(outer.shade->leads_to, reached);
    }
    if (!is_watched) {
        unsigned beneath = Py_MIN(thread->scope.calls, MOST_CALLS_BENEATH);
        outer.calls += beneath + 1;
        if (outer.shade) outer.shade->unit.cost += beneath * run.unwatched_call_cost;
    }
    thread->scope = outer;
    apply_scope(state, thread);
    return result;
}

void hooks_wake(PyThreadState *state, Thread *thread)
{
    thread->scope.is_hooked = true;
    thread->scope.is_dark = false;
    thread->scope.shade = NULL;
    apply_scope(state, thread);
}

static void stop_tracing(PyFrameObject *object, Thread *thread, Shade *shade)
{
    object->f_trace_opcodes &= ~OUR_STEPPING;
    thread->scope.is_hooked = false;
    thread->scope.shade = shade;
    thread->scope.is_dark = hides_nothing(shade);
    apply_scope(PyThreadState_Get(), thread);
}

/* A `while` has no iterator. The nearest `for` around it sleeps with it, or else the rest of the function. */
static void fall_asleep(PyFrameObject *object, Thread *thread, Loop *hot)
{
    Code *code = hot->code;
    Loop *loop = hot;
    while (loop && loop->iterator_slot < 0) loop = loop->parent;
    if (loop != live_steps.followed && budget_would_lose_schedule(code, loop)) return;
    if (loop && !alarm_set(object->f_frame, loop)) return;
    if (loop && loop != hot) budget_lower_loop(loop, OUTLINED, clock_now());
    if (!loop) {
        budget_lower(&code->unit, OUTLINED, clock_now());
        for (int index = 0; index < code->plan.loop_count; index++)
            budget_lower_loop(&code->plan.loops[index], RETIRED, clock_now());
    }
    code->has_slept |= !run.paused;
    run.is_resting |= run.paused != 0;
    code->has_tripwire = false;
    stop_tracing(object, thread, loop ? &loop->shade : &code->shade);
}

static int take_hook_back(void *Py_UNUSED(argument))
{
    PyThreadState *state = PyThreadState_Get();
    Thread *thread = run.is_active ? thread_of(state) : NULL;
    if (thread) apply_scope(state, thread);
    return 0;
}

static void look_at_call(Frame *frame, Code *code, Probe *probe)
{
    int opcode = _Py_OPCODE(*frame->prev_instr), argument = _Py_OPARG(*frame->prev_instr);
    /* The running code may be specialised. Making the plan left a plain copy. */
    if (code->object->_co_code)
        opcode = (uint8_t)PyBytes_AS_STRING(code->object->_co_code)[frame_offset(frame) * CODE_UNIT_SIZE];
    if (opcode != PRECALL && opcode != CALL_FUNCTION_EX) return;
    PyObject **top = frame->localsplus + frame->stacktop;
    PyObject *callable = opcode == PRECALL ? top[-argument - 2] : top[-2 - (argument & 1)];
    if (!callable && opcode == PRECALL) callable = top[-argument - 1];
    name_callee(probe, callable);
    /* sys.settrace() is about to replace the hook. Pending calls run when it returns. */
    if (code->sets_trace && PyCFunction_Check(callable) &&
        !strcmp(((PyCFunctionObject *)callable)->m_ml->ml_name, "settrace"))
        Py_AddPendingCall(take_hook_back, NULL);
}

static void on_line(PyFrameObject *object, Thread *thread, Code *code, bool is_line_event)
{
    Frame *frame = object->f_frame;
    Py_ssize_t offset = frame_offset(frame);
    Probe *probe = probe_covering(&code->plan, offset);
    if (probe->offset == offset) set_stepping(object, code, probe);
    /* An opcode event for the same instruction follows. */
    if (is_line_event && object->f_trace_opcodes) return;
    if (unlikely(looks_at_calls(code, probe))) look_at_call(frame, code, probe);
    if (probe->offset != offset) return;
    if (probe->is_live && !(wait_for_devices(thread, probe->unit) && is_on_top(thread, frame))) return;
    check_tripwire(code);
    Ticks now = clock_now();
    bool is_new = probe != thread->reached_asleep;
    thread->reached_asleep = NULL;
    if (probe->is_live && is_new) {
        thread_charge(thread, now);
        reach_probe(thread, thread->top, probe, now);
    }
    pay(thread, code, probe->unit, is_line_event ? run.probe_cost : 3 * run.probe_cost, now);
    if (unlikely(run.has_errands) && !pauses_run_errands(thread)) return;
    Loop *loop = probe->pass_of;
    if (unlikely(loop && loop->unit.detail >= (loop->iterator_slot < 0 ? RETIRED : OUTLINED)) && code_is_live(code))
        fall_asleep(object, thread, loop);
    else if (frame == thread->scope.frame && ends_tracing(thread, code, probe))
        stop_tracing(object, thread, &code->shade);
}

/* Hot recursion past the deepest scope. The watched frames down there lose their events with it. */
static void give_up_deep_frames(PyFrameObject *object, Thread *thread, Code *hot)
{
    for (Frame *frame = object->f_frame; frame; frame = frame->previous) {
        Code *code = code_find(frame->f_code);
        if (code && code_is_live(code)) code->was_missed = true;
        if (frame == thread->scope.frame) break;
    }
    stop_tracing(object, thread, &hot->shade);
}

/* A frame that did not come through the evaluator: it ran before the start, or the evaluator was out. */
static void on_stray_frame(PyFrameObject *object, Thread *thread, int event, PyObject *value)
{
    Frame *frame = object->f_frame;
    Code *code = code_of(frame);
    if (!code) return;
    if (event == PyTrace_CALL) apply_scope(PyThreadState_Get(), thread);
    if (code->unit.detail == RETIRED && thread->scope.depth > DEEPEST_SCOPE) give_up_deep_frames(object, thread, code);
    if (!code_is_live(code) || (is_unprepared(code) && !ranges_prepare(code))) return;
    if (event == PyTrace_RETURN && !wait_for_devices(thread, &code->unit)) return;
    if (event == PyTrace_RETURN) leave(thread, frame, code, value != NULL);
    else if (event == PyTrace_CALL)
        enter(thread, frame, code, frame_offset(frame) == frame->f_code->_co_firsttraceable);
    else if (enter(thread, frame, code, false)) on_line(object, thread, code, event == PyTrace_LINE);
}

int on_trace(PyObject *argument, PyFrameObject *object, int event, PyObject *value)
{
    PyThreadState *state = PyThreadState_Get();
    Thread *thread = run.recent ? thread_of(state) : NULL;
    if (unlikely(!thread)) {
        state->c_tracefunc = NULL;
        return 0;
    }
    if (unlikely(thread->chained) && (event != PyTrace_OPCODE || object->f_trace_opcodes & 1)) {
        uint64_t generation = run.generation;
        int status = thread->chained(argument, object, event, value);
        if (generation != run.generation) return status;
        set_trace(state, thread, thread->scope.is_hooked);
        if (status) return status;
    }
    if (unlikely(!run.is_active || event == PyTrace_RETURN)) object->f_trace_opcodes &= ~OUR_STEPPING;
    if (unlikely(!run.is_active)) {
        set_trace(state, thread, false);
        return 0;
    }
    Frame *frame = object->f_frame;
    bool is_line = event == PyTrace_LINE || event == PyTrace_OPCODE;
    if (is_line && is_on_top(thread, frame)) on_line(object, thread, thread->top->code, event == PyTrace_LINE);
    else if (event == PyTrace_EXCEPTION) return 0;
    else if (frame != thread->scope.frame || frame->f_code != thread->scope.code->object)
        on_stray_frame(object, thread, event, value);
    else if (is_line && !code_is_live(thread->scope.code)) stop_tracing(object, thread, &thread->scope.code->shade);
    else if (is_line) on_stray_frame(object, thread, event, value);
    else if (event == PyTrace_CALL && frame->f_code->co_flags & SUSPENDING_FLAGS && is_on_top(thread, frame))
        set_stepping(object, thread->top->code, probe_covering(&thread->top->code->plan, frame_offset(frame)));
    return 0;
}

#endif
