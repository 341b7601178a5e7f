#include "plan.h"

#include "flow.h"

/* Up to 3.13 a `while` has its test twice, before and after the body, and the backward jump leads to the body. */
#define HAS_ROTATED_WHILE (PY_MINOR_VERSION < 14)

/* What is learnt about one instruction. */
typedef struct {
    Loop *loop, *fetch_for, *pass_of;
    Loop *cycle; /* The innermost loop in which it can run again. A path that ends in `break` has none. */
    int stamp;
    uint8_t flags;
    bool precedes_probe, precedes_silent_probe, precedes_call;
} Place;

typedef struct {
    Flow flow;
    Place *places;
    int *members, member_count, stamp; /* The cycle that was gathered last. Its places have that stamp. */
} Draft;

static bool is_for(int opcode) { return opcode == FOR_ITER || opcode == GET_ANEXT; }

static bool is_loop_head(const Flow *flow, int index)
{
    EACH_INCOMING(edge, flow, index)
        if (edge->closes_loop) return true;
    return false;
}

/* The second test of a rotated `while` leads back to its body, which is written below it. */
static bool comes_from_above(const Flow *flow, const Edge *edge)
{
    int line = flow->instructions[edge->from].line;
    return line != NONE && line < flow->instructions[edge->to].line;
}

/* Where such a body opens with another `while`, that one's `continue` leads to the same instruction. */
static bool is_head_of_two(const Flow *flow, int index)
{
    bool has_outer = false, has_inner = false;
    EACH_INCOMING(edge, flow, index)
        if (edge->closes_loop) *(comes_from_above(flow, edge) ? &has_outer : &has_inner) = true;
    return HAS_ROTATED_WHILE && has_outer && has_inner && !is_for(flow->instructions[index].opcode);
}

static bool is_in_cycle(const Draft *draft, int index) { return draft->places[index].stamp == draft->stamp; }

static void add_member(Draft *draft, int index)
{
    if (is_in_cycle(draft, index)) return;
    draft->places[index].stamp = draft->stamp;
    draft->members[draft->member_count++] = index;
}

/* All that reaches a backward jump to `head` without passing it. */
static void gather_cycle(Draft *draft, int head, bool is_inner_of_two)
{
    draft->member_count = 0;
    draft->stamp++;
    add_member(draft, head);
    for (int done = 0; done < draft->member_count; done++)
        EACH_INCOMING(edge, &draft->flow, draft->members[done])
            if (done || (edge->closes_loop && !(is_inner_of_two && comes_from_above(&draft->flow, edge))))
                add_member(draft, edge->from);
}

/* The first instruction of the next line, if it is reached just when `index` is: that saves a probe. */
static int next_line_or_same(const Flow *flow, int index)
{
    for (int at = index; at < flow->length; at++) {
        const Instruction *instruction = &flow->instructions[at];
        Edge *edge = flow_edge(flow, instruction->first_incoming);
        if (at > index && (!edge || edge->kind != EDGE_NEXT || edge->next_incoming != NONE)) break;
        if (instruction->line > flow->instructions[index - 1].line) return at;
        if (instruction->successors[EDGE_JUMP] != NONE) break;
    }
    return index;
}

static void lay_out_for(Draft *draft, Loop *loop, int head)
{
    const Instruction *instructions = draft->flow.instructions;
    draft->places[head].fetch_for = loop;
    if (instructions[head - 1].opcode == GET_ITER || instructions[head - 1].opcode == GET_AITER)
        draft->places[head - 1].loop = draft->places[head - 1].fetch_for = loop;
    int body = head + 1;
    if (instructions[head].opcode == FOR_ITER) {
        loop->iterator_slot = instructions[head].depth - 1;
        for (int at = head; at < instructions[head].successors[EDGE_JUMP]; at++) draft->places[at].loop = loop;
    }
    else if (head + 2 < draft->flow.length && instructions[head + 2].opcode == SEND) {
        body = Py_MAX(body, instructions[head + 2].successors[EDGE_JUMP]);
    }
    if (body < draft->flow.length) draft->places[next_line_or_same(&draft->flow, body)].pass_of = loop;
}

static int past_branch_marker(const Flow *flow, int index)
{
#ifdef NOT_TAKEN
    return index + (index + 1 < flow->length && flow->instructions[index].opcode == NOT_TAKEN);
#else
    (void)flow;
    return index;
#endif
}

typedef struct {
    int out, on; /* Out of the loop, and on inside it. */
} Ways;

