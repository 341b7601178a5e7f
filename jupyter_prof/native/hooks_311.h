/* What the parts of the hooks on Python 3.11 offer each other. hooks_311.c explains how they work. */
#pragma once

#include "recorder.h"

#if !HAS_MONITORING

#define OUR_STEPPING 2 /* In f_trace_opcodes, where Python sets 1. */

/* hooks_311.c */
PyObject *evaluate(PyThreadState *state, Frame *frame, int is_throw);
int on_trace(PyObject *argument, PyFrameObject *object, int event, PyObject *value);
/* Traces the scope's frame again. */
void hooks_wake(PyThreadState *state, Thread *thread);

/* alarm_311.c */
bool alarm_set(Frame *frame, Loop *loop);

/* tripwire_311.c */
#define COLD (-8) /* A code object's co_warmup before it first runs. */
extern int64_t dark_spells;
void tripwires_note_darkness(Thread *thread);
void tripwires_lift(void);
void tripwires_lay(void);
void tripwires_close(void);

/* Another tool's evaluator, such as torch.compile's, is left in place. It calls ours if it found ours there. */
static inline void set_evaluator(PyThreadState *state, bool is_wanted)
{
    _PyFrameEvalFunction current = _PyInterpreterState_GetEvalFrameFunc(state->interp);
    if (current != evaluate && current != _PyEval_EvalFrameDefault) return;
    _PyInterpreterState_SetEvalFrameFunc(state->interp, is_wanted ? evaluate : _PyEval_EvalFrameDefault);
    run.is_evaluating = is_wanted;
}

/* c_traceobj is never touched, so sys.gettrace() stays what the user set. */
static inline void set_trace(PyThreadState *state, Thread *thread, bool is_wanted)
{
    if (state->c_tracefunc != on_trace) thread->chained = state->c_tracefunc;
    state->c_tracefunc = is_wanted ? on_trace : thread->chained;
    state->cframe->use_tracing = !state->tracing && (state->c_tracefunc || state->c_profilefunc) ? 255 : 0;
}

static inline bool has_marked_loop(const Code *code)
{
    for (int index = 0; code->reach != UNDER_CELL && index < code->plan.loop_count; index++)
        if (code->plan.loops[index].unit.detail != RETIRED) return true;
    return false;
}

static inline bool needs_tracing(const Code *code)
{
    return (code->has_lines && code->unit.detail == TRACED) || has_marked_loop(code);
}

static inline bool looks_at_calls(const Code *code, const Probe *probe)
{
    return probe->precedes_call && (probe->patience > 0 || code->sets_trace);
}

/* Asks for an event at each instruction while something lies ahead that has no line event. */
static inline void set_stepping(PyFrameObject *object, const Code *code, const Probe *probe)
{
    bool steps = probe->precedes_silent_probe || looks_at_calls(code, probe);
    object->f_trace_opcodes = (char)((object->f_trace_opcodes & ~OUR_STEPPING) | steps * OUR_STEPPING);
}

/* After a rest. A dark scope can hold any frame. */
static inline void wake_scope(Scope *scope)
{
    const Code *code = scope->code;
    scope->is_hooked |= scope->is_dark || (code && code_is_live(code) && needs_tracing(code));
    scope->is_dark = false;
    if (scope->is_hooked) scope->shade = NULL;
}

/* A frame that is seen raises the counter once between two of its events. Across a dark spell, that cannot be told
 * from one unseen call, which code that recurses may well have made. */
static inline void check_tripwire(Code *code)
{
    if (!code->has_tripwire) return;
    bool is_in_doubt = code->was_reentered && code->dark_spells_at_check != dark_spells;
    code->dark_spells_at_check = dark_spells;
    if (code->object->co_warmup > COLD + (code->activations > 0 && !is_in_doubt)) {
        code->was_missed = true;
        code->has_tripwire = false;
        return;
    }
    code->object->co_warmup = COLD;
}

#endif
