/* What the three parts of the hooks on Python 3.11 offer each other. hooks_311.c explains how they work. */
#pragma once

#include "recorder.h"

#if !HAS_MONITORING

/* hooks_311.c: traces the scope's frame again. */
void hooks_wake(PyThreadState *state, Thread *thread);

/* alarm_311.c */
bool alarm_set(Frame *frame, Loop *loop);

/* tripwire_311.c */
#define COLD (-8) /* A code object's co_warmup before it first runs. */
void tripwires_note_darkness(Thread *thread);
void tripwires_close(void);

/* A frame that is seen raises the counter once between two of its events. */
static inline void check_tripwire(Code *code)
{
    if (!code->has_tripwire) return;
    if (code->object->co_warmup > COLD + (code->activations > 0)) {
        code->was_missed = true;
        code->has_tripwire = false;
        return;
    }
    code->object->co_warmup = COLD;
}

#endif
