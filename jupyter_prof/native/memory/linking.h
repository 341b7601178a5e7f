/* Redirects the calls that loaded libraries make to other libraries, by changing their global offset tables.
 *
 * Code can keep a copy of a hook's address for good. So this module is never unloaded, an original is never changed
 * once it is known, and a hook only passes the call on while the ledger is closed. */
#pragma once

#include "ledger.h"

#include <link.h>

typedef struct {
    char *name;
    uintptr_t base;
    const ElfW(Phdr) * headers;
    int header_count;
    void *handle; /* Keeps it loaded while it is being changed. */
} Library;

typedef enum {
    EVERYWHERE,
    /* Not in libraries whose blocks are seen one by one, or their memory would count twice. */
    OUTSIDE_ALLOCATORS,
    /* In the interpreter and ctypes, which look up a symbol in each library that they have loaded. */
    IN_LOADERS,
    /* The original is in a library that is not global, and may be loaded later. */
    WHERE_LINKED,
} Reach;

typedef struct {
    const char *symbol;
    void *hook, **original;
    Reach reach;
} Redirect;

/* In hooks.c. A row of zeros ends it. */
extern const Redirect redirects[];

/* Returns whether every library could be changed. */
bool linking_redirect(void);
/* For those loaded since. It does nothing outside a run. */
void linking_redirect_new(void);
void linking_restore(void);

/* Also where the loader has made the slot read-only. */
bool library_write(const Library *library, void **slot, void *value);

/* In arrow.c. Returns whether this is Arrow and its pools are understood. */
bool arrow_redirect(const Library *library, bool is_on);

/* In hooks.c: `malloc_usable_size`, or NULL if the allocator in use has none. */
extern size_t (*size_of_block)(void *address);
int64_t *countdown_of_thread(void);

/* In objects.c. Objects up to `largest_pooled` do not come from malloc. */
void objects_redirect(size_t largest_pooled);
/* Returns whether the hooks were still in place. */
bool objects_restore(void);
