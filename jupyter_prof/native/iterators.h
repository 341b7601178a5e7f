/* How far a built-in iterator has come, and how far it has to go. Nothing here calls it, or trusts its address. */
#pragma once

#include "interpreter.h"

/* The field of an iterator that moves by one with each item. */
typedef struct {
    const void *address; /* NULL if it has none. */
    size_t size;
    int64_t direction;
} Counter;

Counter counter_of(const PyObject *iterator);
/* Needs no GIL. The position is unsigned, since the memory can hold anything once the loop is over. */
bool counter_read(Counter counter, uint64_t *position);

/* 0 where that is unknown. */
int64_t items_left(const PyObject *iterator);
