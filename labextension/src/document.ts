/** Opens `.jprof` files, with no kernel. */

import type { ILayoutRestorer, JupyterFrontEnd } from "@jupyterlab/application";
import { WidgetTracker } from "@jupyterlab/apputils";
import { ABCWidgetFactory, type DocumentRegistry, DocumentWidget } from "@jupyterlab/docregistry";
import { Panel, Widget } from "@lumino/widgets";

import { el } from "../../jupyter_prof/views/viewer/dom.js";
import { Unreadable } from "../../jupyter_prof/views/viewer/unpack.js";
import type { Heat } from "./heat";
import { payloadOfFile } from "./jprof";
import { ReportBox } from "./report-box";
import { stopwatchIcon } from "./styles";

const [FILE_TYPE, FACTORY] = ["jprof", "Profile Report"];

export function addDocumentViewer(app: JupyterFrontEnd, heat: Heat, restorer: ILayoutRestorer | null): void {
  app.docRegistry.addFileType({
    name: FILE_TYPE,
    displayName: "Profile",
    extensions: [".jprof"],
    fileFormat: "base64",
    icon: stopwatchIcon,
  });
  const factory = new Factory(heat);
  app.docRegistry.addWidgetFactory(factory);
  const tracker = new WidgetTracker<DocumentWidget>({ namespace: "jupyter-prof-files" });
  factory.widgetCreated.connect((_, widget) => {
    widget.title.icon = stopwatchIcon;
    widget.context.pathChanged.connect(() => void tracker.save(widget));
    void tracker.add(widget);
  });
  void restorer?.restore(tracker, {
    command: "docmanager:open",
    args: ({ context }) => ({ path: context.path, factory: FACTORY }),
    name: ({ context }) => context.path,
  });
}

class Factory extends ABCWidgetFactory<DocumentWidget> {
  constructor(private readonly heat: Heat) {
    super({ name: FACTORY, modelName: "base64", fileTypes: [FILE_TYPE], defaultFor: [FILE_TYPE], readOnly: true });
  }

  protected createNewWidget(context: DocumentRegistry.Context): DocumentWidget {
    return new DocumentWidget({ context, content: new FileReport(context, this.heat) });
  }
}

class FileReport extends Panel {
  constructor(
    private readonly context: DocumentRegistry.Context,
    private readonly heat: Heat,
  ) {
    super();
    this.addClass("jupyter-prof-page");
    this.disposed.connect(() => heat.drop(this));
    void context.ready.then(() => {
      if (this.isDisposed) return;
      context.model.contentChanged.connect(this.draw, this);
      return this.draw();
    });
  }

  private async draw(): Promise<void> {
    for (const child of [...this.widgets]) child.dispose();
    this.heat.drop(this);
    const box = new ReportBox();
    this.addWidget(box);
    try {
      await box.draw(payloadOfFile(this.context.model.toString()), this.heat.editorOfTab(this));
    } catch (error) {
      const reason = error instanceof Unreadable ? error.message : "This file is damaged.";
      if (!box.isDisposed) this.addWidget(new Widget({ node: el("p", "jupyter-prof-failure", reason) }));
    }
  }
}
