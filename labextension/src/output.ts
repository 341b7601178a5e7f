/** Reads an output that `views/report.py` wrote. It may be a stranger's, so nothing in it is taken on trust. */

import type { ReadonlyPartialJSONObject } from "@lumino/coreutils";

import { fromBase64, Unreadable } from "../../jupyter_prof/views/viewer/unpack.js";

export const MIME_TYPE = "application/vnd.jupyter-prof.report+json";

const VERSION = 1;
/** Eight times what a report is held to. */
const LONGEST_HTML = 8e6;
const [LONGEST_STILL, LONGEST_TEXT, LONGEST_NAME, MOST_PARTS] = [1e6, 600, 200, 50];
const PAYLOAD_TAG = '<script type="text/plain" class="jupyter-prof-payload">';

export type Bundle = ReadonlyPartialJSONObject;

/** What `views/card.py` says of a run. */
export interface Card {
  token: string;
  name: string;
  /** Unix time, or 0. */
  started_at: number;
  wall_s: number;
  /** Prose and code in turn. */
  verdict: string[];
}

/** Throws for a card that is damaged or newer. */
export function readCard(bundle: Bundle): Card {
  const { version, token, name, started_at, wall_s, verdict } = Object(bundle[MIME_TYPE]) as Record<string, unknown>;
  if (typeof version === "number" && version > VERSION) throw new Unreadable("This report needs a newer jupyter_prof.");
  const isSound = version === VERSION && typeof token === "string" && /^\w{1,64}$/.test(token);
  if (!isSound || typeof name !== "string" || !isTime(started_at) || !isTime(wall_s) || !Array.isArray(verdict)) {
    throw new TypeError("card");
  }
  const parts = verdict.slice(0, MOST_PARTS).map((part) => (typeof part === "string" ? part : ""));
  return {
    token,
    name: name.slice(0, LONGEST_NAME),
    started_at,
    wall_s,
    verdict: parts.map((part) => part.slice(0, LONGEST_TEXT)),
  };
}

/** The viewer's payload. The HTML that holds it is searched as text, and never parsed. */
export function readPayload(bundle: Bundle): Uint8Array {
  const html = textOf(bundle["text/html"]);
  if (html.length > LONGEST_HTML) throw new Unreadable("This report is too large to open.");
  const start = html.indexOf(PAYLOAD_TAG);
  const end = html.indexOf("</script>", start);
  if (start < 0 || end < 0) throw new RangeError("payload");
  return fromBase64(html.slice(start + PAYLOAD_TAG.length, end));
}

/** The still report, or failing that the text, with its MIME type. The HTML has yet to be sanitized. */
export function readStill(bundle: Bundle): [type: string, content: string] {
  const [html] = textOf(bundle["text/html"]).split(PAYLOAD_TAG, 1);
  if (html && html.length <= LONGEST_STILL) return ["text/html", html];
  return ["text/plain", textOf(bundle["text/plain"]).slice(0, LONGEST_STILL)];
}

function isTime(value: unknown): value is number {
  return typeof value === "number" && value >= 0 && value < 1e12;
}

/** A notebook's file holds text as a list of lines. */
function textOf(value: unknown): string {
  if (Array.isArray(value)) return value.filter((line) => typeof line === "string").join("");
  return typeof value === "string" ? value : "";
}
