// The editor, and the storage that keeps its text over a reload.
import { indentWithTab } from "@codemirror/commands";
import { python } from "@codemirror/lang-python";
import { indentUnit } from "@codemirror/language";
import { setDiagnostics } from "@codemirror/lint";
import { keymap } from "@codemirror/view";
import { basicSetup, EditorView } from "codemirror";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

/**
 * Without `onChange` it is read-only. It marks the line of `error`, and scrolls to the text
 * `landmark`. Give it a `key`, so that each file has its own undo.
 */
export function Editor({ label, text, onChange, onRun, error, landmark }) {
  const [parent, view, latest] = [useRef(), useRef(), useRef()];
  latest.current = { onChange, onRun };
  useLayoutEffect(() => {
    const run = { key: "Mod-Enter", run: () => (latest.current.onRun?.(), true) };
    const extensions = [
      keymap.of([run, indentWithTab]),
      basicSetup,
      python(),
      EditorView.lineWrapping,
      indentUnit.of("    "),
      EditorView.editable.of(Boolean(onChange)),
      EditorView.contentAttributes.of({ "aria-label": label, tabindex: 0 }),
      EditorView.updateListener.of(
        (u) => u.docChanged && latest.current.onChange?.(u.state.doc.toString()),
      ),
    ];
    view.current = new EditorView({ doc: text, extensions, parent: parent.current });
    return () => view.current.destroy();
  }, []);
  useLayoutEffect(() => {
    const { doc } = view.current.state;
    if (text !== doc.toString())
      view.current.dispatch({ changes: { from: 0, to: doc.length, insert: text } });
  }, [text]);
  useLayoutEffect(() => {
    const { state } = view.current;
    const lines =
      error?.line >= 1 && error.line <= state.doc.lines ? [state.doc.line(error.line)] : [];
    const marks = lines.map(({ from, to }) => ({
      from,
      to,
      severity: "error",
      message: String(error.text),
    }));
    view.current.dispatch(setDiagnostics(state, marks), {
      effects: lines.map(({ from }) => EditorView.scrollIntoView(from)),
    });
  }, [error]);
  useLayoutEffect(() => {
    const at = text.indexOf(landmark);
    if (landmark && at >= 0)
      view.current.dispatch({ effects: EditorView.scrollIntoView(at, { y: "start" }) });
  }, [landmark]);
  return <div class="editor" ref={parent} />;
}

/** Records by name, kept in the browser. `put` changes some fields of one record. */
export function useStored(kind) {
  const key = `tinygrad_edu ${kind}`;
  const read = () => {
    try {
      return JSON.parse(localStorage.getItem(key)) ?? {};
    } catch {
      return {};
    }
  };
  const [records, setRecords] = useState(read);
  const [problem, setProblem] = useState("");
  function put(name, fields) {
    const changed = (all) => ({ ...all, [name]: { ...all[name], ...fields } });
    setRecords(changed);
    try {
      localStorage.setItem(key, JSON.stringify(changed(read()))); // another window may have written
    } catch {
      setProblem("This browser does not store your text. Download it before you leave.");
    }
  }
  return [records, put, problem];
}
