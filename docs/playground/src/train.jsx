// The Train tab.
import { useEffect, useLayoutEffect, useMemo, useReducer, useState } from "preact/hooks";
import { DataControls, ModelControls } from "./controls.jsx";
import { Editor } from "./editor.jsx";
import { PerceptronPanel, SvmPanel } from "./machines.jsx";
import { NetworkPanel } from "./network.jsx";
import { Choices, Copy, Dialog, Notice, Progress, save, Shown } from "./parts.jsx";
import { Marker, Plane } from "./plane.jsx";
import { Session } from "./session.js";
import { className, MOST_POINTS } from "./settings.js";

const MODELS = [
  ["network", "Network"],
  ["perceptron", "Perceptron"],
  ["svm", "SVM"],
];
const SQUARE = [
  [-1.16, 1.16],
  [-1.16, 1.16],
];

function Legend({ settings, classes, state }) {
  const { model } = settings;
  const target = (k) =>
    model === "network" || !state
      ? ""
      : `, ${model === "svm" ? "y" : "d"} = ${k === state.plus ? "+1" : "−1"}`;
  return (
    <ul class="legend">
      {classes.map((k) => (
        <li>
          <Marker k={k} />
          {className(settings, k)}
          {target(k)}
        </li>
      ))}
      {state?.heldOut?.length > 0 && (
        <li>
          <Marker k="rest" hollow />
          test point
        </li>
      )}
      <li>
        <i class="key" />
        boundary
      </li>
      {model === "svm" && (
        <li>
          <i class="key dashed" />f = ±1
        </li>
      )}
      {model === "perceptron" && (
        <li>
          <i class="key dashed" />
          before the update
        </li>
      )}
      {model !== "network" && (
        <li>
          <i class="key ring" />
          {model === "svm" ? "support vector" : "its example"}
        </li>
      )}
    </ul>
  );
}

export function Train({ active, settings, setSettings, onCode }) {
  const [, redraw] = useReducer((count) => count + 1, 0);
  const session = useMemo(() => new Session(redraw), []);
  const [tool, setTool] = useState("move");
  const [dialog, setDialog] = useState(null);
  useLayoutEffect(() => (setDialog(null), session.start(settings)), [settings]);
  useEffect(() => void (active || session.play(false)), [active]);

  const { model } = settings;
  const { data, problem } = session.shown;
  const state = session.shown.model === model ? session.shown.state : null;
  const points = settings.data === "own" ? settings.points : (data?.points ?? []);
  const view = settings.view ?? data?.view ?? SQUARE;
  const classes = [...new Set([0, 1, ...points.map((point) => point[2])])].sort();
  const change = (changes) => setSettings((old) => ({ ...old, ...changes }));
  const edit = (points) => points.length <= MOST_POINTS && change({ data: "own", points, view });
  const ask = (name) =>
    session.ask(name).then(
      (result) => setDialog({ [name]: result }),
      (error) => setDialog({ explain: { kind: "error", text: error.message } }),
    );
  const tools = [
    ["move", "Move"],
    ...classes.map((k) => [
      k,
      <span aria-label={`Add ${className(settings, k)}`}>
        + <Marker k={k} />
      </span>,
    ]),
    ["remove", "Remove"],
  ];
  const Panel = { network: NetworkPanel, perceptron: PerceptronPanel, svm: SvmPanel }[model];
  const canStep = state && !state.finished;

  return (
    <main class={`train ${model}`} hidden={!active} aria-busy={session.busy}>
      <div class="toolbar">
        <Choices
          label="Model"
          options={MODELS}
          value={model}
          onChange={(model) => change({ model })}
        />
        {model !== "svm" && (
          <div class="row transport">
            <button
              class="primary"
              disabled={!canStep}
              onClick={() => session.play(!session.playing)}
            >
              {session.playing ? "Pause" : "Play"}
            </button>
            <button disabled={!canStep} onClick={() => session.step()}>
              Step
            </button>
            <button onClick={() => (session.play(false), session.start(settings))}>Reset</button>
            <span class="counter">
              {state?.counter?.split(" · ").map((part, i) => (
                <span>
                  {i > 0 && <i> · </i>}
                  {part}
                </span>
              ))}
            </span>
          </div>
        )}
        <div class="row end">
          <button disabled={!state} onClick={() => ask("explain")}>
            Explain this step
          </button>
          <button disabled={!state} onClick={() => ask("script")}>
            As Python
          </button>
        </div>
      </div>
      <section class="card result">
        <header>
          <Choices label="Tool" options={tools} value={tool} onChange={setTool} />
          {points.length > 0 && (
            <button class="end" onClick={() => (edit([]), setTool(0))}>
              Clear
            </button>
          )}
        </header>
        <Plane {...{ points, view, model, state, tool }} columns={settings.columns} onEdit={edit} />
        <Legend {...{ settings, classes, state }} />
        {session.busy && !session.playing && (
          <p key={session.python.calls} class="progress late">
            Working…
          </p>
        )}
        <Progress python={session.python} />
      </section>
      <div class="panel">
        <Notice text={problem || state?.warning} />
        <Panel {...{ settings, change, state, points }} />
      </div>
      <div class="side">
        <DataControls {...{ settings, change }} onOwn={() => setTool(0)} />
        <ModelControls {...{ settings, change, classes }} />
      </div>
      {dialog?.explain && (
        <Dialog
          title={
            model === "network" ? "The next step. A small batch shows every number." : "The working"
          }
          onClose={() => setDialog(null)}
        >
          <Shown {...dialog.explain} />
        </Dialog>
      )}
      {dialog?.script && (
        <Dialog
          title="This run as Python"
          onClose={() => setDialog(null)}
          actions={
            <>
              <Copy text={dialog.script} />
              <button onClick={() => save("run.py", dialog.script)}>Download</button>
              <button onClick={() => (setDialog(null), onCode(dialog.script))}>Open in Code</button>
            </>
          }
        >
          <Editor label="The script" text={dialog.script} />
        </Dialog>
      )}
    </main>
  );
}
