/* Finds out which watched code ran while the frame evaluator was out. */
#include "hooks_311.h"

#if !HAS_MONITORING

int64_t dark_spells;

/* The wire is the counter by which the interpreter decides to specialise: each call and backward jump raises it. */
static void set_tripwire(Code *code)
{
    if (code->reach != EVERYWHERE || !code_is_live(code) || code->has_slept || code->has_tripwire || run.paused) return;
    if (!code->object->co_warmup) {
        /* Specialised code no longer counts, and must not be specialised twice. It is put back as it was compiled. */
        PyObject *plain = PyCode_GetCode(code->object);
        if (!plain) {
            PyErr_Clear();
            code->was_missed = true;
            return;
        }
        memcpy(code->object->co_code_adaptive, PyBytes_AS_STRING(plain), (size_t)PyBytes_GET_SIZE(plain));
        Py_DECREF(plain);
    }
    code->object->co_warmup = COLD;
    code->has_tripwire = true;
}

void hooks_meet(Code *code)
{
    if (code->reach != EVERYWHERE) return;
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(code->object->co_names); index++)
        code->sets_trace |=
            !PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(code->object->co_names, index), "settrace");
    if (!dark_spells || run.paused) return;
    code->was_missed = code->object->co_warmup != COLD;
    set_tripwire(code);
}

void hooks_watch(Code *code)
{
    if (dark_spells) set_tripwire(code);
}

void tripwires_lay(void)
{
    if (dark_spells)
        EACH(Code *, code, run.codes) set_tripwire(*code);
}

/* What runs unseen in a pause is not missed. */
void tripwires_lift(void)
{
    if (!dark_spells) return;
    EACH(Code *, code, run.codes) {
        if (code_is_live(*code)) check_tripwire(*code);
        (*code)->has_tripwire = false;
    }
}

void tripwires_note_darkness(Thread *thread)
{
    if (run.paused) {
        run.is_resting = true;
        return;
    }
    if (!dark_spells++) tripwires_lay();
    if (thread->top && thread->top->frame == thread->scope.frame) thread->top->code->own_dark_spells++;
}

void tripwires_close(void)
{
    tripwires_lift();
    EACH(Code *, each, run.codes) {
        Code *code = *each;
        bool runs_once = code->is_cell && code_is_module(code);
        code->was_missed |= code->has_slept && !runs_once && dark_spells > code->own_dark_spells;
    }
    dark_spells = 0;
}

#endif
