// The points and the model's regions, with editing by mouse, touch and keyboard.
import * as d3 from "d3";
import { useMemo, useRef, useState } from "preact/hooks";
import { colour, short, useSize } from "./parts.jsx";

// Each class has its polygon, as in the library's plots: the corners, and the first one's angle.
// prettier-ignore
const SHAPES = [[16, 0], [3, 0], [4, 45], [4, 0], [3, 180], [5, 0], [6, 0], [3, 270], [3, 90], [5, 180]];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const MARGIN = { left: 52, right: 6, top: 6, bottom: 40 };

function mark(k, size, x = 0, y = 0) {
  const [n, degrees] = SHAPES[k] ?? SHAPES[0];
  const corner = (i) =>
    d3.pointRadial(2 * Math.PI * (i / n + degrees / 360), size * (0.9 + 1.2 / n));
  return `M${d3
    .range(n)
    .map(corner)
    .map(([a, b]) => [(x + a).toFixed(1), (y + b).toFixed(1)])}Z`;
}

export function Marker({ k, hollow }) {
  return (
    <svg class="marker" viewBox="-7 -7 14 14" aria-hidden="true">
      <path d={mark(k, 4.8)} fill={hollow ? "white" : colour(k)} stroke={colour(k)} />
    </svg>
  );
}

/** The outline of where `field`, a square grid of values, is at least `level`. */
function outline(field, level, side) {
  const n = Math.sqrt(field.length);
  const at = (i) => ((i - 0.5) / (n - 1)) * side; // d3 puts a value in the middle of its cell
  const project = d3.geoTransform({
    point(i, j) {
      this.stream.point(at(i), side - at(j));
    },
  });
  return d3.geoPath(project).digits(1)(d3.contours().size([n, n]).contour(field, level));
}

function Regions({ model, state, side }) {
  const levels = { network: [0.5, 1, 2, 4], svm: [1], perceptron: [] }[model];
  const regions = state.regions.map(([k, field]) => ({
    fill: colour(k),
    edge: outline(field, 0, side),
    bands: levels.map((level) => outline(field, level, side)),
  }));
  return (
    <g>
      {regions.map(({ fill, edge, bands }) => (
        <g fill={fill}>
          <path d={edge} fill-opacity={{ network: 0.05, svm: 0.06, perceptron: 0.16 }[model]} />
          {bands.map((d) => (
            <path d={d} class={`band ${model}`} stroke={fill} />
          ))}
        </g>
      ))}
      {state.update && <path class="before" d={outline(state.update.field, 0, side)} />}
      {regions.map(({ edge }) => (
        <path class="boundary" d={edge} />
      ))}
    </g>
  );
}

export function Axes({ x, y, names, xTicks = 6, yTicks = 6 }) {
  const [[left, right], [bottom, top]] = [x.range(), y.range()];
  function label(scale, count) {
    const size = d3.max(scale.domain(), Math.abs);
    return scale.tickFormat(count, size >= 1e4 || size < 0.01 ? "~s" : "~f");
  }
  const clipped = names.map((name) => (name.length > 36 ? `${name.slice(0, 35)}…` : name));
  return (
    <g class="axes">
      <path d={`M${left},${top}V${bottom}H${right}`} />
      {x.ticks(xTicks).map((t) => (
        <text x={x(t)} y={bottom + 16} text-anchor="middle">
          {label(x, xTicks)(t)}
        </text>
      ))}
      {y.ticks(yTicks).map((t) => (
        <text x={left - 6} y={y(t) + 4} text-anchor="end">
          {label(y, yTicks)(t)}
        </text>
      ))}
      <text class="name" x={(left + right) / 2} y={bottom + 34} text-anchor="middle">
        {clipped[0]}
      </text>
      <text
        class="name"
        transform={`translate(${left - 40},${(top + bottom) / 2})rotate(-90)`}
        text-anchor="middle"
      >
        {clipped[1]}
      </text>
    </g>
  );
}

