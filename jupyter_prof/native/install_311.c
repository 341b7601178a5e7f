/* Puts the hooks of Python 3.11 in place, brings them back after a pause, and takes them out. */
#include "hooks_311.h"

#if !HAS_MONITORING

#define UNWATCHED_CALL_NS 70

int hooks_initialize(void) { return PyType_Ready(&alarm_type); }

int hooks_install(void)
{
    run.unwatched_call_cost = from_ns(UNWATCHED_CALL_NS);
    set_evaluator(PyThreadState_Get(), true);
    return 0;
}

/* For a thread whose running frames were taken in. */
void hooks_attach(PyThreadState *state, Thread *thread)
{
    thread->scope.is_hooked = true;
    set_trace(state, thread, true);
}

bool hooks_evaluate_with(_PyFrameEvalFunction function) { return function == evaluate; }

void hooks_see_all_calls(void) { set_evaluator(PyThreadState_Get(), true); }

void hooks_pause(void) { tripwires_lift(); }

static void wake_thread(PyThreadState *state)
{
    Thread *thread = thread_of(state);
    if (!thread) return;
    wake_scope(&thread->scope);
    for (Frame *frame = current_frame(state); frame && !is_floor(frame); frame = frame->previous) {
        Code *code = code_of(frame);
        if (!code || code->reach != EVERYWHERE || !code_is_live(code)) continue;
        /* The thread may have come this far while the evaluator was out. */
        thread->scope.is_hooked |= !thread->scope.frame;
        if (frame->frame_obj && code->plan.probes && needs_tracing(code))
            set_stepping(frame->frame_obj, code, probe_covering(&code->plan, frame_offset(frame)));
    }
    set_trace(state, thread, thread->scope.is_hooked);
}

void hooks_resume(bool has_rested)
{
    tripwires_lay();
    if (!has_rested) return;
    for (PyThreadState *state = first_thread_state(); state; state = PyThreadState_Next(state)) wake_thread(state);
    set_evaluator(PyThreadState_Get(), true);
}

void hooks_remove(void)
{
    set_evaluator(PyThreadState_Get(), false);
    for (PyThreadState *state = first_thread_state(); state; state = PyThreadState_Next(state)) {
        Thread *thread = state->c_tracefunc == on_trace ? thread_of(state) : NULL;
        if (thread) set_trace(state, thread, false);
        for (Frame *frame = current_frame(state); frame; frame = frame->previous)
            if (frame->frame_obj) frame->frame_obj->f_trace_opcodes &= ~OUR_STEPPING;
    }
    tripwires_close();
}

#endif
