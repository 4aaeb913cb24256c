// The network's panel: its neurons and weights, its loss, and what `diagnose` finds.
import * as d3 from "d3";
import { useLayoutEffect, useRef } from "preact/hooks";
import { colour, short, useSize } from "./parts.jsx";
import { Axes } from "./plane.jsx";

const SHADES = d3.quantize(d3.piecewise([colour(0), "white", colour(1)]), 65).map((c) => d3.rgb(c));

/** What one neuron responds to: its output over the plane, scaled to its own largest size. */
function Neuron({ values, title, ...style }) {
  const ref = useRef();
  const n = Math.sqrt(values.length);
  useLayoutEffect(() => {
    const [image, largest] = [new ImageData(n, n), d3.max(values, Math.abs) || 1];
    values.forEach((value, i) => {
      const { r, g, b } = SHADES[Math.round(32 + (27 * value) / largest)] ?? SHADES[32];
      image.data.set([r, g, b, 255], 4 * i);
    });
    ref.current.getContext("2d").putImageData(image, 0, 0);
  }, [values]);
  return (
    <canvas
      ref={ref}
      width={n}
      height={n}
      title={title}
      role="img"
      aria-label={title}
      style={style}
    />
  );
}

function Diagram({ state, columns }) {
  const [box, { width, height }] = useSize();
  const layers = state?.neurons ?? [];
  const pitch = Math.min(64, height / d3.max(layers, (layer) => layer.length));
  const size = Math.min(0.86 * pitch, (0.6 * width) / layers.length);
  const x = (l) => ((l + 0.5) * width) / layers.length;
  const y = (l, j) => height / 2 + (j - (layers[l].length - 1) / 2) * pitch;
  const link = (l, i, j) =>
    d3.linkHorizontal()({
      source: [x(l) + size / 2, y(l, i)],
      target: [x(l + 1) - size / 2, y(l + 1, j)],
    });
  const weight = (w, l, i, j) => (
    <path
      d={link(l, i, j)}
      stroke={colour(+(w > 0))}
      stroke-width={0.3 + 4 * Math.tanh(Math.abs(w) / 3) || 0}
    >
      <title>{`W${l + 1}[${i}, ${j}] = ${short(w)}`}</title>
    </path>
  );
  const neuron = (values, l, j) => (
    <Neuron
      values={values}
      title={l ? `Layer ${l}, neuron ${j}: bias ${short(state.biases[l - 1][j])}` : columns[j]}
      left={`${x(l) - size / 2}px`}
      top={`${y(l, j) - size / 2}px`}
      width={`${size}px`}
    />
  );
  return (
    <div class="diagram" ref={box}>
      <svg width={width} height={height}>
        {state?.weights.map((W, l) => W.map((row, i) => row.map((w, j) => weight(w, l, i, j))))}
      </svg>
      {layers.map((layer, l) => layer.map((values, j) => neuron(values, l, j)))}
    </div>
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
        <p class="hint">
          A square is a neuron's output over the plane, and a line is a weight:{" "}
          <b style={{ color: colour(0) }}>negative</b>, <b style={{ color: colour(1) }}>positive</b>
          .
        </p>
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
