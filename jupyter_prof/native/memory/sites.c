#include "sites.h"

#include <sys/uio.h>
#include <unistd.h>

#define MOST_FRAMES 512
#define MOST_FILES 16384
#define LONGEST_TEXT 4096
#define CACHE_SIZE 1024
#define TABLE_START 24

typedef struct {
    const void *data;
    int length, kind;
} Text;

typedef struct {
    Text name;
    Role role;
    bool is_timed;
} File;

typedef struct {
    int32_t file, first_line, line, stand_in;
} Place;

/* A cell's statements come and go at the same addresses, but their line tables begin differently. */
typedef struct {
    const PyObject *table;
    Py_ssize_t size, offset;
    int32_t file, first_line, stand_in, padding;
    uint8_t start[TABLE_START];
} Instruction;

typedef struct {
    const Frame *address;
    const PyCodeObject *code;
    Py_ssize_t offset;
} Position;

static PyObject *rules;
static PyThreadState *owner;
static File files[MOST_FILES];
static struct {
    Place place;
    Text function;
} sites[MOST_SITES];
static int32_t file_count, site_count, files_by_address[CACHE_SIZE];
static struct {
    Instruction key;
    int32_t site;
} sites_by_instruction[CACHE_SIZE];
static _Alignas(4) char texts[4 << 20];
static size_t text_size;

/* Where the owner was at its last reading. While it waits in one call, its stack is read only once. */
static struct {
    Position innermost, users;
    int32_t site;
} last;

/* Another thread's frames can be freed at any moment, so they are copied by a call that fails instead of crashing. */
static bool is_foreign;

static const void *view(const void *address, size_t size, void *copy)
{
    if (!is_foreign) return address;
    struct iovec local = {copy, size}, remote = {(void *)address, size};
    return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == (ssize_t)size ? copy : NULL;
}

static size_t cache_slot(uintptr_t key) { return (size_t)(key * 0x9E3779B97F4A7C15u >> 32) % CACHE_SIZE; }

/* Valid until the next call. */
static bool view_text(const PyObject *address, Text *text)
{
    static Py_UCS4 characters[LONGEST_TEXT];
    PyASCIIObject copy;
    const PyASCIIObject *head = view(address, sizeof copy, &copy);
    if (!head || head->ob_base.ob_type != &PyUnicode_Type || !head->state.compact) return false;
    if ((size_t)head->length > LONGEST_TEXT ||
        (head->state.kind != 1 && head->state.kind != 2 && head->state.kind != 4))
        return false;
    const char *data = (const char *)address + (head->state.ascii ? sizeof copy : sizeof(PyCompactUnicodeObject));
    *text =
        (Text){view(data, (size_t)head->length * head->state.kind, characters), (int)head->length, head->state.kind};
    return text->data;
}

static bool keep_text(Text *text)
{
    size_t size = (size_t)text->length * (size_t)text->kind;
    if (text_size + size > sizeof texts) return false;
    text->data = memcpy(texts + text_size, text->data, size);
    text_size += (size + 3) & ~(size_t)3;
    return true;
}

static bool is_same_text(Text one, Text other)
{
    return one.length == other.length && one.kind == other.kind &&
           !memcmp(one.data, other.data, (size_t)one.length * (size_t)one.kind);
}

/* A prefix ends at a whole path component, or is the start of a pseudo-file such as `<stdin>`. */
static bool is_under(Text file, PyObject *prefix)
{
    Py_ssize_t length = PyUnicode_GET_LENGTH(prefix);
    if (!length || length > file.length) return false;
    for (Py_ssize_t at = 0; at < length; at++)
        if (PyUnicode_READ(file.kind, file.data, at) != PyUnicode_READ_CHAR(prefix, at)) return false;
    return length == file.length || PyUnicode_READ(file.kind, file.data, length) == '/' ||
           PyUnicode_READ_CHAR(prefix, length - 1) == '/' || PyUnicode_READ_CHAR(prefix, 0) == '<';
}

