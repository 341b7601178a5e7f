/** Numbers as `analysis/units.py` writes them. */

/** @param {number} value @returns {string} */
export function seconds(value) {
  if (value < 0) return `−${seconds(-value)}`;
  const pair = (/** @type {number} */ units, /** @type {string} */ large, /** @type {string} */ small) =>
    `${Math.floor(units / 60)} ${large} ${String(units % 60).padStart(2, "0")} ${small}`;
  if (value >= 3599.5) return pair(Math.round(value / 60), "h", "min");
  if (value >= 99.95) return pair(Math.round(value), "min", "s");
  if (value >= 0.9995) return `${value.toFixed(value < 9.995 ? 2 : 1)} s`;
  const [unit, size] = unitOf(value / 0.9995);
  return value < 0.9995e-9 ? "0 s" : `${(value / size).toFixed(value / size < 9.95 ? 1 : 0)} ${unit}`;
}

/** @param {number} value @returns {[string, number]} */
function unitOf(value) {
  return value >= 1 ? ["s", 1] : value >= 1e-3 ? ["ms", 1e-3] : value >= 1e-6 ? ["µs", 1e-6] : ["ns", 1e-9];
}

/** A label on an axis that ends at `greatest` and has a tick every `interval`.
 * @param {number} value @param {number} interval @param {number} greatest
 */
export function tickLabel(value, interval, greatest) {
  const [unit, size] = unitOf(greatest);
  const digits = Math.min(Math.max(Math.ceil(-Math.log10(interval / size) - 1e-6), 0), 9);
  return value ? `${(value / size).toFixed(digits)} ${unit}` : "0";
}

/** @param {number} value */
export function change(value) {
  return (value > 0 ? "+" : "") + seconds(value);
}

/** @param {number} part @param {number} whole */
export function share(part, whole) {
  if (!whole) return "";
  return part > 0 && part < 0.005 * whole ? "<1%" : `${Math.round((100 * part) / whole)}%`;
}

/** @param {number} value */
export function ratio(value) {
  return `${value < 9.95 ? value.toFixed(1) : count(Math.round(value))}×`;
}

const THOUSANDS = new Intl.NumberFormat("en-US");
const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
export function count(value) {
  return THOUSANDS.format(value);
}

/** @param {number} value @param {string} noun */
export function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} value @param {boolean | number} isExact */
export function hits(value, isExact) {
  return (isExact ? "" : "≥") + (value < 1e7 ? count(value) : COMPACT.format(value));
}

/** @param {number} value @param {boolean | number} isExact */
export function cost(value, isExact) {
  return (isExact || !value ? "" : "~") + seconds(value);
}

/** @param {number} value */
export function number(value) {
  const size = Math.abs(value);
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "nan" : value > 0 ? "inf" : "−inf";
  const isPlain = !size || (size >= 1e-3 && size < 1e15);
  const text = !isPlain ? size.toExponential(2) : size >= 99.5 ? count(Math.round(size)) : Number(size.toPrecision(3));
  return `${value < 0 ? "−" : ""}${text}`;
}

/** @param {number} value @param {string} unit */
export function quantity(value, unit) {
  if (!["B", "B/s", "J", "W"].includes(unit)) return `${number(value)}${unit === "%" ? "" : " "}${unit}`.trimEnd();
  let [size, prefixes] = [Math.abs(value), ["", "k", "M", "G", "T", "P"]];
  if (!unit.startsWith("B") && size > 0 && size < 0.9995) [size, prefixes] = [size * 1000, ["m"]];
  for (; size >= 999.5 && prefixes.length > 1; size /= 1000) prefixes.shift();
  const digits = Number(size > 0 && size < 9.95 && prefixes[0] + unit !== "B");
  return `${value < 0 ? "−" : ""}${size.toFixed(digits)} ${prefixes[0]}${unit}`;
}
