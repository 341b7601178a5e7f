/** Reads the container that `views/packing.py` writes. Its bytes may be a stranger's, so every size is checked. */

const MOST_BYTES = 256e6;
const MOST_VALUES = 40e6;

/** @param {string} text */
export function fromBase64(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return bytes;
}

/** A fault whose message is fit to show. */
export class Unreadable extends Error {}

/**
 * @param {Uint8Array} packed
 * @param {number} newestVersion
 * @returns {Promise<Record<string, unknown>>} The header's fields, and each column as a `Float64Array`.
 */
export async function unpack(packed, newestVersion) {
  const bytes = await inflate(packed);
  let offset = 4 + new DataView(bytes.buffer).getUint32(0, true);
  const { columns, ...fields } = JSON.parse(new TextDecoder().decode(bytes.subarray(4, offset)));
  if (fields.version > newestVersion) throw new Unreadable("This report needs a newer jupyter_prof.");
  let values = 0;
  for (const [name, coding, length, planes] of columns) {
    const end = offset + length * planes;
    if (!(length >= 0 && planes >= 0 && planes <= 8 && end <= bytes.length)) throw new RangeError(name);
    if ((values += length) > MOST_VALUES) throw new Unreadable("This report is too large to open.");
    const read = coding === "float" ? readFloats : coding === "delta" ? readDeltas : readIntegers;
    fields[name] = read(bytes.subarray(offset, end), length, planes);
    offset = end;
  }
  return fields;
}

/** @param {Uint8Array} packed */
async function inflate(packed) {
  let size = 0;
  const bounded = new TransformStream({
    transform(chunk, output) {
      if ((size += chunk.length) > MOST_BYTES) output.terminate();
      else output.enqueue(chunk);
    },
  });
  const stream = new Blob([packed.slice()]).stream().pipeThrough(new DecompressionStream("deflate"));
  const buffer = await new Response(stream.pipeThrough(bounded)).arrayBuffer();
  if (size > MOST_BYTES) throw new Unreadable("This report is too large to open.");
  return new Uint8Array(buffer);
}

/** @param {Uint8Array} bytes @param {number} length @param {number} planes */
function readIntegers(bytes, length, planes) {
  const values = new Float64Array(length);
  if (planes === 0) return values;
  for (let i = 0; i < length; i++) {
    let high = 0;
    for (let plane = planes - 1; plane > 0; plane--) high = high * 256 + bytes[plane * length + i];
    const half = high * 128 + (bytes[i] >> 1);
    values[i] = bytes[i] & 1 ? -half - 1 : half;
  }
  return values;
}

/** @param {Uint8Array} bytes @param {number} length @param {number} planes */
function readDeltas(bytes, length, planes) {
  const values = readIntegers(bytes, length, planes);
  for (let i = 1; i < length; i++) values[i] += values[i - 1];
  return values;
}

/** @param {Uint8Array} bytes @param {number} length @param {number} planes */
function readFloats(bytes, length, planes) {
  const bits = new Uint32Array(length);
  for (let plane = 0; plane < planes; plane++) {
    const shift = 8 * (4 - planes + plane);
    for (let i = 0; i < length; i++) bits[i] |= bytes[plane * length + i] << shift;
  }
  return new Float64Array(new Float32Array(bits.buffer));
}
