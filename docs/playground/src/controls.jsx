// The settings at the side of the Train tab.
import { useRef, useState } from "preact/hooks";
import { guessColumns, LARGEST_FILE, readTable, takeColumns } from "./csv.js";
import { Notice, NumberField, Select } from "./parts.jsx";
import { className, DEFAULTS } from "./settings.js";

const GENERATED = ["circles", "moons", "spirals", "blobs", "three blobs"];
const GATES = ["and", "or", "xor"].map((name) => [name, `${name.toUpperCase()} gate`]);

export function DataControls({ settings, change, onOwn }) {
  const [loaded, setCsv] = useState({}); // { table, chosen, note, problem, columns }
  const csv = loaded.columns === settings.columns ? loaded : {}; // a link brings other data
  const picker = useRef();
  const bind = (key) => ({ value: settings[key], onChange: (value) => change({ [key]: value }) });

  function take(table, chosen) {
    try {
      const { note, ...data } = takeColumns(table, chosen);
      change({ ...data, data: "own", view: null, standardise: true });
      setCsv({ table, chosen, note, columns: data.columns });
    } catch (error) {
      setCsv({ table, chosen, problem: error.message, columns: settings.columns });
    }
  }
  async function load({ target }) {
    const [file] = target.files;
    try {
      if (file.size > LARGEST_FILE)
        throw new Error("The file is too large. The limit is 20 MB and 5,000 rows.");
      const table = readTable(await file.text());
      take(table, guessColumns(table));
    } catch (error) {
      setCsv({ problem: error.message, columns: settings.columns });
    }
    target.value = ""; // so that the same file, corrected, can be loaded again
  }
  function choose(data) {
    const { points, view, columns, classes, standardise } = DEFAULTS;
    change({ data, points, view, columns, classes, standardise });
    setCsv({});
    if (data === "own") onOwn();
  }

  return (
    <section class="card">
      <h2>Data</h2>
      <Select
        label="Data set"
        options={[...GENERATED, ...GATES, ["own", "your points"]]}
        value={settings.data}
        onChange={choose}
      />
      {GENERATED.includes(settings.data) && (
        <>
          <NumberField label="Points" {...bind("n")} />
          <NumberField label="Noise" {...bind("noise")} />
        </>
      )}
      {csv.table &&
        ["Across", "Up", "Label"].map((label, i) => (
          <Select
            label={label}
            options={[...csv.table.names.entries()]}
            value={csv.chosen[i]}
            onChange={(j) => take(csv.table, csv.chosen.with(i, +j))}
          />
        ))}
      {csv.note && (
        <p class="hint" role="status">
          {csv.note}
        </p>
      )}
      <Notice text={csv.problem} />
      <NumberField label="Seed" {...bind("seed")} />
      <div class="row">
        <button onClick={() => picker.current.click()}>Load CSV</button>
        <input type="file" hidden ref={picker} accept=".csv,.tsv,.txt,text/csv" onChange={load} />
        <label>
          <input
            type="checkbox"
            checked={settings.standardise}
            onChange={(event) => change({ standardise: event.target.checked })}
          />{" "}
          Standardise
        </label>
      </div>
    </section>
  );
}

export function ModelControls({ settings, change, classes }) {
  const bind = (key) => ({ value: settings[key], onChange: (value) => change({ [key]: value }) });
  const { model, kernel, penalty } = settings;
  return (
    <section class="card settings">
      <h2>Settings</h2>
      {model === "network" && (
        <>
          <Select
            label="Activation"
            options={["tanh", "relu", "leaky_relu", "gelu", "sigmoid", "identity"]}
            {...bind("activation")}
          />
          <Select
            label="Optimizer"
            options={["SGD", "momentum", "RMSprop", "Adam"]}
            {...bind("optimizer")}
          />
          <NumberField label="Learning rate" powers={[-4, 1]} {...bind("lr")} />
          <NumberField label="Batch size" {...bind("batch")} />
          <Select label="Penalty" options={["none", "L1", "L2"]} {...bind("penalty")} />
          {penalty !== "none" && (
            <NumberField label="Strength" powers={[-5, 0]} {...bind("strength")} />
          )}
        </>
      )}
      {model === "perceptron" && (
        <NumberField label="Learning rate" powers={[-2, 1]} {...bind("rate")} />
      )}
      {model === "svm" && (
        <>
          <Select label="Kernel" options={["linear", "poly", "rbf"]} {...bind("kernel")} />
          <NumberField label="C" powers={[-2, 3]} {...bind("C")} />
          {kernel !== "linear" && <NumberField label="Gamma" powers={[-2, 2]} {...bind("gamma")} />}
          {kernel === "poly" && <NumberField label="Degree" {...bind("degree")} />}
        </>
      )}
      {model !== "network" && classes.length > 2 && (
        <Select
          label="+1 class"
          options={classes.map((k) => [k, className(settings, k)])}
          {...bind("positive")}
        />
      )}
    </section>
  );
}