static Role role_of(Text file)
{
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(rules); index++) {
        PyObject *rule = PyTuple_GET_ITEM(rules, index);
        if (is_under(file, PyTuple_GET_ITEM(rule, 0))) return (Role)PyLong_AsLong(PyTuple_GET_ITEM(rule, 1));
    }
    return USER;
}

/* NULL where the name cannot be read or kept. */
static const File *find_file(const PyObject *address)
{
    Text name;
    if (!view_text(address, &name)) return NULL;
    int32_t *index = &files_by_address[cache_slot((uintptr_t)address)];
    if (*index < file_count && is_same_text(files[*index].name, name)) return &files[*index];
    for (*index = 0; *index < file_count; ++*index)
        if (is_same_text(files[*index].name, name)) return &files[*index];
    if (file_count == MOST_FILES || !keep_text(&name)) return NULL;
    files[file_count] = (File){name, role_of(name), name.length > 7 && !memcmp(name.data, "<timed ", 7)};
    return &files[file_count++];
}

/* The format is that of CPython's Objects/locations.md. An instruction with no line gets the one before it. */
static int line_at(const uint8_t *table, size_t size, int first_line, Py_ssize_t offset)
{
    unsigned line = (unsigned)first_line;
    for (size_t at = 0; at < size && offset >= 0; at++) {
        if (!(table[at] & 128)) continue;
        unsigned form = table[at] >> 3 & 15, number = 0;
        offset -= (table[at] & 7) + 1;
        if (form == 11 || form == 12) line += form - 10;
        if (form != 13 && form != 14) continue;
        for (unsigned shift = 0; ++at < size && shift < 32; shift += 6) {
            number |= (unsigned)(table[at] & 63) << shift;
            if (!(table[at] & 64)) break;
        }
        line += number & 1 ? -(number >> 1) : number >> 1;
    }
    return (int)line > 0 ? (int)line : first_line;
}

static int32_t find_site(Place place, const PyObject *function)
{
    for (int32_t site = site_count - 1; site > NO_LINE; site--)
        if (!memcmp(&sites[site].place, &place, sizeof place)) return site;
    Text name;
    if (site_count == MOST_SITES || !view_text(function, &name) || !keep_text(&name)) return NO_LINE;
    sites[site_count].place = place;
    sites[site_count].function = name;
    return site_count++;
}

static int32_t site_at(const PyCodeObject *code, Py_ssize_t offset, const File *file, int32_t stand_in)
{
    static uint8_t table_copy[1 << 18];
    PyVarObject copy;
    const PyVarObject *head = view(code->co_linetable, sizeof copy, &copy);
    if (!head || head->ob_base.ob_type != &PyBytes_Type || head->ob_size < 0) return NO_LINE;
    size_t size = (size_t)head->ob_size;
    if (is_foreign && size > sizeof table_copy) return NO_LINE;
    const uint8_t *table = view((const char *)code->co_linetable + offsetof(PyBytesObject, ob_sval), size, table_copy);
    if (!table) return NO_LINE;
    Instruction key = {code->co_linetable,   head->ob_size, offset, (int32_t)(file - files),
                       code->co_firstlineno, stand_in,      0,      {0}};
    memcpy(key.start, table, Py_MIN(size, TABLE_START));
    size_t slot = cache_slot((uintptr_t)key.table + (uintptr_t)offset);
    if (memcmp(&sites_by_instruction[slot].key, &key, sizeof key)) {
        Place place = {key.file, key.first_line, line_at(table, size, key.first_line, offset), stand_in};
        sites_by_instruction[slot].key = key;
        sites_by_instruction[slot].site = find_site(place, code->co_qualname);
    }
    return sites_by_instruction[slot].site;
}

/* Its code is NULL for a frame that cannot be read or runs no Python. */
static Position position_of(const Frame *address, const Frame **caller)
{
    Frame copy;
    const Frame *frame = address ? view(address, offsetof(Frame, localsplus), &copy) : NULL;
    if (caller) *caller = frame ? frame->previous : NULL;
    return frame && frame_is_python(frame) ? (Position){address, frame_code(frame), frame_offset(frame)}
                                           : (Position){address, NULL, 0};
}

