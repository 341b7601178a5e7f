/** Which cell or file each part of a report's source came from. */

import type { ICodeCellModel } from "@jupyterlab/cells";
import { PageConfig } from "@jupyterlab/coreutils";

import type { Block } from "../../jupyter_prof/views/viewer/report.js";
import { keysOf, likeness } from "./matching";
import type { Context } from "./runs";

/** Prompt numbers start again with each kernel, so they only add to the evidence of the text, which is from 0 to 1. */
const [FOR_PROMPT, FOR_REPORT, LEAST_SCORE] = [0.5, 0.25, 0.5];
const CELL = /^Cell In\[(\d*)\]/;
const HOME = /^(?:[a-z]:)?\/(?:(?:home|users)\/[^/]+|root)(?=\/)/i;

/** The notebook of a report, and the id of the cell that showed it. */
export interface Origin {
  context: Context;
  cell: string;
}

export interface Places {
  /** By a cell's id. */
  cells: Map<string, Block[]>;
  /** By a path in the kernel, with forward slashes. */
  files: Map<string, Block[]>;
}

export function placesOf(blocks: Block[], origin?: Origin): Places {
  const places: Places = { cells: new Map(), files: new Map() };
  const bySource = new Map<string, Block[]>();
  for (const block of blocks) append(bySource, String(block.file), [block]);
  const models = [...(origin?.context.model.cells ?? [])].filter((cell) => cell.type === "code") as ICodeCellModel[];
  const cells = models.map((model) => ({ model, keys: new Set(keysOf(model.sharedModel.getSource())) }));
  for (const [source, own] of bySource) {
    const prompt = CELL.exec(source)?.[1];
    if (prompt === undefined) {
      append(places.files, source.replaceAll("\\", "/"), own);
      continue;
    }
    const isTopLevel = own.some((block) => block.function < 0);
    const scores = cells.map(({ model, keys }) => {
      const [alike, hasReport] = [likeness(own, keys), isTopLevel && model.id === origin?.cell];
      return alike && alike + (String(model.executionCount) === prompt ? FOR_PROMPT : 0) + (hasReport ? FOR_REPORT : 0);
    });
    const best = scores.reduce((a, b) => Math.max(a, b), LEAST_SCORE);
    if (scores.includes(best)) append(places.cells, cells[scores.indexOf(best)].model.id, own);
  }
  return places;
}

/** Whether a path in the kernel can be this one under the server's root. The two may see the disk differently. */
export function mayBe(file: string, localPath: string): boolean {
  return `/${file}`.endsWith(`/${localPath}`);
}

/** A kernel's file as the server names it, or `null` where it lies outside the server's root. */
export function serverPath(file: string): string | null {
  const root = PageConfig.getOption("serverRoot").replaceAll("\\", "/").replace(/\/?$/, "/");
  const full = root.startsWith("~") ? file.replace(HOME, "~") : file;
  return full.startsWith(root) && !full.split("/").includes("..") ? full.slice(root.length) : null;
}

function append(map: Map<string, Block[]>, key: string, blocks: Block[]): void {
  map.set(key, [...(map.get(key) ?? []), ...blocks]);
}
