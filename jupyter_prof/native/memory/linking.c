#include "linking.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__
enum { CALL_SLOT = R_X86_64_JUMP_SLOT, ADDRESS_SLOT = R_X86_64_GLOB_DAT };
#else
enum { CALL_SLOT = R_AARCH64_JUMP_SLOT, ADDRESS_SLOT = R_AARCH64_GLOB_DAT };
#endif

typedef struct {
    Library *items; /* Owned, with their names. */
    size_t length, capacity;
    unsigned long long unloads;
} Libraries;

/* The lock covers all that follows. New libraries come last in the loader's list. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_on, has_failed;
static size_t visited;
static unsigned long long unloads;
static void *real_malloc;

static const ElfW(Phdr) * segment_at(const Library *library, ElfW(Word) type, const void *address)
{
    for (const ElfW(Phdr) *header = library->headers; header < library->headers + library->header_count; header++)
        if (header->p_type == type && (uintptr_t)address - library->base - header->p_vaddr < header->p_memsz)
            return header;
    return NULL;
}

static bool contains(const Library *library, const void *address) { return segment_at(library, PT_LOAD, address); }

bool library_write(const Library *library, void **slot, void *value)
{
    const ElfW(Phdr) *segment = segment_at(library, PT_LOAD, slot), *locked = segment_at(library, PT_GNU_RELRO, slot);
    if (!segment || !(segment->p_flags & PF_W)) return false;
    uintptr_t size = (uintptr_t)getpagesize(), page = (uintptr_t)slot & -size;
    /* The loader rounds the end of the read-only part down, so its last page can be writable and must stay so. */
    bool is_locked = locked && page + size <= library->base + locked->p_vaddr + locked->p_memsz;
    if (is_locked && mprotect((void *)page, size, PROT_READ | PROT_WRITE)) return false;
    __atomic_store_n(slot, value, __ATOMIC_RELEASE);
    if (is_locked) mprotect((void *)page, size, PROT_READ);
    return true;
}

static int add_library(struct dl_phdr_info *info, size_t Py_UNUSED(size), void *into)
{
    Libraries *list = into;
    if (list->length == list->capacity) {
        Library *items = realloc(list->items, (list->capacity + 256) * sizeof(Library));
        if (!items) return 1;
        list->items = items, list->capacity += 256;
    }
    char *name = strdup(info->dlpi_name ? info->dlpi_name : "");
    if (!name) return 1;
    list->items[list->length++] = (Library){name, info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum, NULL};
    list->unloads = info->dlpi_subs;
    return 0;
}

/* The list also holds what another thread is still loading. Opening waits for that, and keeps it from being closed. */
static bool hold(Library *library)
{
    struct link_map *map;
    if (!(library->handle = dlopen(*library->name ? library->name : NULL, RTLD_LAZY | RTLD_NOLOAD))) return false;
    if (!dlinfo(library->handle, RTLD_DI_LINKMAP, &map) && map->l_addr == library->base) return true;
    dlclose(library->handle);
    return false;
}

static bool is_defined_at(void *address)
{
    Dl_info info;
    const ElfW(Sym) *symbol = NULL;
    return !dladdr1(address, &info, (void **)&symbol, RTLD_DL_SYMENT) || !symbol || symbol->st_shndx != SHN_UNDEF;
}

/* An executable at a fixed address answers with a stub that jumps through its own table, and so back to the hook. */
static void *find_global(const Libraries *list, const char *name)
{
    void *address = dlsym(RTLD_DEFAULT, name);
    if (!address || is_defined_at(address)) return address;
    for (Library *library = list->items + 1; library < list->items + list->length; library++) {
        if (!hold(library)) continue;
        address = dlsym(library->handle, name);
        bool is_here = contains(library, address);
        dlclose(library->handle);
        if (is_here) return address;
    }
    return NULL;
}

static void find_originals(const Libraries *list)
{
    for (const Redirect *redirect = redirects; redirect->symbol; redirect++)
        if (redirect->reach != WHERE_LINKED && !*redirect->original)
            *redirect->original = find_global(list, redirect->symbol);
    real_malloc = find_global(list, "malloc");
    void *sizer = find_global(list, "malloc_usable_size");
    Dl_info one, other;
    if (dladdr(real_malloc, &one) && dladdr(sizer, &other) && one.dli_fbase == other.dli_fbase) size_of_block = sizer;
}

static bool reaches(const Redirect *redirect, const Library *library, bool is_arrow)
{
    bool is_interpreter = contains(library, PyMem_SetAllocator);
    if (redirect->reach == OUTSIDE_ALLOCATORS) return !is_interpreter && !is_arrow && !contains(library, real_malloc);
    if (redirect->reach == IN_LOADERS) return is_interpreter || strstr(library->name, "/_ctypes.");
    if (redirect->reach == EVERYWHERE) return true;
    void *address = dlsym(library->handle, redirect->symbol);
    /* The handle is never closed, so that the original stays. */
    if (address && !*redirect->original && is_defined_at(address) &&
        dlopen(*library->name ? library->name : NULL, RTLD_LAZY | RTLD_NOLOAD))
        *redirect->original = address;
    return address == *redirect->original;
}

