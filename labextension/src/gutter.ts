/** The gutter of costs in one CodeMirror editor. */

import { Compartment, RangeSet, StateEffect, StateField, type Text, type Transaction } from "@codemirror/state";
import { Decoration, EditorView, gutter } from "@codemirror/view";

import type { Block } from "../../jupyter_prof/views/viewer/report.js";
import type { View } from "../../jupyter_prof/views/viewer/view.js";
import { culprits, Mark } from "./mark";
import { align, keysOf } from "./matching";

export interface Costs {
  view: View;
  /** The part of the report's source that is in this editor. While it stays the same array, marks keep their places. */
  blocks: Block[];
  /** The fraction of a block's lines that the editor must have. */
  least: number;
}

/** A measured line, by its index in the report, and its code without the space around it. */
interface Anchor {
  line: number;
  from: number;
  to: number;
}

interface Marks {
  costs: Costs;
  sums: View["sums"];
  anchors: Anchor[];
  /** Where they began, for when an edit is undone. */
  placed: { doc: Text; anchors: Anchor[] };
}

const setCosts = StateEffect.define<Costs>();
const slot = new Compartment();
const LIT = Decoration.line({ class: "jupyter-prof-lit" });

const marks = StateField.define<Marks | null>({
  create: () => null,
  update(old, transaction) {
    const doc = transaction.newDoc;
    let moved = old;
    if (old && transaction.docChanged) {
      moved = { ...old, anchors: doc.eq(old.placed.doc) ? old.placed.anchors : follow(old.anchors, transaction) };
    }
    const costs: Costs | undefined = transaction.effects.find((effect) => effect.is(setCosts))?.value;
    if (!costs) return moved;
    if (moved?.costs.blocks === costs.blocks) return { ...moved, costs, sums: costs.view.sums };
    const anchors = place(costs, doc);
    return { costs, sums: costs.view.sums, anchors, placed: { doc, anchors } };
  },
});

const litLines = EditorView.decorations.compute([marks], (state) => {
  const shown = state.field(marks);
  const lit = shown && culprits(shown.costs.view);
  const anchors = shown?.anchors.filter(({ line }) => lit?.has(line)) ?? [];
  return Decoration.set(anchors.map(({ from }) => LIT.range(state.doc.lineAt(from).from)));
});

const costGutter = gutter({
  class: "jupyter-prof-gutter",
  markers({ state }) {
    const shown = state.field(marks, false);
    if (!shown) return RangeSet.empty;
    const { anchors, costs } = shown;
    return RangeSet.of(anchors.map(({ line, from }) => new Mark(costs.view, line).range(state.doc.lineAt(from).from)));
  },
});

/** With `null`, the gutter goes. An editor that has never had costs is left untouched. */
export function showCosts(editor: EditorView, costs: Costs | null): void {
  const shown = editor.state.field(marks, false);
  if (!costs) {
    if (shown) editor.dispatch({ effects: slot.reconfigure([]) });
    return;
  }
  if (shown?.costs.blocks === costs.blocks && shown.sums === costs.view.sums) return;
  if (!shown) {
    const extension = [marks, litLines, costGutter];
    const hasSlot = slot.get(editor.state) !== undefined;
    const effects = hasSlot ? slot.reconfigure(extension) : StateEffect.appendConfig.of(slot.of(extension));
    editor.dispatch({ effects });
  }
  editor.dispatch({ effects: setCosts.of(costs) });
}

function place({ blocks, least }: Costs, doc: Text): Anchor[] {
  const keys = keysOf(doc.toString());
  const byNumber = new Map<number, number>();
  for (const block of blocks) {
    const numbers = align(block, keys, least);
    for (const [number, line] of block.lines) {
      const found = numbers.get(number);
      if (found && found <= doc.lines && line >= 0 && !byNumber.has(found)) byNumber.set(found, line);
    }
  }
  const anchors = [...byNumber].map(([number, line]) => {
    const { text, from, to } = doc.line(number);
    return { line, from: to - text.trimStart().length, to: from + text.trimEnd().length };
  });
  return anchors.sort((a, b) => a.from - b.from);
}

/** Anchors move with their text, and go where that was edited. */
function follow(anchors: Anchor[], { changes, startState, newDoc }: Transaction): Anchor[] {
  return anchors.flatMap((anchor) => {
    const [from, to] = [changes.mapPos(anchor.from, 1), changes.mapPos(anchor.to, -1)];
    const isWhole = to - from === anchor.to - anchor.from;
    const isSame = newDoc.lineAt(from).text.trimEnd() === startState.doc.lineAt(anchor.from).text.trimEnd();
    return isWhole && isSame ? [{ ...anchor, from, to }] : [];
  });
}
