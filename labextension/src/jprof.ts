/** Finds the viewer's payload in a `.jprof` file. `docs/format.md` has the layout. */

import { fromBase64, Unreadable } from "../../jupyter_prof/views/viewer/unpack.js";

const [SIGNATURE, JOURNAL] = ["\x89JPROF\r\n", "\x89JPROFJ\n"];
const VERSION = 1;
const [HEADER, FRAME_HEADER, CHECKSUM] = [12, 12, 4];
/** The payload comes first, and is held to 4 MB. The recording after it can be far larger, and is not decoded. */
const MOST_BYTES = 12e6;

export function payloadOfFile(base64: string): Uint8Array {
  // Some servers break the text into lines.
  const head = base64.slice(0, (MOST_BYTES * 4) / 3).replace(/\s/g, "");
  const file = fromBase64(head.slice(0, head.length - (head.length % 4)));
  const view = new DataView(file.buffer);
  const text = (start: number, end: number) => String.fromCharCode(...file.subarray(start, end));
  if (text(0, 8) === JOURNAL) throw new Unreadable("This is the journal of a run. Open it with jupyter_prof.load().");
  if (text(0, 8) !== SIGNATURE) throw new Unreadable("This is not a .jprof file.");
  if (view.getUint32(8, true) > VERSION) throw new Unreadable("This file needs a newer jupyter_prof.");
  for (let at = HEADER; at + FRAME_HEADER <= file.length; ) {
    const end = at + FRAME_HEADER + Number(view.getBigUint64(at + 4, true));
    if (text(at, at + 4) === "VIEW") {
      if (end > file.length) throw new RangeError("VIEW");
      return file.subarray(at + FRAME_HEADER, end);
    }
    at = end + CHECKSUM;
  }
  throw new Unreadable("This file holds no report. Try jupyter_prof.load().");
}
