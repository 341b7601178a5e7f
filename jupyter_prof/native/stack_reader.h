/* Reads another thread's Python stack without the GIL.
 *
 * Frames and code objects can change or be freed at any moment. So every pointer is followed through read_memory(),
 * names are copied when they are first seen, and whatever looks wrong fails the sample. */
#pragma once

#include "containers.h"
#include "interpreter.h"
#include "system.h"

#define NO_STACK (-1)

typedef struct {
    void *data; /* Owned. */
    Py_ssize_t length;
    int kind;
} Text;

/* A copy of what names a code object. The pointers only tell it from a later object at the same address. */
typedef struct {
    const PyCodeObject *address;
    const PyObject *name_address, *file_address;
    Text name, file;
    int first_line, units;
    int *lines; /* Owned: one for each code unit. */
    bool is_function;
    Ticks checked_at;
} Description;

/* A frame beneath its parent. Parents come first. */
typedef struct {
    int32_t parent, description, offset, line;
} StackRow;

typedef struct {
    Vector descriptions, rows;
    Map descriptions_by_address, rows_by_key;
    size_t bytes, room;
    bool is_cut; /* For lack of room, some stacks end at a frame that was known already. */
} Stacks;

/* A frame's address alone does not tell it from a later one in its place. */
typedef struct {
    const Frame *frame;
    const PyCodeObject *code;
} Landmark;

/* Reads from the thread's innermost frame out to `anchor`, or with none, up to but without `floor`. */
int32_t stacks_read(Stacks *stacks, const PyThreadState *copy, Landmark anchor, Landmark floor, Ticks now);
void stacks_clear(Stacks *stacks);
