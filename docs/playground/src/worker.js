// Runs Python, off the page's thread. A message names a function of the package `playground`.

const home = new URL("python/", import.meta.url).href;

/** Fetch the large files, and report the share of their bytes that has arrived. */
function download() {
  const total = DOWNLOADS.reduce((sum, [, size]) => sum + size, 0);
  let arrived = 0;
  const count = (chunk, stream) => {
    postMessage({ progress: (arrived += chunk.length) / total });
    stream.enqueue(chunk);
  };
  // Pyodide fetches its own two files, so the counting goes into `fetch`.
  const plain = fetch;
  self.fetch = async (url) => {
    const response = await plain(url);
    if (!response.ok) postMessage({ failure: `${url} gave the status ${response.status}.` });
    if (!DOWNLOADS.some(([name]) => home + name === String(url))) return response;
    const body = response.body.pipeThrough(new TransformStream({ transform: count }));
    // The type is needed for the .wasm file, which some hosts serve without it.
    return new Response(body, { headers: { "Content-Type": "application/wasm" } });
  };
  const packages = fetch(home + "packages.zip").then((response) => response.arrayBuffer());
  const modules = Promise.all([import(home + "pyodide.js"), import(home + "pyodide.asm.js")]);
  const pyodide = modules.then(([{ loadPyodide }, runtime]) =>
    loadPyodide({ indexURL: home, createPyodideModule: runtime.default }),
  );
  return Promise.all([pyodide, packages]).finally(() => (self.fetch = plain));
}

async function start() {
  const graphviz = import("@viz-js/viz").then((module) => module.instance());
  const [pyodide, packages] = await download();
  const extractDir = pyodide.runPython("import site; site.getsitepackages()[0]");
  pyodide.unpackArchive(packages, "zip", { extractDir });
  const viz = await graphviz;
  pyodide.registerJsModule("page", {
    layout: (dot, format, engine) => viz.renderString(dot, { format, engine }),
    send: (item) => postMessage({ item: { kind: item.get("kind"), text: item.get("text") } }),
  });
  pyodide.pyimport("importlib").invalidate_caches();
  return pyodide.pyimport("playground.calls").call;
}

/** Load Python, and then answer the page's calls. */
export async function serve() {
  const fail = (error) => postMessage({ failure: String(error) });
  const call = await start().catch(fail);
  onmessage = ({ data: { id, name, args } }) => {
    try {
      postMessage({ id, ...call(name, JSON.stringify(args)) });
    } catch (error) {
      fail(error); // Python itself has crashed
    }
  };
  postMessage({ progress: null });
}
