/** Builds `prebuilt/`. With `--check`, fails if that was built from other sources, which a hash of them tells. */

import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { copyFileSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

const FOLDERS = ["src", "schema", "../jupyter_prof/views/viewer"];
const FILES = ["build.mjs", "install.json", "package.json", "package-lock.json", "tsconfig.json", "../tsconfig.json"];
const STAMP = "prebuilt/sources.sha256";

function hashOfSources() {
  const within = (folder) => readdirSync(folder).map((name) => `${folder}/${name}`);
  const sources = FOLDERS.flatMap(within).filter((file) => /\/[\w-]+\.(js|ts|json)$/.test(file));
  const read = (file) => readFileSync(file, "utf8").replaceAll("\r\n", "\n");
  const texts = [...FILES, ...sources].sort().map((file) => [file, read(file)]);
  return `${createHash("sha256").update(JSON.stringify(texts)).digest("hex")}\n`;
}

function build() {
  const run = (...command) => execFileSync(process.execPath, command, { stdio: "inherit" });
  rmSync("lib", { recursive: true, force: true });
  run("../node_modules/typescript/bin/tsc");
  // The host provides every dependency. The builder's own list would ask for the newest JupyterLab, and not any 4.x.
  const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
  const host = { dependencies, jupyterlab: { singletonPackages: Object.keys(dependencies) } };
  writeFileSync("lib/host.json", JSON.stringify(host));
  run("node_modules/@jupyter/builder/lib/build-labextension.js", "--core-package-file", "lib/host.json", ".");
  copyFileSync("install.json", "prebuilt/install.json");
  writeFileSync(STAMP, hashOfSources());
}

process.chdir(fileURLToPath(new URL(".", import.meta.url)));
if (!process.argv.includes("--check")) build();
else if (!existsSync(STAMP) || readFileSync(STAMP, "utf8").trim() !== hashOfSources().trim()) {
  console.error("labextension/prebuilt is older than its sources. Run `make plugin`, and commit the result.");
  process.exitCode = 1;
}
