/** The style sheet. It lives in a shadow root, which the host's rules cannot enter but its variables can. */

// After Okabe and Ito's palette, which colour-blind readers can tell apart. Tints are for surfaces that carry text.
const LIGHT = {
  solid: ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c6bb1", "#d9c521", "#c3c8ce"],
  tint: ["#a3cde6", "#f7d88f", "#9cdcc8", "#ebc6db", "#c6e5f8", "#f2bd94", "#d3c5e6", "#f1ea9e", "#dde1e6"],
};
const DARK = {
  solid: ["#2f8fd0", "#e69f00", "#14ad83", "#cc79a7", "#8fd0f5", "#e06c14", "#a488cc", "#d9c93c", "#565c64"],
  tint: ["#1b5075", "#74540f", "#125c48", "#6d4259", "#3d6479", "#743c10", "#4f3f6b", "#5f5a1a", "#383d44"],
};
const SERIES = ["0", "1", "2", "3", "4", "5", "6", "7", "rest"];

/** @param {typeof LIGHT} colours */
function palette({ solid, tint }) {
  return SERIES.map((name, i) => `--solid-${name}: ${solid[i]}; --tint-${name}: ${tint[i]};`).join("");
}

export const STYLES = `
:host { display: block; width: 100%; }
* { box-sizing: border-box; }
[hidden] { display: none !important; }
${SERIES.map((name) => `.series-${name} { --solid: var(--solid-${name}); --tint: var(--tint-${name}); }`).join("")}
.report {
  ${palette(LIGHT)}
  --faint: #5f6770; --rule: #dfe2e6; --band: rgba(25, 118, 210, 0.1); --hover: rgba(0, 0, 0, 0.045);
  --accent: #1565c0; --slower: #b3400a; --faster: #0b6b9e; --paper: var(--jp-layout-color0, #fff);
  --unrecorded: rgba(0, 0, 0, 0.07);
  --keyword: #008000; --string: #ba2121; --number: #080; --comment: #407070; --operator: #7800c2; --definition: #00f;
  --mono: var(--jp-code-font-family, var(--vscode-editor-font-family, ui-monospace, Menlo, Consolas, monospace));
  position: relative; container-type: inline-size; padding: 4px 2px; text-align: left; white-space: normal;
  color: var(--jp-content-font-color1, var(--vscode-editor-foreground, var(--colab-primary-text-color, inherit)));
  font: 13px/1.45 var(--jp-ui-font-family, var(--vscode-font-family, system-ui, sans-serif));
  font-variant-numeric: tabular-nums;
}
.report.dark {
  ${palette(DARK)}
  --faint: #a3abb5; --rule: #3a3f45; --band: rgba(100, 181, 246, 0.16); --hover: rgba(255, 255, 255, 0.07);
  --accent: #64b5f6; --slower: #ffa066; --faster: #7cc7f2; --paper: var(--jp-layout-color0, #1e1e1e);
  --unrecorded: rgba(255, 255, 255, 0.09);
  --keyword: #4caf50; --string: #ff7070; --number: #66bb6a; --comment: #6fa8a8; --operator: #d48fff;
  --definition: #5aabf5; color-scheme: dark;
}
.probe { position: absolute; transition: color 1ms; animation: shown 1ms; }
@keyframes shown { to { opacity: 0; } }
code { font: 12px var(--mono); font-variant-ligatures: none; unicode-bidi: isolate; }
.token-keyword { color: var(--keyword); font-weight: 600; }
.token-builtin { color: var(--keyword); }
.token-string { color: var(--string); }
.token-number { color: var(--number); }
.token-comment { color: var(--comment); font-style: italic; }
.token-operator { color: var(--operator); }
.token-definition { color: var(--definition); }
button { all: unset; box-sizing: border-box; cursor: pointer; }
:focus-visible { outline: 2px solid var(--accent); outline-offset: -2px; border-radius: 3px; }
canvas { display: block; width: 100%; touch-action: pan-y; user-select: none; }
canvas:focus-visible { outline-offset: 0; }
.faint { color: var(--faint); }
.slower { color: var(--slower); font-weight: 600; }
.faster { color: var(--faster); font-weight: 600; }
.swatch { display: inline-block; flex: none; width: 9px; height: 9px; border-radius: 2px; background: var(--solid); }
.cut { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; min-width: 0; }
.empty { padding: 8px 4px; color: var(--faint); }

.headline { margin: 0 4px 3px; font-size: 15px; font-weight: 600; overflow-wrap: anywhere; }
.headline code { font-size: 13.5px; font-weight: 500; }
.name { margin-right: 8px; padding: 1px 7px; border-radius: 4px; background: var(--band); font-size: 13px; }
.finding { display: flex; align-items: baseline; gap: 8px; width: 100%; padding: 2px 4px; border-radius: 4px; }
.finding, .remark, .change, footer { overflow-wrap: anywhere; }
.finding:hover { background: var(--hover); }
.finding[aria-pressed="true"] { background: var(--band); }
.finding .go { flex: none; margin-left: auto; color: var(--accent); font-size: 12px; }
.finding:hover .go, .link:hover { text-decoration: underline; }
:is(.finding, .remark, .change, footer) code { padding: 1px 3px; border-radius: 3px; background: var(--hover); }
.change { margin: 2px 4px; color: var(--faint); }

section { margin-top: 8px; }
.bar { display: flex; align-items: center; gap: 8px; height: 28px; border-top: 1px solid var(--rule); }
.bar > * { flex: none; }
.bar h3 { margin: 0 0 0 4px; font-size: 13px; font-weight: 600; }
.bar .status { flex: 1; font-size: 12px; }
:is(.steps, .heat) .status { display: -webkit-box; -webkit-box-orient: vertical; -webkit-line-clamp: 2; }
:is(.steps, .heat) .status { line-height: 13px; white-space: normal; }
.tool { min-width: 22px; padding: 1px 7px; border: 1px solid var(--rule); border-radius: 4px; font-size: 12px; }
.tool { text-align: center; user-select: none; }
.tool:hover { background: var(--hover); }
.link { color: var(--accent); }
.bar:has(.tabs) { flex-wrap: wrap; row-gap: 0; height: auto; }
.tabs { display: flex; flex-wrap: wrap; max-width: 100%; line-height: 27px; }
.tab { display: flex; align-items: center; padding: 0 4px; margin-right: 12px; color: var(--faint); font-weight: 600; }
.tab:hover, .tab[aria-selected="true"] { color: inherit; }
.tab[aria-selected="true"] { box-shadow: 0 -2px var(--accent) inset; }
.toggle { display: flex; align-items: center; gap: 4px; color: var(--faint); font-size: 12px; cursor: pointer; }
input[type="search"] { width: 140px; padding: 1px 6px; border: 1px solid var(--rule); border-radius: 4px; }
input[type="search"] { background: none; color: inherit; font: inherit; font-size: 12px; }

.row { display: flex; align-items: center; column-gap: 8px; }
.row { height: 19px; padding: 0 4px; font-size: 12px; white-space: nowrap; }
.row:not(.head):hover { background: var(--hover); }
.row.head { color: var(--faint); font-size: 11px; }
.row.idle > :not(.text) { opacity: 0.45; }
.row.pointed, .row.pointed:not(.head):hover { background: var(--band); }
.number { text-align: right; }
.text { display: flex; align-items: baseline; gap: 7px; min-width: 0; }
.text > .swatch { align-self: center; }
.text > code { overflow: hidden; text-overflow: ellipsis; white-space: pre; }
.text > button.open { display: flex; min-width: 0; }
:is(.spans, .functions) .open:hover { text-decoration: underline; }
.open > code { overflow: hidden; text-overflow: ellipsis; white-space: pre; }
.text > .cut.faint { flex: 1 1 0; max-width: max-content; }
.tag { flex: none; padding: 0 5px; border: 1px solid var(--rule); border-radius: 8px; }
.tag { color: var(--faint); font-size: 10px; line-height: 14px; }
.meter { position: relative; height: 14px; padding-right: 3px; line-height: 14px; text-align: right; z-index: 0; }
.meter i { position: absolute; z-index: -1; left: 0; height: 100%; max-width: 100%; border-radius: 2px; }
.meter .own { background: var(--tint); }
.meter .whole { background: var(--tint); opacity: 0.45; }
.spark { display: block; width: 100%; height: 14px; }
.spark .area { fill: var(--tint); }
.spark .edge { stroke: var(--solid); stroke-width: 1.5; }
.series-rest .spark .edge { stroke: var(--faint); opacity: 0.6; }
.spark rect { fill: var(--accent); opacity: 0.25; }
.ranking .row:not(.head), .with-editor .row.code { cursor: pointer; }
.row > :first-child { flex: 1; min-width: 0; }
.row > * { flex: none; }
.number { width: 68px; }
.versus { width: 76px; }
.meter, .share { width: 64px; }
.trend { width: 90px; margin-left: 4px; }
.report:not(.comparing) .versus, .stepless .trend { display: none; }
.ranking, .parts { margin-top: 4px; }
.parts .head code { font-size: 11px; }
.bytes, .gpu { width: 62px; }
.gpu.meter { --tint: var(--tint-6); }
.row.compiled .text > code { opacity: 0.55; }
.entries .row > :first-child, .entries .row > :nth-child(2) { flex: 0 1 20%; }
.entries .row > :nth-child(3) { flex: 1; }
.remark { margin: 0; padding: 2px 4px 2px 21px; }
.swatch.unrecorded { background: var(--unrecorded); box-shadow: 0 0 0 1px var(--rule) inset; }
.source .title { margin-top: 3px; background: var(--hover); border-radius: 3px; }
.source .title code { font-weight: 600; }
.source .title .open { gap: 7px; align-items: baseline; }
.arrow { flex: none; width: 9px; color: var(--faint); }
.gutter { flex: none; min-width: 26px; color: var(--faint); font: 11px var(--mono); text-align: right; }
.source .swatch { width: 3px; height: 16px; border-radius: 1px; }
.source .swatch.series-rest { visibility: hidden; }
/* It gives way before the code does. */
.callee.cut { flex: 1 1 0; min-width: 22px; max-width: max-content; color: var(--accent); font-size: 11px; }
.callee:hover { text-decoration: underline; }
.callee.cut.library { color: var(--faint); }
.more { display: block; padding: 1px 4px 1px 47px; color: var(--accent); font-size: 12px; }
.more:hover, .sort:hover { text-decoration: underline; }

.flame { position: relative; margin-top: 4px; overflow: hidden; }
.frame { position: absolute; height: 19px; border-radius: 2px; background: var(--tint); font: 11px/19px var(--mono); }
.frame { overflow: hidden; text-indent: 4px; text-overflow: ellipsis; white-space: nowrap; }
.frame:hover { filter: brightness(1.08) saturate(1.3); }
.frame.library { background: none; box-shadow: 0 0 0 1px var(--tint) inset; color: var(--faint); }
.frame.above { opacity: 0.6; }
.frame b { margin-right: 6px; }

.trail { display: flex; gap: 5px; margin-left: 4px; max-width: 55%; font-weight: 600; }
.trail :not(:last-child) { color: var(--accent); }
.trail :not(:last-child)::after { content: " ›"; color: var(--faint); }
.stage { overflow: auto; cursor: grab; user-select: none; }
.stage svg { display: block; margin: auto; font: 11px var(--mono); fill: currentColor; }
.stage marker, .box text + text, .stage .link text { fill: var(--faint); }
.stage .link { fill: none; stroke: transparent; font-size: 9px; text-decoration: none; }
.stage .link text { stroke: var(--paper); stroke-width: 2; paint-order: stroke; }
.stage .link :first-child { stroke-width: 7; }
.stage .line, .box rect { stroke: var(--faint); stroke-opacity: 0.7; }
.stage .saved { stroke-dasharray: 3; }
.stage .link:hover .line, .box:hover rect, .box.pointed rect { stroke: var(--accent); stroke-opacity: 1; }
.box rect { fill: var(--tint); }
.box:not(.series-rest) text + text { fill: currentColor; opacity: 0.75; }
.box:is([data-kind="input"], [data-kind="parameter"], [data-kind="outside"]) rect { fill: var(--paper); }
.box[data-kind="input"] rect { stroke: currentColor; }
.box[data-kind="parameter"] { fill: var(--faint); }
.box[data-kind="outside"] rect { stroke-dasharray: 2; }
.box[role] { cursor: pointer; }
.box.pointed rect { stroke-width: 2.5; }
.box.idle { opacity: 0.4; }

.lanes { max-height: 320px; overflow: hidden auto; }
.lanes canvas { position: sticky; top: 0; cursor: grab; outline-offset: -2px; }
.counters canvas { cursor: grab; }
:is(.counters, .steps, .heat, .spans, .functions, .entries) .more { padding-left: 4px; }
.more.faint { color: var(--faint); text-decoration: none; }
.steps canvas { cursor: pointer; }
footer { margin-top: 8px; padding: 5px 4px 0; border-top: 1px solid var(--rule); color: var(--faint); font-size: 12px; }
footer:not(:has(p:not(:empty), details)) { display: none; }
footer p { margin: 0 0 2px; }
footer summary { width: max-content; cursor: pointer; }
footer details p { margin-left: 14px; }
footer code { font-size: 11px; }

.tip { position: absolute; z-index: 2; width: max-content; max-width: min(480px, 90%); padding: 5px 8px; }
.tip { border: 1px solid var(--rule); border-radius: 5px; background: var(--paper); font-size: 12px; }
.tip { box-shadow: 0 2px 10px rgba(0, 0, 0, 0.2); pointer-events: none; overflow-wrap: anywhere; }
.tip .part { display: flex; align-items: center; gap: 6px; }
.tip .word { flex: none; }
.tip .part > :last-child { flex: none; margin-left: auto; padding-left: 12px; }

@container (max-width: 720px) {
  .meter, .share { width: 42px; }
  .with-processes :is(.meter, .share) { width: 52px; }
  .hits { width: 58px; }
  .versus { width: 68px; }
  .trend { width: 48px; }
  .comparing .trend, .with-memory .trend, .with-memory .hits, .row:has(.gpu) .trend { display: none; }
  .bytes { width: 54px; }
  .row { column-gap: 5px; }
  input[type="search"] { width: 110px; }
}
/* The code comes first. What gives way is in the tooltips. */
@container (max-width: 560px) {
  :is(.parts, .ranking, .source) :is(.hits, .tag), .comparing .hits { display: none; }
  .with-memory :is(.meter, .share), .row:has(.gpu) :is(.meter:not(.gpu), .share) { display: none; }
  .report:not(.with-processes) .number:not(.versus, .share, .hits) { width: 54px; }
}
`;
