// The Exercises tab.
import { strToU8, zipSync } from "fflate";
import { useEffect, useState } from "preact/hooks";
import { Editor, useStored } from "./editor.jsx";
import { Notice, Progress, save } from "./parts.jsx";
import { Python } from "./python.js";

const python = new Python();
const FULL_LINE = /(?<=.{70}[^:\n])\n(?=\S)/g; // a line break that only keeps a file narrow

/** `chosen` is the name of an exercise, which may have come from a link. */
export function Exercises({ active, chosen, setChosen }) {
  const [course, setCourse] = useState({ tracks: {}, exercises: [] });
  const [answers, put, problem] = useStored("answers");
  const [feedback, setFeedback] = useState({}); // { name, running, passed, text }
  useEffect(() => {
    python
      .call("homework.course")
      .then(setCourse, (error) => setCourse({ ...course, problem: error.message }));
  }, []);
  const exercise =
    course.exercises.find(({ name }) => name === (chosen ?? answers[""]?.last)) ??
    course.exercises[0];
  useEffect(() => void (exercise && setChosen(exercise.name)), [exercise]); // for the link
  if (!exercise)
    return (
      <main hidden={!active}>
        <Notice text={course.problem} />
        <Progress python={python} />
      </main>
    );

  const { name, file } = exercise;
  const textOf = ({ file, starter }) => answers[file]?.text ?? starter; // exercises can share a file
  const isSolved = (exercise) => answers[exercise.name]?.passed; // at its latest check
  const text = textOf(exercise);
  const choose = (name) => (setChosen(name), put("", { last: name }));

  async function check() {
    if (feedback.running) return;
    setFeedback({ name, running: true, text: "Checking…" });
    const result = await python
      .call("homework.check", name, text)
      .catch((error) => ({ text: error.message }));
    put(name, { passed: Boolean(result.passed) });
    setFeedback({ name, passed: Boolean(result.passed), text: String(result.text) });
  }
  function download() {
    const files = {
      ...course.files,
      ...Object.fromEntries(course.exercises.map((e) => [e.file, textOf(e)])),
    };
    const entries = Object.entries(files).map(([path, text]) => [
      `homework/${path}`,
      strToU8(text),
    ]);
    save("homework.zip", zipSync(Object.fromEntries(entries)));
  }
  const option = (e) => (
    <option value={e.name}>
      {isSolved(e) ? "✓ " : ""}
      {e.title}
    </option>
  );
  const next = course.exercises[course.exercises.indexOf(exercise) + 1];

  return (
    <main class="workbench exercises" hidden={!active}>
      <div class="toolbar">
        <div class="field">
          <label for="exercise">Exercise</label>
          <select id="exercise" value={name} onChange={(event) => choose(event.target.value)}>
            {Object.entries(course.tracks).map(([track, title]) => (
              <optgroup label={title}>
                {course.exercises.filter((e) => e.track === track).map(option)}
              </optgroup>
            ))}
          </select>
        </div>
        <div class="row">
          <button class="primary" disabled={feedback.running} onClick={check}>
            Check
          </button>
          <button disabled={!feedback.running} onClick={() => python.stop()}>
            Stop
          </button>
          <button disabled={!next} onClick={() => choose(next.name)}>
            Next
          </button>
          <span class="counter">
            {course.exercises.filter(isSolved).length} of {course.exercises.length} solved
          </span>
        </div>
        <div class="row end">
          <button
            disabled={text === exercise.starter}
            onClick={() =>
              confirm(`Replace your text in ${file} with the starter?`) &&
              put(file, { text: undefined })
            }
          >
            Restore
          </button>
          <button onClick={download}>Download answers</button>
        </div>
      </div>
      <section class="card source">
        <Editor
          key={file}
          label="Your answer"
          text={text}
          onChange={(text) => put(file, { text })}
          onRun={check}
          landmark={`# Exercise "${name}"`}
        />
        <p class="hint">Ctrl+Enter checks the answer. Esc, then Tab leaves the editor.</p>
      </section>
      <section class="card output">
        <h2>{course.tracks[exercise.track]}</h2>
        <h3>{exercise.title}</h3>
        <p class="task">{exercise.text.replace(FULL_LINE, " ")}</p>
        <Notice text={problem} />
        <div role="status">
          {feedback.name === name && (
            <pre class={feedback.running ? "" : feedback.passed ? "passed" : "error"}>
              {feedback.text}
            </pre>
          )}
        </div>
        <Progress python={python} />
      </section>
    </main>
  );
}