/* Both are NONE if the branch stays in the loop. */
static Ways ways_of(const Draft *draft, int branch)
{
    int target = draft->flow.instructions[branch].successors[EDGE_JUMP];
    int next = past_branch_marker(&draft->flow, branch + 1);
    if (!is_in_cycle(draft, target)) return (Ways){target, next};
    /* An exit to the head of an outer loop is a backward jump that the opposite test skips. */
    return target == next + 1 && !is_in_cycle(draft, next) ? (Ways){next, target} : (Ways){NONE, NONE};
}

/* A test ends with its last jump out of the loop that no pass gets around, and before the first statement does. Inside
 * an expression, such as an `await` or an inlined loop, the value stack is deeper than at the head. */
static int end_of_test(const Draft *draft, int head)
{
    const Flow *flow = &draft->flow;
    int base = flow->instructions[head].depth, body = head;
    int last_landing = head, expression_end = head, exit_line = NONE;
    for (int at = head; at + 1 < flow->length; at++) {
        if (!is_in_cycle(draft, at)) continue;
        const Instruction *instruction = &flow->instructions[at];
        int target = instruction->successors[EDGE_JUMP];
        bool goes_on = instruction->successors[EDGE_NEXT] != NONE;
        if (at > head && instruction->depth <= base && is_loop_head(flow, at)) break;
        if (target == NONE && !goes_on) break;
        bool is_in_expression = flow->instructions[goes_on ? at + 1 : target].depth > base;
        if (target == NONE) {
            /* A chain of comparisons that fails drops its operand. */
            bool is_filler = past_branch_marker(flow, at) != at ||
                             (instruction->opcode == POP_TOP && instruction[-1].opcode == JUMP_FORWARD);
            if (!is_in_expression && at >= expression_end && !is_filler) break;
            continue;
        }
        if (target <= at && !is_in_expression) break;
        if (flow->instructions[target].depth > base) expression_end = Py_MAX(expression_end, target);
        if (is_in_cycle(draft, target)) last_landing = Py_MAX(last_landing, target);
        if (!goes_on || is_in_expression) continue;
        Ways ways = ways_of(draft, at);
        if (ways.out == NONE) continue;
        /* A test's exits lead to one line, or take their own. A `break` or a `return` in the body has another. */
        int line = flow->instructions[ways.out].line;
        if (line != NONE && line != instruction->line) {
            if (exit_line != line && (exit_line != NONE || body != head)) break;
            exit_line = line;
        }
        if (ways.on >= last_landing) body = ways.on;
    }
    return body;
}

/* A `while` whose backward jumps lead to its test. */
static void lay_out_tested_while(Draft *draft, Loop *loop, int head)
{
    int body = end_of_test(draft, head);
    /* A `while True` has no test, and the pass of the loop around it may be confirmed at its head. */
    if (body == head && draft->places[head].pass_of && draft->flow.instructions[head].opcode == NOP) body++;
    draft->places[head].fetch_for = loop;
    draft->places[body == head ? head : next_line_or_same(&draft->flow, body)].pass_of = loop;
}

static bool is_in_header(const Draft *draft, const Loop *loop, int body, int index)
{
    int line = draft->flow.instructions[index].line;
    return line >= loop->line && line < draft->flow.instructions[body].line;
}

static void mark_if_test_begins(Draft *draft, Loop *loop, int body, int index)
{
    if (!is_in_header(draft, loop, body, index)) return;
    draft->places[index].loop = loop;
    EACH_INCOMING(edge, &draft->flow, index)
        if (!is_in_header(draft, loop, body, edge->from)) draft->places[index].fetch_for = loop;
}

static void lay_out_rotated_while(Draft *draft, Loop *loop, int body)
{
    for (int member = 0; member < draft->member_count; member++)
        mark_if_test_begins(draft, loop, body, draft->members[member]);
    for (int at = body - 1; is_in_header(draft, loop, body, at); at--) mark_if_test_begins(draft, loop, body, at);
    draft->places[body].pass_of = loop;
}

/* With `continue`, a rotated `while` has two cycles. The one through its first test was taken for a loop already. */
static Loop *same_while(Draft *draft, int head, int line)
{
    Loop *outer = draft->places[head].cycle;
    if (!outer || outer->line != line || outer->iterator_slot >= 0) return NULL;
    for (int at = 0; at < draft->flow.length; at++)
        if (draft->places[at].pass_of == outer) draft->places[at].pass_of = NULL;
    return outer;
}

/* A comprehension's result lies on the value stack beneath its iterator. */
static bool adds_beneath(const Instruction *instruction, int depth)
{
    bool adds = instruction->opcode == LIST_APPEND || instruction->opcode == SET_ADD || instruction->opcode == MAP_ADD;
    int keys = instruction->opcode == MAP_ADD;
    return adds && instruction->depth - keys - instruction->argument < depth;
}

