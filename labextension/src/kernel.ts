/** Asks `ipython/plugin.py` in a notebook's kernel. That leaves no output, history or name behind. */

import type { ISessionContext } from "@jupyterlab/apputils";

const MODULE = '__import__("jupyter_prof.ipython.plugin", fromlist=["answer"])';
const NOT_INSTALLED =
  "This kernel does not have jupyter_prof, or has an older one. In a cell, run %pip install with the folder, git URL " +
  "or wheel that jupyter_prof came from, then try again. After an upgrade, restart the kernel.";

interface Requests {
  profile: [{ cell: string; options: string }, object];
  compare: [{ before: string; after: string }, { html: string }];
  export: [{ run: string; name: string; ending: string; replace: boolean }, { path: string; written: boolean }];
}

const DOINGS = { profile: "Profiling", compare: "Comparing", export: "Exporting" };

type Evaluated =
  | { status: "ok"; data: Record<string, unknown> }
  | { status: "error"; ename: string; evalue: string };

/** Throws if the notebook has no kernel. */
export function kernelFor(session: ISessionContext, action: keyof Requests) {
  const kernel = session.session?.kernel;
  if (kernel && kernel.status !== "dead") return kernel;
  throw new Error(`${DOINGS[action]} needs a kernel, and this notebook has none.`);
}

export class Dropped extends Error {}

/** It waits for the cells that are running. The message of its rejection is for the user. */
export async function ask<Action extends keyof Requests>(
  session: ISessionContext,
  action: Action,
  fields: Requests[Action][0],
  onSent?: () => void,
): Promise<Requests[Action][1]> {
  const kernel = kernelFor(session, action);
  const { language_info: language } = await kernel.info;
  if (language.name !== "python") throw new Error(`${DOINGS[action]} needs a Python kernel.`);
  // JSON's strings are Python's too, so no text can become code.
  const request = JSON.stringify(JSON.stringify({ action, ...fields }));
  const user_expressions = { answer: `${MODULE}.answer(${request})` };
  const future = kernel.requestExecute({ code: "", silent: true, stop_on_error: false, user_expressions });
  onSent?.();
  const reply = await future.done.catch(() => null);
  if (reply?.content.status !== "ok") {
    throw new Dropped("The kernel dropped the request, because it was restarted or an earlier cell failed. Try again.");
  }
  const answer = reply.content.user_expressions.answer as Evaluated | undefined;
  if (answer?.status === "error") {
    const isMissing = answer.ename === "ModuleNotFoundError" && answer.evalue.includes("'jupyter_prof");
    throw new Error(isMissing ? NOT_INSTALLED : answer.evalue || answer.ename);
  }
  const result = answer?.data["application/json"];
  if (!result) throw new Error(`${DOINGS[action]} needs an IPython kernel.`);
  return result as Requests[Action][1];
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
