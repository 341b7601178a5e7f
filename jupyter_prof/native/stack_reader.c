#include "stack_reader.h"

#include "flow.h"

#define MOST_FRAMES 1024
#define MOST_ROWS 1000000
#define NO_ROOM (-2)
#define FIELD_BITS 20
#define LONGEST_TEXT 4096
#define WINDOW_SIZE 4096
#define RECHECK_NS 5e7

/* Frames lie side by side, so one system call brings many. Only the sampler's thread uses these. */
static struct {
    uintptr_t start;
    char bytes[WINDOW_SIZE];
} window;

static struct {
    int32_t description, offset;
} seen[MOST_FRAMES];

static bool read_frame(Frame *copy, const Frame *address)
{
    size_t size = offsetof(Frame, localsplus);
    uintptr_t at = (uintptr_t)address, start = at & ~(uintptr_t)(WINDOW_SIZE - 1);
    if (at + size > start + WINDOW_SIZE) return read_memory(copy, address, size);
    if (!window.start || window.start != start) {
        window.start = read_memory(window.bytes, (void *)start, WINDOW_SIZE) ? start : 0;
        if (!window.start) return false;
    }
    memcpy(copy, window.bytes + (at - start), size);
    return true;
}

static bool read_text(Text *text, const PyObject *address)
{
    PyASCIIObject head;
    if (!read_memory(&head, address, sizeof head) || head.ob_base.ob_type != &PyUnicode_Type || !head.state.compact)
        return false;
    int kind = (int)head.state.kind;
    if (head.length < 0 || head.length > LONGEST_TEXT || (kind != 1 && kind != 2 && kind != 4)) return false;
    size_t size = (size_t)(head.length * kind),
           skipped = head.state.ascii ? sizeof head : sizeof(PyCompactUnicodeObject);
    *text = (Text){malloc(size + 1), head.length, kind};
    return text->data && read_memory(text->data, (const char *)address + skipped, size);
}

static bool read_lines(Description *description, const PyObject *address)
{
    PyVarObject head;
    if (!read_memory(&head, address, sizeof head) || head.ob_base.ob_type != &PyBytes_Type) return false;
    if (head.ob_size < 0 || head.ob_size > (Py_ssize_t)description->units * 32) return false;
    size_t size = (size_t)head.ob_size;
    uint8_t *table = malloc(size + 1);
    description->lines = malloc((size_t)description->units * sizeof(int));
    bool succeeded = table && description->lines &&
                     read_memory(table, (const char *)address + offsetof(PyBytesObject, ob_sval), size);
    if (succeeded) read_line_table(table, size, description->first_line, description->lines, description->units);
    free(table);
    return succeeded;
}

static void description_clear(Description *description)
{
    free(description->name.data);
    free(description->file.data);
    free(description->lines);
}

/* The last quarter is for the outermost frames, or a line that begins late would have no samples at all. */
static bool has_room(Stacks *stacks, bool is_outermost)
{
    bool has = stacks->bytes < (is_outermost ? stacks->room : stacks->room - stacks->room / 4);
    stacks->is_cut |= !has;
    return has;
}

static int32_t describe(Stacks *stacks, const PyCodeObject *address, bool is_outermost, Ticks now)
{
    int32_t index = (int32_t)map_get(&stacks->descriptions_by_address, (uintptr_t)address) - 1;
    Description *known = index < 0 ? NULL : &ITEM(stacks->descriptions, Description, index);
    /* A module's code is freed when it has run, and its address is soon another's. Functions last. */
    if (known && known->is_function && now - known->checked_at < from_ns(RECHECK_NS)) return index;
    PyCodeObject code;
    if (!read_memory(&code, address, offsetof(PyCodeObject, co_code_adaptive)) ||
        code.ob_base.ob_base.ob_type != &PyCode_Type)
        return NONE;
    if (known && known->name_address == code.co_qualname && known->file_address == code.co_filename &&
        known->first_line == code.co_firstlineno && known->units == code.ob_base.ob_size) {
        known->checked_at = now;
        return index;
    }
    if (code.ob_base.ob_size <= 0 || code.ob_base.ob_size >> FIELD_BITS) return NONE;
    if (!has_room(stacks, is_outermost) || stacks->descriptions.length >> FIELD_BITS) return NO_ROOM;
    Description fresh = {.address = address,
                         .name_address = code.co_qualname,
                         .file_address = code.co_filename,
                         .first_line = code.co_firstlineno,
                         .units = (int)code.ob_base.ob_size,
                         .is_function = code.co_flags & CO_OPTIMIZED,
                         .checked_at = now};
    bool is_read = read_text(&fresh.name, code.co_qualname) && read_text(&fresh.file, code.co_filename) &&
                   read_lines(&fresh, code.co_linetable);
    Description *slot = is_read ? PUSH(stacks->descriptions, Description) : NULL;
    if (!slot) {
        description_clear(&fresh);
        return NONE;
    }
    *slot = fresh;
    stacks->bytes += sizeof fresh + 4 * sizeof(MapSlot) + (size_t)fresh.units * sizeof(int) +
                     (size_t)(fresh.name.length * fresh.name.kind + fresh.file.length * fresh.file.kind);
    map_set(&stacks->descriptions_by_address, (uintptr_t)address, stacks->descriptions.length);
    return (int32_t)stacks->descriptions.length - 1;
}