/** `tool` is "move", "remove", or the class of the points to add. */
export function Plane({ points, view, model, state, columns, tool, onEdit }) {
  const [box, { width, height }] = useSize();
  const side = Math.max(
    50,
    Math.min(width - MARGIN.left - MARGIN.right, height - MARGIN.top - MARGIN.bottom),
  );
  const [x, y] = [d3.scaleLinear(view[0], [0, side]), d3.scaleLinear(view[1], [side, 0])];
  const held = useRef(-1); // the point that is being moved
  const [cursor, setCursor] = useState([0.5, 0.5]); // the keyboard's, in shares of the side

  function place([px, py]) {
    const rounded = (scale, pixel) => {
      const digits = Math.ceil(-Math.log10(Math.abs(scale.invert(1) - scale.invert(0))));
      return +scale
        .invert(Math.max(0, Math.min(side, pixel)))
        .toFixed(Math.max(0, Math.min(100, digits)));
    };
    return [rounded(x, px), rounded(y, py)];
  }
  function press([px, py], reach) {
    const distance = ([a, b]) => Math.hypot(x(a) - px, y(b) - py);
    const i = d3.minIndex(points, distance);
    if (typeof tool === "number") onEdit([...points, [...place([px, py]), tool]]);
    else if (i < 0 || distance(points[i]) > reach) return;
    else if (tool === "remove") onEdit(points.toSpliced(i, 1));
    else held.current = i;
  }
  function drag(pixel) {
    const i = held.current;
    if (points[i]) onEdit(points.with(i, [...place(pixel), points[i][2]]));
  }
  const drop = () => (held.current = -1);
  const pixelOf = (event) => d3.pointer(event, event.currentTarget);
  const pointer = {
    onPointerDown(event) {
      if (tool === "move") press(pixelOf(event), 24);
      if (held.current >= 0) event.currentTarget.setPointerCapture(event.pointerId);
    },
    onClick: (event) => tool !== "move" && press(pixelOf(event), 24),
    onPointerMove: (event) => event.buttons && drag(pixelOf(event)),
    onPointerUp: drop,
    onPointerCancel: drop,
  };
  function onKeyDown(event) {
    const arrow = ARROWS[event.key];
    if (!arrow && event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    let next = cursor.map((share, i) => Math.max(0, Math.min(1, share + (arrow?.[i] ?? 0) / 40)));
    if (arrow) drag(next.map((share) => share * side));
    else if (held.current >= 0) drop();
    else
      press(
        next.map((share) => share * side),
        Infinity,
      );
    const point = points[held.current];
    if (point && !arrow) next = [x(point[0]) / side, y(point[1]) / side];
    setCursor(next);
  }

  const marks = useMemo(() => {
    const [hollow, size] = [new Set(state?.heldOut), points.length > 600 ? 2.6 : 4.6];
    return points.map(([a, b, k], i) => (
      <path
        d={mark(k, hollow.has(i) ? 0.8 * size : size, x(a), y(b))}
        class={hollow.has(i) ? "point hollow" : "point"}
        color={colour(k)}
      />
    ));
  }, [points, String(view), side, String(state?.heldOut)]);
  const regions = useMemo(
    () => state && <Regions model={model} state={state} side={side} />,
    [state, side],
  );
  const ring = (i, r, words) =>
    points[i] && (
      <circle class="ring" cx={x(points[i][0])} cy={y(points[i][1])} r={r}>
        <title>{words}</title>
      </circle>
    );

  return (
    <div
      class={`plane ${typeof tool === "number" ? "add" : tool}`}
      ref={box}
      onTouchMove={(event) => held.current >= 0 && event.preventDefault()}
    >
      <svg
        width={side + MARGIN.left + MARGIN.right}
        height={side + MARGIN.top + MARGIN.bottom}
        tabIndex={0}
        role="application"
        aria-label="The points. The arrow keys move a cursor, and Enter uses the tool there."
        onKeyDown={onKeyDown}
        onBlur={drop}
      >
        <g transform={`translate(${MARGIN.left},${MARGIN.top})`} {...pointer}>
          <svg width={side} height={side}>
            <rect class="paper" width={side} height={side} />
            {regions}
            <g>{marks}</g>
            {state?.support?.map(([i, alpha]) =>
              ring(i, 7 + 5 * Math.sqrt(alpha / state.support[0][1]), `α = ${short(alpha)}`),
            )}
            {state?.update && ring(state.update.row, 12, "The example of this update")}
            <path
              class="cursor"
              d="M-12,0H12M0,-12V12"
              transform={`translate(${cursor[0] * side},${cursor[1] * side})`}
            />
          </svg>
          <Axes x={x} y={y} names={columns} />
        </g>
      </svg>
    </div>
  );
}
