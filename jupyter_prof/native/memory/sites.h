/* Finds the user's line on which the calling thread allocates.
 *
 * All of it runs under the ledger's lock, inside an allocator and perhaps without the GIL. So it allocates nothing,
 * changes no reference count, and copies the names that it keeps. */
#pragma once

#include "../interpreter.h"

#define MOST_SITES 32768
#define NO_LINE 0
#define UNCOUNTED (-1)

/* What a file's frames mean for an allocation. The values are those of `Role` in backends/memory/allocations.py. */
typedef enum { USER, LIBRARY, SHELL, MARKER, PROFILER } Role;

/* `rules` is a tuple of (prefix, role), of which the first match counts. It is borrowed until the ledger closes. */
void sites_open(PyObject *rules);

/* A site's number, NO_LINE, or UNCOUNTED for the profiler's and the shell's own memory. */
int32_t site_of_caller(bool is_large);

int32_t sites_count(void);

/* For each of the first sites: its file, function, the function's first line, its line, and the site that stands in for
 * it if it has no source. Needs the GIL, and not the lock: a site never changes. */
PyObject *sites_export(int32_t count);
