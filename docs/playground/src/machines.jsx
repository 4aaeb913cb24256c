// The panels of the perceptron and the SVM. Every number in them comes from Python.
import { format } from "d3";
import { percent, short } from "./parts.jsx";
import { Marker } from "./plane.jsx";

const vector = (values) => `(${values.map(short).join(", ")})`;
const factor = (value) => (value < 0 ? `(${short(value)})` : short(value));
const signed = format("+d");

function Update({ update: { x, d, lr, score, before, change }, w }) {
  const sum = `${short(before[0])} × ${factor(x[0])} + ${factor(before[1])} × ${factor(x[1])} + ${factor(before[2])}`;
  const lines = [
    ["Example", `x = ${vector(x)}, d = `, signed(d)],
    ["Score", `w·x + b = ${sum} = `, short(score)],
    ["Output", `y = sgn(${short(score)}) = `, `${signed(-d)}, a mistake`],
    ["Error", `ε = d − y = ${d > 0 ? "1 − (−1)" : "−1 − 1"} = `, signed(2 * d)],
    [
      "Change of w",
      `Δw = ${short(lr)} × ${factor(2 * d)} × ${vector(x)} = `,
      vector(change.slice(0, 2)),
    ],
    ["Change of b", `Δb = ${short(lr)} × ${factor(2 * d)} = `, short(change[2])],
    ["New w", `${vector(before.slice(0, 2))} + Δw = `, vector(w.slice(0, 2))],
    ["New b", `${short(before[2])} + Δb = `, short(w[2])],
  ];
  return (
    <table class="working">
      {lines.map(([name, steps, result]) => (
        <tr>
          <th>{name}</th>
          <td>
            {steps}
            <b>{result}</b>
          </td>
        </tr>
      ))}
    </table>
  );
}

export function PerceptronPanel({ state }) {
  return (
    <section class="card grow">
      <h2>The learning rule</h2>
      <p class="formula">w ← w + lr · ε · x &emsp; b ← b + lr · ε</p>
      <p class="hint">
        The output is y = sgn(w·x + b), with sgn(0) = +1. The target is d, and the error is ε = d −
        y. Examples are visited in order, and only a mistake changes w and b. Numbers are rounded.
      </p>
      {state?.update && <Update update={state.update} w={state.w} />}
      {state && !state.update && (
        <p class="empty">
          It starts from w = (0, 0) and b = 0. Press Step for the first update. Learning ends only
          if a line separates the classes, as in blobs and the AND gate.
        </p>
      )}
      {state?.converged && (
        <p class="notice good" role="status">
          Every point is now on its correct side, so learning has ended.
        </p>
      )}
    </section>
  );
}

export function SvmPanel({ state, points }) {
  const figures = state && {
    "support vectors": state.support.length,
    "margin, 2/‖w‖": short(state.margin),
    "bias b": short(state.b),
    correct: format(".1~%")(state.accuracy),
  };
  const row = ([i, alpha, place]) =>
    points[i] && (
      <tr>
        <td>
          <Marker k={points[i][2]} /> {vector(points[i].slice(0, 2))}
        </td>
        <td>
          <i class="bar" style={{ "--share": percent(alpha / state.support[0][1]) }} />{" "}
          {short(alpha)}
          {alpha === state.C && " = C"}
        </td>
        <td>{place}</td>
      </tr>
    );
  return (
    <section class="card grow">
      <h2>The support vectors</h2>
      <p class="formula">f(x) = Σ αᵢ · yᵢ · k(xᵢ, x) + b</p>
      <p class="hint">
        Only the points with α &gt; 0 count in f. Drag a point, and the machine is fitted again.
      </p>
      {state && (
        <>
          <dl class="figures">
            {Object.entries(figures).map(([name, value]) => (
              <div>
                <dt>{name}</dt>
                <dd>{value}</dd>
              </div>
            ))}
          </dl>
          <div class="support" tabIndex={0}>
            <table>
              <tr>
                <th>point</th>
                <th>α</th>
                <th>place</th>
              </tr>
              {state.support.slice(0, 200).map(row)}
            </table>
            {state.support.length > 200 && (
              <p class="hint">These are the 200 with the largest α.</p>
            )}
          </div>
        </>
      )}
    </section>
  );
}