typedef struct {
    int32_t site;
    bool met_shell;
    Position users;
} Walk;

static Walk walk(const Frame *address, bool is_large, int frames_left)
{
    Walk found = {NO_LINE, false, {0}};
    for (bool is_innermost = true; address && frames_left--; is_innermost = false) {
        Position position = position_of(address, &address);
        PyCodeObject copy;
        const PyCodeObject *code =
            position.code ? view(position.code, offsetof(PyCodeObject, co_code_adaptive), &copy) : NULL;
        const File *file = code && code->ob_base.ob_base.ob_type == &PyCode_Type ? find_file(code->co_filename) : NULL;
        if (!file) continue;
        if (file->role == USER) {
            int32_t stand_in = file->is_timed ? walk(address, true, Py_MIN(frames_left, 64)).site : NO_LINE;
            return (Walk){site_at(code, position.offset, file, Py_MAX(stand_in, NO_LINE)), false, position};
        }
        /* A marker keeps small records of its own, but also fetches the user's items and calls the user's functions. */
        if (file->role == PROFILER || (file->role == MARKER && is_innermost && !is_large))
            return (Walk){UNCOUNTED, false, {0}};
        found.met_shell |= file->role != LIBRARY;
    }
    return found;
}

static const Frame *innermost_frame(const PyThreadState *state)
{
    const void *copy, *const *pointer;
#if PY_VERSION_HEX >= 0x030D0000
    pointer = view(&state->current_frame, sizeof copy, &copy);
#else
    pointer = view(&state->cframe, sizeof copy, &copy);
    if (pointer && *pointer) pointer = view(&((const _PyCFrame *)*pointer)->current_frame, sizeof copy, &copy);
#endif
    return pointer ? *pointer : NULL;
}

static bool is_same_position(Position one, Position other)
{
    return one.address == other.address && one.code == other.code && one.offset == other.offset;
}

static int32_t site_of_owner(void)
{
    is_foreign = true;
    Position innermost = position_of(innermost_frame(owner), NULL);
    /* Only functions' frames are trusted: a statement's code gives way to the next one's at the same address. */
    if (last.site > NO_LINE && is_same_position(innermost, last.innermost) &&
        is_same_position(position_of(last.users.address, NULL), last.users) && sites[last.site].place.first_line > 1)
        return last.site;
    Walk found = walk(innermost.address, true, MOST_FRAMES);
    last.innermost = innermost;
    last.users = found.users;
    return last.site = Py_MAX(found.site, NO_LINE);
}

int32_t site_of_caller(bool is_large)
{
    is_foreign = false;
    PyThreadState *state = PyGILState_GetThisThreadState();
    if (!state) return site_of_owner();
    Walk found = walk(innermost_frame(state), is_large, MOST_FRAMES);
    if (found.site != NO_LINE || state == owner) return found.site;
    return found.met_shell ? UNCOUNTED : site_of_owner();
}

void sites_open(PyObject *given_rules)
{
    rules = given_rules;
    owner = PyThreadState_Get();
    file_count = 0, site_count = NO_LINE + 1, text_size = 0, last.site = NO_LINE;
    memset(sites_by_instruction, 0, sizeof sites_by_instruction);
}

static PyObject *to_python(Text text) { return PyUnicode_FromKindAndData(text.kind, text.data, text.length); }

int32_t sites_count(void) { return site_count; }

PyObject *sites_export(int32_t count)
{
    PyObject *list = PyList_New(count);
    for (int32_t site = 0; list && site < count; site++) {
        Place place = sites[site].place;
        PyObject *row = site == NO_LINE
                            ? Py_BuildValue("ssiii", "", "", 0, 0, NO_LINE)
                            : Py_BuildValue("NNiii", to_python(files[place.file].name), to_python(sites[site].function),
                                            place.first_line, place.line, place.stand_in);
        if (row) PyList_SET_ITEM(list, site, row);
        else Py_CLEAR(list);
    }
    return list;
}
