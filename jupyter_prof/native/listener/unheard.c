/* A library looks for a tool once, at its first NVTX call. This finds those that have looked, and not found us.
 *
 * Their state has no exported symbol, so it is found in their data by its shape. Nothing is written. */
#define _GNU_SOURCE
#include "listener.h"

#include <link.h>
#include <stdio.h>

typedef struct {
    char *at, *end;
} Output;

static const ElfW(Phdr) * segment_at(const struct dl_phdr_info *library, ElfW(Word) type, uintptr_t address)
{
    for (const ElfW(Phdr) *header = library->dlpi_phdr; header < library->dlpi_phdr + library->dlpi_phnum; header++)
        if (header->p_type == type && address - library->dlpi_addr - header->p_vaddr < header->p_memsz) return header;
    return NULL;
}

static bool is_own_code(const struct dl_phdr_info *library, uintptr_t address)
{
    const ElfW(Phdr) *segment = segment_at(library, PT_LOAD, address);
    return segment && segment->p_flags & PF_X;
}

/* It reads whatever lies between a library's variables. */
__attribute__((no_sanitize("address", "thread"))) static bool has_unheard(const struct dl_phdr_info *library,
                                                                          const ElfW(Phdr) * data)
{
    uintptr_t at = library->dlpi_addr + data->p_vaddr, end = at + data->p_filesz;
    const ElfW(Phdr) *constants = segment_at(library, PT_GNU_RELRO, at);
    if (constants) at = library->dlpi_addr + constants->p_vaddr + constants->p_memsz;
    for (at += -at % _Alignof(Instance); at + sizeof(Instance) <= end; at += _Alignof(Instance)) {
        const Instance *found = (const Instance *)at;
        if (found->state == STATE_STARTED && found->callbacks.size == sizeof found->callbacks &&
            found->about.size == sizeof found->about && is_own_code(library, (uintptr_t)found->callbacks.get_slots) &&
            is_own_code(library, (uintptr_t)found->about.set_version) && found->mark_ex != (Slot)mark_ex)
            return true;
    }
    return false;
}

/* The loader's lock is held, so the library stays mapped. */
static int visit(struct dl_phdr_info *library, size_t size, void *pointer)
{
    (void)size;
    Output *output = pointer;
    for (const ElfW(Phdr) *header = library->dlpi_phdr; header < library->dlpi_phdr + library->dlpi_phnum; header++) {
        if (header->p_type != PT_LOAD || (header->p_flags & (PF_R | PF_W)) != (PF_R | PF_W)) continue;
        if (!has_unheard(library, header)) continue;
        if (strlen(library->dlpi_name) + 2 > (size_t)(output->end - output->at)) return 1;
        output->at += sprintf(output->at, "%s\n", library->dlpi_name);
        break;
    }
    return 0;
}

/* Writes as many of their paths as fit, one a line. The program's own is empty. */
EXPORTED void listener_unheard(char *paths, size_t size)
{
    Output output = {paths, paths + size};
    *paths = 0;
    dl_iterate_phdr(visit, &output);
}
