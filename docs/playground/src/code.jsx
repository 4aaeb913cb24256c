// The Code tab.
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Editor, useStored } from "./editor.jsx";
import { Dialog, Notice, Progress, save, Select, Shown } from "./parts.jsx";
import { Python, Stopped } from "./python.js";

const python = new Python();
const overwritten = (text) => text.replace(/(?<=^|\n)[^\n]*\r(?!\n)(?=.)/g, "");
const warmUp = () => python.call("console.run", "").catch(() => {}); // Run reports a failure

/** `incoming` is a program from a link or from Train. It is shown, and waits for Run. */
export function Code({ active, incoming, current }) {
  const [drafts, put, problem] = useStored("programs");
  const [name, setName] = useState(() => drafts[""]?.last ?? Object.keys(EXAMPLES)[0]);
  const [items, setItems] = useState([]);
  const [status, setStatus] = useState({}); // { running, error, ended }
  const [large, setLarge] = useState(null);
  const runs = useRef(0);
  const names = [...new Set([...Object.keys(EXAMPLES), ...Object.keys(drafts).filter(Boolean)])];
  const original = EXAMPLES[name] ?? drafts[name]?.original ?? "";
  const text = (current.current = drafts[name]?.text ?? original);

  function open(name) {
    if (status.running) python.stop();
    runs.current++;
    put("", { last: name }); // the record without a name says which program is open
    setName(name);
    setItems([]);
    setStatus({});
  }
  useEffect(() => void warmUp(), []);
  useLayoutEffect(() => {
    if (!incoming) return;
    // It gets a place of its own, so that it replaces nothing that the user wrote.
    const count = names.filter((name) => name.startsWith(incoming.from)).length;
    const name =
      names.find((name) => drafts[name]?.original === incoming.code) ??
      `${incoming.from} ${count + 1}`;
    put(name, { original: incoming.code });
    open(name);
  }, [incoming]);

  async function run() {
    if (status.running) return;
    const number = ++runs.current;
    const output = [];
    let drawing = null;
    const draw = () => (drawing = void (number === runs.current && setItems([...output])));
    python.onItem = (item) => {
      const [kind, text] = [String(item.kind), String(item.text)];
      const before = kind === "text" && output.at(-1)?.kind === "text" ? output.pop().text : "";
      // A progress bar writes over its own line, after a carriage return.
      const joined =
        kind === "text" && text.includes("\r") ? overwritten(before + text) : before + text;
      output.push({ kind, text: joined });
      drawing ??= setTimeout(draw, 50);
    };
    draw();
    setStatus({ running: true });
    const outcome = await python.call("console.run", text).then(
      (error) => ({ error, ended: !error && "Finished." }),
      (error) =>
        error instanceof Stopped ? { ended: "Stopped." } : { error: { text: error.message } },
    );
    draw();
    if (number === runs.current) setStatus(outcome);
  }

  return (
    <main class="workbench" hidden={!active}>
      <div class="toolbar">
        <Select label="Program" options={names} value={name} onChange={open} />
        <div class="row">
          <button class="primary" disabled={status.running} onClick={run}>
            Run
          </button>
          <button disabled={!status.running} onClick={() => (python.stop(), warmUp())}>
            Stop
          </button>
        </div>
        <div class="row end">
          <button
            disabled={text === original}
            onClick={() =>
              confirm("Undo all your changes to this program?") && put(name, { text: undefined })
            }
          >
            Restore
          </button>
          <button onClick={() => save("program.py", text)}>Download</button>
        </div>
      </div>
      <section class="card source">
        <Editor
          key={name}
          label="Program text"
          text={text}
          onChange={(text) => put(name, { text })}
          onRun={run}
          error={status.error}
        />
        <p class="hint">Ctrl+Enter runs the program. Esc, then Tab leaves the editor.</p>
      </section>
      <section class="card output" aria-label="Output">
        <h2>Output</h2>
        <Notice text={problem} />
        {items.map((item, i) => (
          <figure key={`${runs.current} ${i}`}>
            {item.kind !== "text" && <button onClick={() => setLarge(item)}>Enlarge</button>}
            <Shown {...item} />
          </figure>
        ))}
        {status.error && (
          <div role="alert">
            <Shown kind="error" text={String(status.error.text)} />
          </div>
        )}
        <p class="hint" role="status">
          {status.running ? "Running…" : status.ended}
        </p>
        {Object.keys(status).length === 0 && (
          <p class="empty">
            {name.startsWith("From a link")
              ? "This program came from a link. Read it, and then press Run."
              : "Press Run. Printed text, pictures and walk-throughs appear here."}
          </p>
        )}
        <Progress python={python} />
      </section>
      {large && (
        <Dialog title="Output" onClose={() => setLarge(null)}>
          <div class="scroll" tabIndex={0}>
            <Shown {...large} />
          </div>
        </Dialog>
      )}
    </main>
  );
}
