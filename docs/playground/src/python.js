// The page's handle on a worker that runs Python.

export class Stopped extends Error {}

export class Python {
  waiting = new Map();
  calls = 0;
  watchers = new Set();
  progress = 0; // the share that has been downloaded; null once Python runs
  onItem = () => {};

  /** Call a function of the package `playground`. The first call starts the worker. */
  call(name, ...args) {
    this.worker ??= this.start();
    const id = this.calls++;
    this.ready.then((worker) => worker.postMessage({ id, name, args }));
    return new Promise((resolve, reject) => this.waiting.set(id, { resolve, reject }));
  }

  start() {
    // A worker that starts from a blob inherits the page's content security policy.
    const script = `import("${new URL("worker.js", location.href)}").then((m) => m.serve(), reportError);`;
    const blob = new Blob([script], { type: "text/javascript" });
    const worker = new Worker(URL.createObjectURL(blob), { type: "module" });
    const fail = (cause) => this.stop(new Error(`Python could not run. ${cause} Try again.`));
    worker.onerror = () => fail("Its files did not load.");
    let loaded;
    this.ready = new Promise((resolve) => (loaded = resolve));
    worker.onmessage = ({ data }) => {
      if (data.item) return this.onItem(data.item);
      if (data.failure) return fail(data.failure);
      if (data.progress === null) loaded(worker);
      if ("progress" in data) return this.report(data.progress);
      const call = this.waiting.get(data.id);
      this.waiting.delete(data.id);
      data.error ? call?.reject(new Error(data.error)) : call?.resolve(data.result);
    };
    this.report(0);
    return worker;
  }

  /** End the worker, whatever it is doing. The next call starts a new one. */
  stop(error = new Stopped("Stopped.")) {
    if (this.worker) this.worker.onmessage = null;
    this.worker?.terminate();
    this.worker = null;
    this.report(null);
    for (const call of this.waiting.values()) call.reject(error);
    this.waiting.clear();
  }

  report(progress) {
    if (progress === this.progress) return;
    this.progress = progress;
    for (const watcher of this.watchers) watcher(progress);
  }
}
