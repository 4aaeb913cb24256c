// The page: three tabs, and the link that carries their state.
import { render } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Code } from "./code.jsx";
import { Exercises } from "./exercises.jsx";
import { linkTo, readLink } from "./link.js";
import { Copy, Dialog, Notice } from "./parts.jsx";
import { DEFAULTS, fromLink } from "./settings.js";
import { Train } from "./train.jsx";

const TABS = { train: "Train", code: "Code", exercises: "Exercises" };
const CARRIES = {
  train: "The link holds the settings and the points, also those from a CSV file.",
  code: "The link holds the program. It runs only when the reader presses Run.",
  exercises: "The link opens this exercise. It does not hold your answer.",
};

function Playground() {
  const [tab, setTab] = useState(null);
  const [settings, setSettings] = useState(DEFAULTS);
  const [incoming, setIncoming] = useState(null);
  const [exercise, setExercise] = useState(null);
  const [problem, setProblem] = useState("");
  const [link, setLink] = useState(null);
  const code = useRef("");
  const visited = useRef(new Set()).current.add(tab); // a tab starts Python when it is first opened

  function follow() {
    const { tab, state, problem } = readLink();
    const shared = state && tab === "train" ? fromLink(state) : undefined;
    setTab(Object.hasOwn(TABS, tab) ? tab : "train");
    setProblem(
      shared === null ? "The settings in this link are damaged, so they were not used." : problem,
    );
    if (shared) setSettings(shared);
    if (typeof state?.code === "string") setIncoming({ from: "From a link", code: state.code });
    if (typeof state?.exercise === "string") setExercise(state.exercise);
  }
  useLayoutEffect(() => {
    follow();
    addEventListener("hashchange", follow);
  }, []);
  function share() {
    try {
      setLink(
        linkTo(
          tab,
          { train: settings, code: { code: code.current }, exercises: { exercise } }[tab],
        ),
      );
    } catch (error) {
      setProblem(error.message);
    }
  }
  function openInCode(code) {
    setIncoming({ from: "From Train", code });
    location.hash = "code";
  }

  return (
    <>
      <header class="top">
        <h1>
          tinygrad_edu <span>playground</span>
        </h1>
        <nav>
          {Object.entries(TABS).map(([key, title]) => (
            <a href={`#${key}`} aria-current={key === tab && "page"}>
              {title}
            </a>
          ))}
        </nav>
        <button class="end" onClick={share}>
          Share
        </button>
      </header>
      <Notice text={problem} />
      {visited.has("train") && (
        <Train active={tab === "train"} {...{ settings, setSettings }} onCode={openInCode} />
      )}
      {visited.has("code") && <Code active={tab === "code"} incoming={incoming} current={code} />}
      {visited.has("exercises") && (
        <Exercises active={tab === "exercises"} chosen={exercise} setChosen={setExercise} />
      )}
      {link && (
        <Dialog small title="Share" actions={<Copy text={link} />} onClose={() => setLink(null)}>
          <p>{CARRIES[tab]}</p>
          <input
            aria-label="Link"
            readOnly
            value={link}
            onFocus={(event) => event.target.select()}
          />
        </Dialog>
      )}
    </>
  );
}

document.documentElement.style.setProperty("--blue", COLOURS[0]);
document.documentElement.style.setProperty("--orange", COLOURS[1]);
document.documentElement.style.setProperty("--green", COLOURS[2]);
render(<Playground />, document.body);
