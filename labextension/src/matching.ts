/** Finds a report's lines in an editor by their text, which may have changed since the run. */

import type { Block } from "../../jupyter_prof/views/viewer/report.js";

/** A report cuts lines a little beyond this. */
const LONGEST_KEY = 280;
/** How far a line is looked for from where its neighbours put it. */
const REACH = 50;
const MOST_COMPARISONS = 2e6;
const TAB = 4;

/** An editor's lines in the form that is compared. */
export function keysOf(text: string): string[] {
  return text.split(/\r\n|\r|\n/).map(keyOf);
}

/** The fraction of the blocks' lines that are among the keys. */
export function likeness(blocks: Block[], keys: Set<string>): number {
  const lines = blocks.flatMap(linesOf);
  return lines.filter(({ key }) => keys.has(key)).length / (lines.length || 1);
}

/**
 * From a line's number in the report to its number in the editor, for the lines that are still there. If those are
 * under the fraction `least` of the block, this is other code and there are none.
 */
export function align(block: Block, keys: string[], least = 0): Map<number, number> {
  const lines = linesOf(block);
  const shift = commonShift(lines, keys);
  const unchanged = lines.filter(({ number, key }) => keys[number + shift - 1] === key);
  let pairs = unchanged.map(({ number }): Pair => [number, number + shift]);
  if (pairs.length < lines.length) {
    const first = Math.max(lines[0].number + shift - REACH, 1);
    const near = keys.slice(first - 1, lines[lines.length - 1].number + shift + REACH);
    const common = lines.length * near.length <= MOST_COMPARISONS ? longestCommon(lines, near, first) : [];
    if (common.length > pairs.length) pairs = common;
  }
  return new Map(pairs.length >= least * lines.length ? pairs : []);
}

/** Where a line is or, if it was edited, where the nearest one that was not puts it. */
export function locate(block: Block, number: number, keys: string[]): number {
  const distance = ([each]: Pair) => Math.abs(each - number);
  const [[from, to] = [0, 0]] = [...align(block, keys)].sort((a, b) => distance(a) - distance(b));
  return Math.min(Math.max(number + to - from, 1), keys.length);
}

type Pair = [inReport: number, inEditor: number];
type Line = { number: number; key: string };

function keyOf(line: string): string {
  const expanded = line
    .slice(0, LONGEST_KEY)
    .split("\t")
    .reduce((before, after) => before + " ".repeat(TAB - (before.length % TAB)) + after);
  return expanded.slice(0, LONGEST_KEY).trimEnd();
}

function linesOf(block: Block): Line[] {
  const textOf = (tokens: string[]) => tokens.filter((_, i) => i % 2).join("");
  return block.lines.map(([number, , tokens]) => ({ number, key: keyOf(textOf(tokens)) })).filter(({ key }) => key);
}

/** The shift that matches the most lines, and of those the smallest. */
function commonShift(lines: Line[], keys: string[]): number {
  const numbers = new Map<string, number[]>(lines.map(({ key }) => [key, []]));
  keys.forEach((key, index) => numbers.get(key)?.push(index + 1));
  const votes = new Map<number, number>();
  for (const { number, key } of lines) {
    const found = numbers.get(key) ?? [];
    // A line that occurs very often says little, and is looked for only where it was.
    for (const each of found.length > REACH ? [number].filter(() => keys[number - 1] === key) : found) {
      votes.set(each - number, (votes.get(each - number) ?? 0) + 1);
    }
  }
  return [...votes].sort(([a, forA], [b, forB]) => forB - forA || Math.abs(a) - Math.abs(b))[0]?.[0] ?? 0;
}

/** `first` is the number of the first key. */
function longestCommon(lines: Line[], keys: string[], first: number): Pair[] {
  const width = keys.length + 1;
  const lengths = new Uint16Array((lines.length + 1) * width);
  const at = (row: number, column: number) => lengths[row * width + column];
  for (let row = lines.length - 1; row >= 0; row--) {
    for (let column = keys.length - 1; column >= 0; column--) {
      const isSame = lines[row].key === keys[column];
      const without = Math.max(at(row + 1, column), at(row, column + 1));
      lengths[row * width + column] = isSame ? at(row + 1, column + 1) + 1 : without;
    }
  }
  const pairs: Pair[] = [];
  for (let row = 0, column = 0; row < lines.length && column < keys.length; ) {
    if (lines[row].key === keys[column]) pairs.push([lines[row++].number, first + column++]);
    else if (at(row + 1, column) >= at(row, column + 1)) row++;
    else column++;
  }
  return pairs;
}
