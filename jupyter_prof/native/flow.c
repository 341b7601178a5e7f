#include "flow.h"

typedef struct {
    const uint8_t *at, *end;
} Reader;

/* The formats of both tables are in CPython's InternalDocs: code_objects.md and exception_handling.md. */

static int read_line_delta(Reader reader)
{
    unsigned value = 0;
    for (int shift = 0; reader.at < reader.end && shift < 30; shift += 6) {
        value |= (unsigned)(*reader.at & 63) << shift;
        if (!(*reader.at++ & 64)) break;
    }
    return value & 1 ? -(int)(value >> 1) : (int)(value >> 1);
}

void read_line_table(const uint8_t *table, size_t size, int first_line, int *lines, int units)
{
    int unit = 0;
    unsigned line = (unsigned)first_line;
    for (const uint8_t *at = table; at < table + size; at++) {
        if (!(*at & 128)) continue;
        int form = *at >> 3 & 15;
        if (form == 13 || form == 14) line += (unsigned)read_line_delta((Reader){at + 1, table + size});
        if (form == 11 || form == 12) line += (unsigned)form - 10;
        for (int left = (*at & 7) + 1; left && unit < units; left--)
            lines[unit++] = form == 15 || (int)line <= 0 ? NONE : (int)line;
    }
    while (unit < units) lines[unit++] = NONE;
}

static int read_handler_field(Reader *reader)
{
    unsigned value = 0;
    while (reader->at < reader->end) {
        value = value << 6 | (*reader->at & 63);
        if (!(*reader->at++ & 64)) break;
    }
    return (int)(value & INT_MAX);
}

static int jump_direction(int opcode)
{
    switch (opcode) {
    case JUMP_BACKWARD:
    case JUMP_BACKWARD_NO_INTERRUPT:
#if !HAS_MONITORING
    case POP_JUMP_BACKWARD_IF_FALSE:
    case POP_JUMP_BACKWARD_IF_TRUE:
    case POP_JUMP_BACKWARD_IF_NONE:
    case POP_JUMP_BACKWARD_IF_NOT_NONE:
#endif
        return -1;
    case FOR_ITER:
    case JUMP_FORWARD:
    case SEND:
#if HAS_MONITORING
    case POP_JUMP_IF_FALSE:
    case POP_JUMP_IF_TRUE:
    case POP_JUMP_IF_NONE:
    case POP_JUMP_IF_NOT_NONE:
#else
    case JUMP_IF_FALSE_OR_POP:
    case JUMP_IF_TRUE_OR_POP:
    case POP_JUMP_FORWARD_IF_FALSE:
    case POP_JUMP_FORWARD_IF_TRUE:
    case POP_JUMP_FORWARD_IF_NONE:
    case POP_JUMP_FORWARD_IF_NOT_NONE:
#endif
        return 1;
    default:
        return 0;
    }
}

static bool falls_through(int opcode)
{
    switch (opcode) {
    case JUMP_BACKWARD:
    case JUMP_BACKWARD_NO_INTERRUPT:
    case JUMP_FORWARD:
    case RAISE_VARARGS:
    case RERAISE:
    case RETURN_VALUE:
#ifdef RETURN_CONST
    case RETURN_CONST:
#endif
        return false;
    default:
        return true;
    }
}

/* An exhausted FOR_ITER steps over this many instructions at its target. */
#define SKIPPED_AFTER_FOR (PY_MINOR_VERSION == 11 ? 0 : PY_MINOR_VERSION == 13 ? 2 : 1)

static void decode(Flow *flow, const uint8_t *bytes, int units, const int *lines, int *owners)
{
    for (int unit = 0; unit < units;) {
        Instruction *instruction = &flow->instructions[flow->length];
        *instruction = (Instruction){.offset = unit, .successors = {NONE, NONE, NONE}, .first_incoming = NONE};
        instruction->line = flow->start == NONE ? NONE : lines[unit];
        unsigned argument = 0;
        do {
            instruction->opcode = bytes[2 * unit];
            argument = argument << 8 | bytes[2 * unit + 1];
            owners[unit++] = flow->length;
        } while (instruction->opcode == EXTENDED_ARG && unit < units);
        instruction->argument = (int)(argument & INT_MAX);
        while (unit < units && bytes[2 * unit] == CACHE) owners[unit++] = flow->length;
        if (instruction->opcode == RESUME && flow->start == NONE) flow->start = flow->length;
        flow->length++;
    }
}