/* The head's own way out is the end of the items. */
static bool has_early_exit(const Draft *draft)
{
    for (int member = 1; member < draft->member_count; member++)
        for (int kind = EDGE_NEXT; kind <= EDGE_JUMP; kind++) {
            int next = draft->flow.instructions[draft->members[member]].successors[kind];
            if (next != NONE && !is_in_cycle(draft, next)) return true;
        }
    return false;
}

static void add_loop(Draft *draft, Plan *plan, int head, bool is_inner_of_two)
{
    const Instruction *instructions = draft->flow.instructions;
    gather_cycle(draft, head, is_inner_of_two);
    bool loops_over_items = is_for(instructions[head].opcode), collects = false;
    int line = instructions[head].line;
    for (int member = 0; member < draft->member_count; member++) {
        const Instruction *instruction = &instructions[draft->members[member]];
        if (!loops_over_items && instruction->line != NONE && (line == NONE || instruction->line < line))
            line = instruction->line;
        collects |= adds_beneath(instruction, instructions[head].depth);
    }
    Loop *loop = loops_over_items ? NULL : same_while(draft, head, line);
    if (!loop) {
        Loop *parent = draft->places[head].cycle;
        loop = &plan->loops[plan->loop_count++];
        *loop = (Loop){.parent = parent, .nesting = parent ? parent->nesting + 1 : 0, .line = line};
        loop->around = draft->places[head].loop;
        loop->iterator_slot = NONE;
        loop->is_comprehension = collects;
        loop->can_leave_early = has_early_exit(draft);
    }
    for (int member = 0; member < draft->member_count; member++)
        draft->places[draft->members[member]].loop = draft->places[draft->members[member]].cycle = loop;
    if (loops_over_items) lay_out_for(draft, loop, head);
    else if (HAS_ROTATED_WHILE && line < instructions[head].line) lay_out_rotated_while(draft, loop, head);
    else lay_out_tested_while(draft, loop, head);
}

/* sys.monitoring reports entries and exits through probes. On 3.11 the frame evaluator sees them. */
static uint8_t outline_flags(const Flow *flow, int index)
{
    const Instruction *instruction = &flow->instructions[index];
    uint8_t flags = index == flow->start + 1 ? PROBE_FIRST : 0;
#if HAS_MONITORING
    if (!flags && instruction[-1].opcode == RESUME) flags = PROBE_RESUMES;
    if (instruction->opcode == RETURN_VALUE) flags |= PROBE_RETURNS;
#ifdef RETURN_CONST
    if (instruction->opcode == RETURN_CONST) flags |= PROBE_RETURNS;
#endif
    if (instruction->opcode == YIELD_VALUE && index + 1 < flow->length)
        flags |= (instruction[1].argument & 3) == 3 ? PROBE_AWAITS : PROBE_YIELDS;
#else
    (void)instruction;
#endif
    return flags;
}

static bool is_probe(const Place *place) { return place->flags || place->fetch_for || place->pass_of; }

static void choose_probes(Draft *draft)
{
    const Flow *flow = &draft->flow;
    for (int index = flow->start + 1; index < flow->length; index++) {
        const Instruction *instruction = &flow->instructions[index];
        Place *place = &draft->places[index];
        if (!instruction->reachable || instruction->opcode == RESUME) continue;
        place->flags = outline_flags(flow, index);
        if (instruction->line == NONE) continue;
        EACH_INCOMING(edge, flow, index) {
            int line = flow->instructions[edge->from].line;
            if (line != instruction->line) place->flags |= PROBE_LINE;
            if (draft->places[edge->from].loop != place->loop || line == NONE) place->flags |= PROBE_BORDER;
        }
    }
}

#if HAS_MONITORING
static bool only_loads(int opcode)
{
#ifdef LOAD_FAST_BORROW
    if (opcode == LOAD_FAST_BORROW || opcode == LOAD_SMALL_INT) return true;
#endif
    return opcode == LOAD_FAST || opcode == LOAD_CONST;
}