static int32_t intern(Stacks *stacks, int32_t parent, int32_t description, int32_t offset)
{
    uint64_t key = ((uint64_t)(parent + 2) << FIELD_BITS | (uint64_t)description) << FIELD_BITS | (uint64_t)offset;
    int32_t index = (int32_t)map_get(&stacks->rows_by_key, key) - 1;
    if (index >= 0) return index;
    bool fits = stacks->rows.length < MOST_ROWS && has_room(stacks, parent == NO_STACK);
    StackRow *row = fits ? PUSH(stacks->rows, StackRow) : NULL;
    if (!row) return NO_STACK;
    stacks->bytes += sizeof *row + 4 * sizeof(MapSlot);
    const Description *code = &ITEM(stacks->descriptions, Description, description);
    int at = offset;
    while (at && code->lines[at] == NONE) at--;
    *row = (StackRow){parent, description, offset, code->lines[at] == NONE ? code->first_line : code->lines[at]};
    map_set(&stacks->rows_by_key, key, stacks->rows.length);
    return (int32_t)stacks->rows.length - 1;
}

/* As in the call tree, a calling site is on a path once. */
static int32_t intern_seen(Stacks *stacks, int count)
{
    int32_t stack = NO_STACK;
    while (count--) {
        int32_t above = count ? stack : NO_STACK;
        for (const StackRow *row; above != NO_STACK; above = row->parent) {
            row = &ITEM(stacks->rows, StackRow, above);
            if (row->description == seen[count].description && row->offset == seen[count].offset) break;
        }
        if (above != NO_STACK) continue;
        int32_t inner = intern(stacks, stack, seen[count].description, seen[count].offset);
        if (inner == NO_STACK) break;
        stack = inner;
    }
    return stack;
}

static const Frame *innermost_frame(const PyThreadState *copy)
{
#if PY_VERSION_HEX >= 0x030D0000
    return copy->current_frame;
#else
    _PyCFrame call;
    return read_memory(&call, copy->cframe, sizeof call) ? call.current_frame : NULL;
#endif
}

int32_t stacks_read(Stacks *stacks, const PyThreadState *copy, Landmark anchor, Landmark floor, Ticks now)
{
    window.start = 0;
    int count = 0, steps = 0;
    const Frame *address = innermost_frame(copy);
    for (Frame frame; address && steps < MOST_FRAMES; address = frame.previous, steps++) {
        if (!read_frame(&frame, address)) return NO_STACK;
        if (address == floor.frame && frame_code(&frame) == floor.code) break;
        bool is_anchor = address == anchor.frame && frame_code(&frame) == anchor.code;
        if (frame_is_python(&frame)) {
            int32_t description = describe(stacks, frame_code(&frame), is_anchor, now);
            if (description == NONE || (description == NO_ROOM && is_anchor)) return NO_STACK;
            if (description == NO_ROOM) {
                count = 0;
                continue;
            }
            Py_ssize_t offset = frame_offset(&frame);
            if (offset < -1 || offset >= ITEM(stacks->descriptions, Description, description).units) return NO_STACK;
            seen[count].description = description;
            seen[count++].offset = (int32_t)Py_MAX(offset, 0);
        }
        if (is_anchor) return intern_seen(stacks, count);
    }
    /* Without its anchor in a whole stack, the thread has moved on since the anchor was read. */
    return anchor.frame && steps < MOST_FRAMES ? NO_STACK : intern_seen(stacks, count);
}

void stacks_clear(Stacks *stacks)
{
    EACH(Description, description, stacks->descriptions) description_clear(description);
    vector_clear(&stacks->descriptions);
    vector_clear(&stacks->rows);
    map_clear(&stacks->descriptions_by_address);
    map_clear(&stacks->rows_by_key);
}