static void change_slot(const Library *library, const Redirect *redirect, const ElfW(Rela) * relocation,
                        const ElfW(Sym) * symbol, bool is_arrow)
{
    void **slot = (void **)(library->base + relocation->r_offset);
    if (!is_on) {
        if (*slot == redirect->hook) library_write(library, slot, *redirect->original);
        return;
    }
    if (!reaches(redirect, library, is_arrow) || !*redirect->original) return;
    /* A slot that leads anywhere else belongs to another allocator, or to another tool. */
    bool is_own = symbol->st_shndx != SHN_UNDEF && (void *)(library->base + symbol->st_value) != *redirect->original;
    bool is_unbound = ELF64_R_TYPE(relocation->r_info) == CALL_SLOT && contains(library, *slot) && !is_own;
    if (*slot == *redirect->original || is_unbound) has_failed |= !library_write(library, slot, redirect->hook);
}

/* The loader has added the base to most addresses in a dynamic section, but not where that is read-only. */
static uintptr_t dynamic_value(const Library *library, ElfW(Sxword) tag, bool is_address)
{
    for (const ElfW(Phdr) *header = library->headers; header < library->headers + library->header_count; header++) {
        if (header->p_type != PT_DYNAMIC) continue;
        for (const ElfW(Dyn) *entry = (const void *)(library->base + header->p_vaddr); entry->d_tag; entry++)
            if (entry->d_tag == tag)
                return entry->d_un.d_val + (is_address && entry->d_un.d_val < library->base ? library->base : 0);
    }
    return 0;
}

static void change_slots(const Library *library, ElfW(Sxword) table_tag, ElfW(Sxword) size_tag, size_t first,
                         bool is_arrow)
{
    const ElfW(Rela) *table = (const void *)dynamic_value(library, table_tag, true);
    const ElfW(Sym) *symbols = (const void *)dynamic_value(library, DT_SYMTAB, true);
    const char *names = (const void *)dynamic_value(library, DT_STRTAB, true);
    size_t count = table && symbols && names ? dynamic_value(library, size_tag, false) / sizeof *table : 0;
    for (size_t index = first; index < count; index++) {
        if (ELF64_R_TYPE(table[index].r_info) != CALL_SLOT && ELF64_R_TYPE(table[index].r_info) != ADDRESS_SLOT)
            continue;
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(table[index].r_info)];
        const char *name = names + symbol->st_name;
        for (const Redirect *redirect = redirects; redirect->symbol; redirect++)
            if (*name == *redirect->symbol && !strcmp(name, redirect->symbol))
                change_slot(library, redirect, &table[index], symbol, is_arrow);
    }
}

static void change_library(Library *library)
{
    bool is_loader = library->base && library->base == getauxval(AT_BASE);
    if (is_loader || strstr(library->name, "/jupyter_prof/_native.") || !hold(library)) return;
    if (!contains(library, redirects)) {
        bool is_arrow = arrow_redirect(library, is_on);
        change_slots(library, DT_JMPREL, DT_PLTRELSZ, 0, is_arrow);
        change_slots(library, DT_RELA, DT_RELASZ, dynamic_value(library, DT_RELACOUNT, false), is_arrow);
    }
    dlclose(library->handle);
}

static void change_libraries(bool only_new)
{
    Libraries list = {0};
    has_failed |= dl_iterate_phdr(add_library, &list) != 0;
    if (!real_malloc) find_originals(&list);
    size_t first = only_new && list.unloads == unloads ? visited : 0;
    for (size_t index = first; index < list.length; index++) change_library(&list.items[index]);
    visited = list.length, unloads = list.unloads;
    for (size_t index = 0; index < list.length; index++) free(list.items[index].name);
    free(list.items);
    /* What failed here must not be taken for the caller's error. */
    dlerror();
}

static void forget_in_child(void) { pthread_mutex_init(&lock, NULL); }

bool linking_redirect(void)
{
    if (!real_malloc) pthread_atfork(NULL, NULL, forget_in_child);
    pthread_mutex_lock(&lock);
    is_on = true, has_failed = false;
    change_libraries(false);
    pthread_mutex_unlock(&lock);
    return !has_failed;
}

void linking_redirect_new(void)
{
    if (!ledger.is_open || pthread_mutex_trylock(&lock)) return;
    if (is_on) change_libraries(true);
    pthread_mutex_unlock(&lock);
}

void linking_restore(void)
{
    pthread_mutex_lock(&lock);
    bool was_on = is_on;
    is_on = false;
    if (was_on) change_libraries(false);
    pthread_mutex_unlock(&lock);
}
