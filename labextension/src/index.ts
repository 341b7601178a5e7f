/** jupyter_prof's plug-in for JupyterLab 4 and Notebook 7. `docs/reference.md` says what it does. */

import { ILayoutRestorer, type JupyterFrontEnd, type JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette } from "@jupyterlab/apputils";
import { IEditorTracker } from "@jupyterlab/fileeditor";
import { INotebookTracker } from "@jupyterlab/notebook";
import { IRenderMimeRegistry } from "@jupyterlab/rendermime";
import { ISettingRegistry } from "@jupyterlab/settingregistry";

import { el } from "../../jupyter_prof/views/viewer/dom.js";
import { addDocumentViewer } from "./document";
import { Editors } from "./editors";
import { Heat } from "./heat";
import { RunsPanel } from "./panel";
import { profileCell } from "./profile-cell";
import { addRenderer, type Surroundings } from "./renderer";
import { RunActions } from "./run-actions";
import { stopwatchIcon, STYLES } from "./styles";

const ID = "jupyter-prof:plugin";
const [PROFILE_CELL, SHOW_RUNS, TOGGLE_GUTTER] = ["profile-cell", "show-runs", "toggle-gutter"].map(
  (name) => `jupyter-prof:${name}`,
);

function activate(
  app: JupyterFrontEnd,
  registry: IRenderMimeRegistry,
  notebooks: INotebookTracker,
  settingRegistry: ISettingRegistry,
  files: IEditorTracker | null,
  palette: ICommandPalette | null,
  restorer: ILayoutRestorer | null,
): void {
  document.head.append(el("style", "", STYLES));
  const editors = new Editors(app, notebooks, files);
  const heat = new Heat(editors);

  const surroundings: Surroundings = {
    editor: (token, node) => heat.editorOfOutput(token, node),
    hasKernel(id, node) {
      const notebook = notebooks.find((each) => each.node.contains(node));
      return !notebook || notebook.sessionContext.session?.kernel?.id === id;
    },
  };
  addRenderer(registry, surroundings);
  // Each notebook has a copy of the registry, which may have been made before now.
  notebooks.forEach(({ content }) => addRenderer(content.rendermime, surroundings));
  notebooks.widgetAdded.connect((_, { content }) => addRenderer(content.rendermime, surroundings));

  addDocumentViewer(app, heat, restorer);

  const panel = new RunsPanel(notebooks, new RunActions(app, registry, editors, heat));
  app.shell.add(panel, "right", { rank: 900 });
  restorer?.add(panel, panel.id);

  let settings: ISettingRegistry.ISettings | undefined;
  const hasGutter = () => settings?.composite.gutter !== false;
  const options = () => String(settings?.composite.options ?? "");
  void settingRegistry.load(ID).then((loaded) => {
    settings = loaded;
    const apply = () => (heat.isOn = hasGutter());
    loaded.changed.connect(apply);
    apply();
  });

  const isCode = () => notebooks.currentWidget?.content.activeCell?.model.type === "code";
  app.commands.addCommand(PROFILE_CELL, {
    label: "Profile This Cell",
    caption: "Profile this cell",
    icon: (args) => (args.isPalette ? undefined : stopwatchIcon),
    isEnabled: isCode,
    isVisible: (args) => Boolean(args.isPalette) || isCode(),
    execute: () => notebooks.currentWidget && profileCell(notebooks.currentWidget, options()),
  });
  notebooks.activeCellChanged.connect(() => app.commands.notifyCommandChanged(PROFILE_CELL));
  app.commands.addCommand(SHOW_RUNS, { label: "Show Profiler Runs", execute: () => app.shell.activateById(panel.id) });
  app.commands.addCommand(TOGGLE_GUTTER, {
    label: "Show Line Costs in Editors",
    isToggled: hasGutter,
    execute: () => settings?.set("gutter", !hasGutter()),
  });
  for (const command of [PROFILE_CELL, SHOW_RUNS, TOGGLE_GUTTER]) {
    palette?.addItem({ command, category: "Profiler", args: { isPalette: true } });
  }
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: ID,
  description: "Line costs in the editor, and jupyter_prof's reports with no kernel.",
  autoStart: true,
  requires: [IRenderMimeRegistry, INotebookTracker, ISettingRegistry],
  optional: [IEditorTracker, ICommandPalette, ILayoutRestorer],
  activate,
};

export default plugin;