static void link_successors(Flow *flow, PyCodeObject *code, int units, const int *owners)
{
    for (int index = 0; index < flow->length; index++) {
        Instruction *instruction = &flow->instructions[index];
        bool is_last = index + 1 == flow->length;
        if (!is_last && falls_through(instruction->opcode)) instruction->successors[EDGE_NEXT] = index + 1;
        int direction = jump_direction(instruction->opcode);
        long target = (is_last ? units : instruction[1].offset) + (long)direction * instruction->argument;
        if (!direction || target < 0 || target >= units) continue;
        int landing = owners[target] + (instruction->opcode == FOR_ITER ? SKIPPED_AFTER_FOR : 0);
        if (landing < flow->length) instruction->successors[EDGE_JUMP] = landing;
    }
    const uint8_t *table = (const uint8_t *)PyBytes_AS_STRING(code->co_exceptiontable);
    for (Reader reader = {table, table + PyBytes_GET_SIZE(code->co_exceptiontable)}; reader.at < reader.end;) {
        int start = read_handler_field(&reader), size = read_handler_field(&reader);
        int target = read_handler_field(&reader), depth_and_lasti = read_handler_field(&reader);
        for (int unit = start; unit - start < size && unit < units && target < units; unit++) {
#ifdef NOT_TAKEN
            /* It cannot raise, and the compiler may list it under a handler that has nothing to do with it. */
            if (flow->instructions[owners[unit]].opcode == NOT_TAKEN) continue;
#endif
            flow->instructions[owners[unit]].successors[EDGE_HANDLER] = owners[target];
            flow->instructions[owners[unit]].handler_depth = (depth_and_lasti >> 1) + (depth_and_lasti & 1) + 1;
        }
    }
}

static int depth_after(const Instruction *instruction, int kind)
{
    if (kind == EDGE_HANDLER) return instruction->handler_depth;
    /* On 3.14 the landing is the instruction that pops the iterator. */
    if (kind == EDGE_JUMP && instruction->opcode == FOR_ITER) return instruction->depth - (PY_MINOR_VERSION < 14);
    int effect = PyCompile_OpcodeStackEffectWithJump(instruction->opcode, instruction->argument, kind == EDGE_JUMP);
    return instruction->depth + (effect == PY_INVALID_STACK_EFFECT ? 0 : effect);
}

/* Depth first: an edge to an instruction that is still open closes a loop. */
static bool explore(Flow *flow, int *path, uint8_t *kinds_tried)
{
    int height = 0;
    path[height++] = flow->start;
    flow->instructions[flow->start].reachable = true;
    while (height) {
        int from = path[height - 1], kind = kinds_tried[from]++;
        if (kind == EDGE_KINDS) {
            height--;
            continue;
        }
        int to = flow->instructions[from].successors[kind];
        if (to == NONE) continue;
        Instruction *target = &flow->instructions[to];
        Edge *edge = PUSH(flow->edges, Edge);
        if (!edge) return false;
        bool is_open = target->reachable && kinds_tried[to] <= EDGE_KINDS;
        *edge = (Edge){from, to, kind, is_open && kind == EDGE_JUMP && target->opcode != SEND, target->first_incoming};
        target->first_incoming = (int)flow->edges.length - 1;
        if (target->reachable) continue;
        target->reachable = true;
        target->depth = depth_after(&flow->instructions[from], kind);
        path[height++] = to;
    }
    return true;
}

bool flow_read(Flow *flow, PyCodeObject *code)
{
    int units = (int)Py_SIZE(code);
    size_t size = (size_t)units + 1;
    *flow = (Flow){.instructions = malloc(size * sizeof(Instruction)), .start = NONE};
    PyObject *bytes = PyCode_GetCode(code);
    int *lines = malloc(size * sizeof(int)), *owners = malloc(size * sizeof(int));
    uint8_t *kinds_tried = calloc(size, 1);
    bool succeeded = bytes && flow->instructions && lines && owners && kinds_tried;
    if (succeeded) {
        read_line_table((const uint8_t *)PyBytes_AS_STRING(code->co_linetable),
                        (size_t)PyBytes_GET_SIZE(code->co_linetable), code->co_firstlineno, lines, units);
        decode(flow, (const uint8_t *)PyBytes_AS_STRING(bytes), units, lines, owners);
        link_successors(flow, code, units, owners);
        succeeded = flow->start != NONE && flow->start + 1 < flow->length && explore(flow, lines, kinds_tried);
    }
    if (!bytes) PyErr_Clear();
    Py_XDECREF(bytes);
    free(lines);
    free(owners);
    free(kinds_tried);
    return succeeded;
}

void flow_clear(Flow *flow)
{
    free(flow->instructions);
    vector_clear(&flow->edges);
}
