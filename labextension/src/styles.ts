/** The plug-in's icon and style sheet. The report has its own, in a shadow root. */

import { LabIcon } from "@jupyterlab/ui-components";

export const stopwatchIcon = new LabIcon({
  name: "jupyter-prof:stopwatch",
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
<g class="jp-icon3" fill="none" stroke="#616161" stroke-width="2.2" stroke-linecap="round">
<path style="fill:none" d="M12 6a7.7 7.7 0 1 0 .01 0M12 13.7l3-3.5M9.5 2.3h5"/></g></svg>`,
});

export const STYLES = `
body { --jupyter-prof-heat: 245 124 0; }
body[data-jp-theme-light="false"] { --jupyter-prof-heat: 230 108 20; }

.jupyter-prof-gutter { min-width: 4.6em; }
.jupyter-prof-mark {
  padding: 0 5px 0 2px; white-space: nowrap; text-align: right; cursor: default; color: var(--jp-ui-font-color1);
  background: linear-gradient(to right,
    rgb(var(--jupyter-prof-heat) / 62%) var(--jupyter-prof-own),
    rgb(var(--jupyter-prof-heat) / 24%) 0 var(--jupyter-prof-total), transparent 0);
  font-family: var(--jp-ui-font-family); font-size: 0.85em; font-variant-numeric: tabular-nums;
  height: 100%; line-height: calc(var(--jp-code-line-height) * var(--jp-code-font-size));
}
.jupyter-prof-idle { color: var(--jp-ui-font-color2); }
.jupyter-prof-slower { font-weight: 700; color: var(--jp-ui-font-color0); }
.cm-editor .cm-line.jupyter-prof-lit { background: rgb(var(--jupyter-prof-heat) / 22%); }
.jupyter-prof-tip {
  position: fixed; z-index: 10001; max-width: 300px; padding: 5px 8px; pointer-events: none; overflow-wrap: anywhere;
  border: var(--jp-border-width) solid var(--jp-border-color1); border-radius: 3px; box-shadow: var(--jp-elevation-z2);
  color: var(--jp-ui-font-color1); background: var(--jp-layout-color1); font: 12px/1.45 var(--jp-ui-font-family);
}
.jupyter-prof-tip dl { display: grid; grid-template-columns: auto auto; column-gap: 16px; margin: 0; }
.jupyter-prof-tip dt { color: var(--jp-ui-font-color2); }
.jupyter-prof-tip dd { margin: 0; text-align: right; font-variant-numeric: tabular-nums; }

.jupyter-prof-output, .jupyter-prof-page { color: var(--jp-content-font-color1); font-size: var(--jp-ui-font-size1); }
.jupyter-prof-waiting { height: 600px; color: var(--jp-ui-font-color2); }
.jupyter-prof-waiting:has(+ * > .jupyter-prof-report) { display: none; }
.jupyter-prof-page { padding: 12px 16px; overflow: auto; outline: none; background: var(--jp-layout-color0); }
.jp-Dialog-content:has(.jupyter-prof-page) { width: 90vw; max-height: 90vh; }
.jupyter-prof-form label { display: grid; gap: 4px; min-width: 320px; margin-bottom: 12px; }

.jupyter-prof-runs {
  display: flex; flex-direction: column; min-width: var(--jp-sidebar-min-width, 250px); height: 100%;
  color: var(--jp-ui-font-color1); background: var(--jp-layout-color1); font-size: var(--jp-ui-font-size1);
}
.jupyter-prof-runs :is(header, footer, label) { display: flex; align-items: center; gap: 6px; }
.jupyter-prof-runs :is(header, li, .jupyter-prof-status) {
  margin: 0; padding: 8px 12px; border-bottom: var(--jp-border-width) solid var(--jp-border-color2);
}
.jupyter-prof-runs h2 {
  flex: 1; margin: 0; font-size: var(--jp-ui-font-size0); letter-spacing: 1px; text-transform: uppercase;
}
.jupyter-prof-runs ul { margin: 0; padding: 0; list-style: none; overflow-y: auto; }
.jupyter-prof-runs p { margin: 4px 0 6px; line-height: 1.4; overflow-wrap: anywhere; }
.jupyter-prof-runs code { font-size: 0.92em; }
.jupyter-prof-runs .jupyter-prof-status:empty { padding: 0; border: 0; }
.jupyter-prof-error { color: var(--jp-error-color1); }
.jupyter-prof-run input { margin: 0; }
.jupyter-prof-run b { flex: 1; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.jupyter-prof-run footer span { color: var(--jp-ui-font-color2); font-size: var(--jp-ui-font-size0); }
.jupyter-prof-duration { white-space: nowrap; }
.jupyter-prof-button {
  flex: none; padding: 2px 8px; cursor: pointer; color: inherit; background: none; font: inherit;
  border: var(--jp-border-width) solid var(--jp-border-color1); border-radius: 3px;
}
.jupyter-prof-button:hover:enabled { background: var(--jp-layout-color2); }
.jupyter-prof-button:disabled { opacity: 0.5; cursor: default; }
`;
