// The network's panel: its neurons and weights, its loss, and what `diagnose` finds.
import * as d3 from "d3";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { colour, short, useSize } from "./parts.jsx";
import { Axes } from "./plane.jsx";

// From blue through white to orange, each as the four bytes of a pixel.
const SHADES = d3
  .quantize(d3.piecewise([colour(0), "white", colour(1)]), 65)
  .map((c) => d3.rgb(c))
  .map(({ r, g, b }) => r | (g << 8) | (b << 16) | (255 << 24));

/** A canvas that `paint` fills each time it is drawn. A thousand SVG lines would be slow. */
function Canvas({ paint, ...attributes }) {
  const ref = useRef();
  useLayoutEffect(() => {
    const context = ref.current.getContext("2d");
    context.reset();
    paint(context);
  });
  return <canvas ref={ref} {...attributes} />;
}

/** What one neuron responds to: its output over the plane, scaled to its own largest size. */
function Neuron({ values, ...attributes }) {
  const n = Math.sqrt(values.length);
  function paint(context) {
    const [image, largest] = [new ImageData(n, n), d3.max(values, Math.abs) || 1];
    const pixels = Uint32Array.from(
      values,
      (value) => SHADES[Math.round(32 + (27 * value) / largest)],
    );
    image.data.set(new Uint8Array(pixels.buffer));
    context.putImageData(image, 0, 0);
  }
  return <Canvas class="neuron" role="img" width={n} height={n} paint={paint} {...attributes} />;
}

function Diagram({ state, columns }) {
  const [box, { width, height }] = useSize();
  const [[layer, unit], choose] = useState([]);
  const layers = state?.neurons ?? [];
  const pitch = Math.min(64, height / d3.max(layers, (layer) => layer.length));
  const size = Math.min(0.86 * pitch, (0.6 * width) / layers.length);
  const x = (l) => ((l + 0.5) * width) / layers.length;
  const y = (l, j) => height / 2 + (j - (layers[l].length - 1) / 2) * pitch;

  function paintWeights(context) {
    const link = d3.linkHorizontal().context(context);
    context.scale(2, 2); // sharp on a phone
    context.globalAlpha = 0.7;
    const line = (w, l, i, j) => {
      context.beginPath();
      link({ source: [x(l) + size / 2, y(l, i)], target: [x(l + 1) - size / 2, y(l + 1, j)] });
      context.strokeStyle = colour(+(w > 0));
      context.lineWidth = 0.3 + 4 * Math.tanh(Math.abs(w) / 3);
      context.stroke();
    };
    state?.weights.forEach((W, l) =>
      W.forEach((row, i) => row.forEach((w, j) => line(w, l, i, j))),
    );
  }
  const words = (l, j) => {
    if (!l) return `Input: ${columns[j]}`;
    const weights = state.weights[l - 1].map((row) => short(row[j])).join(", ");
    return `Layer ${l}, neuron ${j + 1}: bias ${short(state.biases[l - 1][j])}, weights ${weights}`;
  };
  const neuron = (values, l, j) => (
    <Neuron
      values={values}
      tabIndex={0}
      aria-label={`Layer ${l}, neuron ${j + 1}`}
      onFocus={() => choose([l, j])}
      onBlur={() => choose([])}
      style={`left: ${x(l) - size / 2}px; top: ${y(l, j) - size / 2}px; width: ${size}px`}
    />
  );
  return (
    <>
      <div class="diagram" ref={box}>
        <Canvas class="weights" width={2 * width} height={2 * height} paint={paintWeights} />
        {layers.map((layer, l) => layer.map((values, j) => neuron(values, l, j)))}
      </div>
      <p class="hint caption" role="status">
        {layers[layer]?.[unit] ? (
          words(layer, unit)
        ) : (
          <>
            Lines are weights and squares are outputs, <b style={{ color: colour(0) }}>negative</b>{" "}
            or <b style={{ color: colour(1) }}>positive</b>. Click a neuron for its numbers.
          </>
        )}
      </p>
    </>
  );
}

function Stepper({ what, value, least, most, onChange }) {
  return (
    <span class="stepper">
      <button
        aria-label={`Fewer ${what}`}
        disabled={value <= least}
        onClick={() => onChange(value - 1)}
      >
        −
      </button>
      <b>{value}</b>
      <button
        aria-label={`More ${what}`}
        disabled={value >= most}
        onClick={() => onChange(value + 1)}
      >
        +
      </button>
    </span>
  );
}

function Losses({ history = [] }) {
  const [box, { width, height }] = useSize();
  const x = d3.scaleLinear([0, Math.max(10, history.at(-1)?.[0] ?? 0)], [52, width - 16]);
  const highest = d3.max(history.flatMap((row) => row.slice(1)).filter(Number.isFinite)) || 1;
  const y = d3.scaleLinear([0, highest], [height - 38, 8]).nice(3);
  const curve = (k) =>
    d3
      .line(
        ([step]) => x(step),
        (row) => y(row[k]),
      )
      .defined((row) => Number.isFinite(row[k]))(history);
  return (
    <div class="losses" ref={box}>
      <svg width={width} height={height} role="img" aria-label="The loss at each step">
        <Axes x={x} y={y} names={["step", "loss"]} xTicks={3} yTicks={3} />
        <path class="curve" d={curve(1)} stroke={colour(0)} />
        <path class="curve" d={curve(2)} stroke={colour(1)} stroke-dasharray="6 3" />
      </svg>
    </div>
  );
}

export function NetworkPanel({ settings: { hidden, columns }, change, state }) {
  const resize = (length) => change({ hidden: Array.from({ length }, (_, l) => hidden[l] ?? 4) });
  return (
    <>
      <section class="card grow">
        <header>
          <h2>Network</h2>
          <span>Hidden layers</span>
          <Stepper
            what="hidden layers"
            value={hidden.length}
            least={0}
            most={6}
            onChange={resize}
          />
        </header>
        <div class={hidden.length > 2 ? "layers many" : "layers"}>
          <span>inputs</span>
          {hidden.map((size, l) => (
            <Stepper
              what={`neurons in layer ${l + 1}`}
              value={size}
              least={1}
              most={16}
              onChange={(size) => change({ hidden: hidden.with(l, size) })}
            />
          ))}
          <span>output</span>
        </div>
        <Diagram state={state} columns={columns} />
      </section>
      <section class="card scores">
        <Losses history={state?.history} />
        <table>
          <tr>
            <td />
            <th>loss</th>
            <th>correct</th>
          </tr>
          {state?.measures.map(({ part, loss, accuracy }, k) => (
            <tr id={part}>
              <th>
                <i class={k ? "key dashed" : "key"} style={{ color: colour(k) }} />
                {k ? "test" : "training"}
              </th>
              <td>{d3.format(".4g")(loss)}</td>
              <td>{d3.format(".1~%")(accuracy)}</td>
            </tr>
          ))}
        </table>
        <div class="findings" tabIndex={0}>
          {state?.findings.map(([title, words]) => (
            <p>
              <b>{title}.</b> {words}
            </p>
          ))}
          {state?.findings.length === 0 && (
            <p class="hint">
              <code>diagnose</code> finds no problem.
            </p>
          )}
        </div>
      </section>
    </>
  );
}