/* Nothing can happen between the two instructions of `return x`, so one probe does for both. */
static void merge_plain_returns(Draft *draft)
{
    for (int index = draft->flow.start + 2; index < draft->flow.length; index++) {
        const Instruction *instruction = &draft->flow.instructions[index];
        Place *place = &draft->places[index];
        if (place->flags != PROBE_RETURNS || place->fetch_for || place->pass_of || !is_probe(place - 1)) continue;
        if (!only_loads(instruction[-1].opcode)) continue;
        if (flow_edge(&draft->flow, instruction->first_incoming)->next_incoming != NONE) continue;
        place[-1].flags |= PROBE_RETURNS;
        place->flags = 0;
    }
}
#else
static void mark_all_before_probes(Draft *draft)
{
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (int index = draft->flow.length - 1; index > draft->flow.start; index--) {
            if (!is_probe(&draft->places[index]) && !draft->places[index].precedes_probe) continue;
            EACH_INCOMING(edge, &draft->flow, index) {
                has_changed |= !draft->places[edge->from].precedes_probe;
                draft->places[edge->from].precedes_probe = true;
            }
        }
    }
}

static void spread_back_to_probes(Draft *draft)
{
    const Instruction *instructions = draft->flow.instructions;
    for (int index = draft->flow.length - 1; index > draft->flow.start; index--) {
        Place *place = &draft->places[index];
        int opcode = instructions[index].opcode;
        place->precedes_call |= opcode == PRECALL || opcode == CALL_FUNCTION_EX;
        EACH_INCOMING(edge, &draft->flow, index) {
            Place *before = &draft->places[edge->from];
            if (edge->kind == EDGE_HANDLER || edge->from > index) continue;
            if (!is_probe(place)) {
                before->precedes_silent_probe |= place->precedes_silent_probe;
                before->precedes_call |= place->precedes_call;
            }
            else if (place->fetch_for || place->pass_of) {
                int line = instructions[index].line;
                before->precedes_silent_probe |= line == NONE || line == instructions[edge->from].line;
            }
        }
    }
}
#endif

static bool write_probes(const Draft *draft, Plan *plan, int line)
{
    const Flow *flow = &draft->flow;
    size_t count = 0;
    for (int index = 0; index < flow->length; index++) count += is_probe(&draft->places[index]);
    if (!count || !(plan->probes = malloc(count * sizeof(Probe)))) return false;
    for (int index = 0; index < flow->length; index++) {
        const Instruction *instruction = &flow->instructions[index];
        const Place *place = &draft->places[index];
        if (instruction->line != NONE) line = instruction->line;
        if (is_probe(place))
            plan->probes[plan->probe_count++] = (Probe){.offset = instruction->offset,
                                                        .line = line,
                                                        .flags = place->flags,
                                                        .loop = place->loop,
                                                        .fetch_for = place->fetch_for,
                                                        .pass_of = place->pass_of,
                                                        .is_last = !place->precedes_probe,
                                                        .precedes_silent_probe = place->precedes_silent_probe,
                                                        .precedes_call = place->precedes_call};
        int end = index + 1 < flow->length ? instruction[1].offset : plan->units;
        for (int unit = instruction->offset; unit < end; unit++)
            plan->covering[unit] = Py_MAX(plan->probe_count - 1, 0);
    }
    return true;
}

bool plan_make(Plan *plan, PyCodeObject *code)
{
    Draft draft = {0};
    *plan = (Plan){.units = (int)Py_SIZE(code)};
    bool succeeded = flow_read(&draft.flow, code);
    if (succeeded) {
        size_t length = (size_t)draft.flow.length, heads = 0;
        for (int index = 0; index < draft.flow.length; index++)
            heads += (size_t)is_loop_head(&draft.flow, index) + is_head_of_two(&draft.flow, index);
        draft.places = calloc(length, sizeof(Place));
        draft.members = malloc(length * sizeof(int));
        plan->loops = calloc(heads + 1, sizeof(Loop));
        plan->covering = malloc((size_t)plan->units * sizeof(int));
        succeeded = draft.places && draft.members && plan->loops && plan->covering;
    }
    if (succeeded) {
        for (int index = draft.flow.start + 1; index < draft.flow.length; index++) {
            if (is_loop_head(&draft.flow, index)) add_loop(&draft, plan, index, false);
            if (is_head_of_two(&draft.flow, index)) add_loop(&draft, plan, index, true);
        }
        choose_probes(&draft);
#if HAS_MONITORING
        merge_plain_returns(&draft);
#else
        mark_all_before_probes(&draft);
        spread_back_to_probes(&draft);
#endif
        succeeded = write_probes(&draft, plan, code->co_firstlineno);
    }
    flow_clear(&draft.flow);
    free(draft.places);
    free(draft.members);
    return succeeded;
}

void plan_clear(Plan *plan)
{
    free(plan->probes);
    free(plan->loops);
    free(plan->covering);
    *plan = (Plan){0};
}
