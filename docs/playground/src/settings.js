// The settings of the Train tab. Python checks their values, and words what is wrong.

export const MOST_POINTS = 5000;
export const MOST_CLASSES = 10;

export const DEFAULTS = {
  model: "network",
  data: "circles",
  n: "200",
  noise: "0.08",
  seed: "0",
  standardise: false,
  points: [], // [x₁, x₂, class] for the data set "own"
  view: null,
  columns: ["x₁", "x₂"],
  classes: [],
  positive: "1",
  hidden: [6, 4],
  activation: "tanh",
  optimizer: "Adam",
  lr: "0.03",
  batch: "16",
  penalty: "none",
  strength: "0.001",
  rate: "0.5",
  kernel: "rbf",
  C: "10",
  gamma: "1",
  degree: "2",
};

const isText = (value) => typeof value === "string" && value.length <= 200;
const isNumber = (value) => typeof value === "number" && Math.abs(value) <= 1e16;
const listOf =
  (test, least, most = least) =>
  (list) =>
    Array.isArray(list) && list.length >= least && list.length <= most && list.every(test);
const SHAPES = {
  model: (name) => ["network", "perceptron", "svm"].includes(name),
  standardise: (value) => typeof value === "boolean",
  points: listOf(
    (p) => listOf(isNumber, 3)(p) && p[2] in COLOURS && p[2] < MOST_CLASSES,
    0,
    MOST_POINTS,
  ),
  view: (view) =>
    !view || listOf((ends) => listOf(isNumber, 2)(ends) && ends[0] < ends[1], 2)(view),
  columns: listOf(isText, 2),
  classes: listOf(isText, 0, MOST_CLASSES),
  hidden: listOf(isNumber, 0, 6),
};

/** The settings in a link, or null if one of them has the wrong shape. */
export function fromLink(state) {
  const keys = Object.keys(DEFAULTS).filter((key) => key in state);
  if (!keys.every((key) => (SHAPES[key] ?? isText)(state[key]))) return null;
  return {
    ...structuredClone(DEFAULTS),
    ...Object.fromEntries(keys.map((key) => [key, state[key]])),
  };
}

export const className = (settings, k) =>
  k === "rest" ? "the rest" : (settings.classes[k] ?? `class ${k}`);
