// Builds the static site into site/.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { build } from "esbuild";
import { loadPyodide } from "pyodide";

process.chdir(import.meta.dirname);
const WHEELS = "node_modules/.wheels";
const RUNTIME = ["pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "pyodide-lock.json"];

for (const folder of ["site", WHEELS]) fs.rmSync(folder, { recursive: true, force: true });
const download = `-m pip download --quiet --no-deps --requirement wheels.txt --dest ${WHEELS}
  --only-binary :all: --platform pyemscripten_2026_0_wasm32 --python-version 3.14`;
execFileSync(process.env.PYTHON ?? "python3", download.split(/\s+/), { stdio: "inherit" });

for (const name of RUNTIME) {
  // Some hosts do not know the ending .mjs, and browsers then refuse the file.
  fs.cpSync(`node_modules/pyodide/${name}`, `site/python/${name.replace(".mjs", ".js")}`);
}
for (const name of ["index.html", "frame.html"]) fs.cpSync(`src/${name}`, `site/${name}`);

// pack.py runs in Pyodide, so that its bytecode is for the Python that the page runs.
const pyodide = await loadPyodide();
pyodide.mountNodeFS("/project", "../..");
const colours = pyodide.runPython(fs.readFileSync("python/pack.py", "utf8"));

const downloads = ["pyodide.asm.wasm", "python_stdlib.zip", "packages.zip"];
const sizes = downloads.map((name) => [name, fs.statSync(`site/python/${name}`).size]);
// An example's first line is a comment with its title.
const examples = fs
  .readdirSync("examples")
  .filter((name) => name.endsWith(".py"))
  .map((name) =>
    fs
      .readFileSync(`examples/${name}`, "utf8")
      .match(/# (.*)\s+([^]*)/)
      .slice(1),
  );
await build({
  entryPoints: ["src/main.jsx", "src/worker.js", "src/style.css"],
  outdir: "site",
  bundle: true,
  minify: true,
  format: "esm",
  splitting: true,
  jsx: "automatic",
  jsxImportSource: "preact",
  define: {
    COLOURS: colours,
    DOWNLOADS: JSON.stringify(sizes),
    EXAMPLES: JSON.stringify(Object.fromEntries(examples)),
  },
});
console.log("The site is in site/. Try it with: npm run serve");
