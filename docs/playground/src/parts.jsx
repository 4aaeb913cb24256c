// Small parts that several tabs use.
import { format } from "d3";
import { useEffect, useId, useLayoutEffect, useRef, useState } from "preact/hooks";

export const short = format(".4~g");
export const percent = format(".0%");
export const colour = (k) => COLOURS[k] ?? "#707070";

/** A ref, and the size of the element that gets it. */
export function useSize() {
  const ref = useRef();
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([{ contentRect }]) => setSize(contentRect));
    observer.observe(ref.current);
    return () => observer.disconnect();
  }, []);
  return [ref, size];
}

export function save(name, contents) {
  const href = URL.createObjectURL(new Blob([contents], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

export function Progress({ python }) {
  const [share, setShare] = useState(python.progress);
  useLayoutEffect(() => {
    python.watchers.add(setShare);
    return () => python.watchers.delete(setShare);
  }, []);
  if (share === null) return null;
  return (
    <label class="progress">
      {share < 1 ? `Loading Python… ${percent(share)}` : "Starting Python…"}
      <progress value={0.9 * share} />
    </label>
  );
}

export function Notice({ text }) {
  return text ? (
    <p class="notice" role="alert">
      {text}
    </p>
  ) : null;
}

/** Buttons of which one is pressed. `options` holds pairs of a value and what to show. */
export function Choices({ label, options, value, onChange }) {
  return (
    <div class="choices" role="group" aria-label={label}>
      {options.map(([option, content]) => (
        <button aria-pressed={option === value} onClick={() => onChange(option)}>
          {content}
        </button>
      ))}
    </div>
  );
}

export function Select({ label, options, value, onChange }) {
  const id = useId();
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <select id={id} value={value} onChange={(event) => onChange(event.target.value)}>
        {pairs.map(([option, words]) => (
          <option value={option}>{words}</option>
        ))}
      </select>
    </div>
  );
}

/** A box for a number. With `powers`, also a slider between those powers of ten. */
export function NumberField({ label, value, onChange, powers }) {
  const id = useId();
  const [typed, setTyped] = useState(null); // training redraws the page while the user types
  const slide = (event) => onChange(String(+(10 ** event.target.value).toPrecision(2)));
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <input
        id={id}
        inputMode="decimal"
        maxLength={20}
        value={typed ?? value}
        onInput={(event) => setTyped(event.target.value)}
        onChange={(event) => (onChange(event.target.value), setTyped(null))}
      />
      {powers && (
        <input
          type="range"
          aria-label={`${label}, slider`}
          aria-valuetext={value}
          min={powers[0]}
          max={powers[1]}
          step="0.1"
          value={Math.log10(value) || 0}
          onInput={slide}
        />
      )}
    </div>
  );
}

export function Dialog({ title, actions, onClose, small, children }) {
  const ref = useRef();
  useLayoutEffect(() => ref.current.showModal(), []);
  return (
    <dialog ref={ref} class={small ? "small" : "large"} aria-label={title} onClose={onClose}>
      <header>
        <h2>{title}</h2>
        {actions}
        <button onClick={() => ref.current.close()}>Close</button>
      </header>
      {children}
    </dialog>
  );
}

export function Copy({ text }) {
  const [words, setWords] = useState("Copy");
  const copy = () => navigator.clipboard.writeText(text).then(() => setWords("Copied"));
  return navigator.clipboard && <button onClick={copy}>{words}</button>; // HTTPS has one, HTTP not
}

/** Something that Python returned. None of the three kinds can run a script in this page. */
export function Shown({ kind, text }) {
  if (kind === "page") return <Frame html={text} />;
  if (kind !== "picture")
    return (
      <pre class={kind} tabIndex={0}>
        {text}
      </pre>
    );
  const address = `data:image/svg+xml,${encodeURIComponent(text.toWellFormed())}`;
  return <img class="picture" src={address} alt="A picture made by the program" />;
}

function Frame({ html }) {
  const ref = useRef();
  useEffect(() => {
    // A key pressed in the frame does not reach the dialog around it.
    const close = ({ source }) =>
      source === ref.current.contentWindow && ref.current.closest("dialog")?.close();
    addEventListener("message", close);
    return () => removeEventListener("message", close);
  }, []);
  const sent = useRef(false); // writing the page fires "load" again
  const send = () => {
    if (!sent.current) ref.current.contentWindow.postMessage(html, "*");
    if (ref.current.closest("dialog")) ref.current.focus();
    sent.current = true;
  };
  return (
    <iframe ref={ref} src="frame.html" sandbox="allow-scripts" title="Walk-through" onLoad={send} />
  );
}
