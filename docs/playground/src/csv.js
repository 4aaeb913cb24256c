// Reads a table, and takes two columns of numbers and one of labels from it.
import Papa from "papaparse";
import { greatest, mode } from "d3";
import { MOST_CLASSES, MOST_POINTS } from "./settings.js";

export const LARGEST_FILE = 20e6;
const MISSING = /^(|na|n\/a|#n\/a|nan|null|\?)$/i;
// A number with a decimal point or a decimal comma. Digits may be grouped in threes.
const STYLES = {
  ".": /^[-+]?(\d+\.?\d*|\.\d+|[1-9]\d{0,2}([,' ]\d{3})+(\.\d*)?)(e[-+]?\d+)?$/i,
  ",": /^[-+]?(\d+,?\d*|,\d+|[1-9]\d{0,2}([.' ]\d{3})+(,\d*)?)(e[-+]?\d+)?$/i,
};
const plain = (cell) => cell.replace("−", "-").replace(/\s/g, " ");
const marksOf = (cell) => Object.keys(STYLES).filter((mark) => STYLES[mark].test(plain(cell)));
const isNumber = (cell) => marksOf(cell).length > 0;
const filled = (row) => row.cells.filter(Boolean).length;

function refuse(sentence) {
  throw new Error(sentence);
}

/** The rows that are not empty, each with its number in the file. */
function parse(text, delimiter, preview) {
  const { data, errors } = Papa.parse(text, { delimiter, preview });
  const rows = data.map((cells, i) => ({ number: i + 1, cells: cells.map((c) => c.trim()) }));
  return { delimiter, errors, rows: rows.filter(filled) };
}

/** The names of the columns, and the rows below them. Titles above the names are left out. */
export function readTable(text) {
  if (/[\0-\x08]/.test(text)) refuse("This is not text in UTF-8. Save the table as “CSV UTF-8”.");
  text = text.replace(/\r\n?/g, "\n");
  // A comma may also be a decimal mark, so it is the last choice.
  const samples = [";", "\t", "|", ","].map((delimiter) => parse(text, delimiter, 100));
  const wide = ({ rows }) => rows.filter(({ cells }) => cells.length >= 3).length;
  const best = greatest(samples, wide);
  if (!wide(best))
    refuse("The file needs three columns, with commas, semicolons or tabs between them.");
  const { rows, errors, delimiter } = parse(text, best.delimiter);
  if (errors.length) refuse(`Row ${errors[0].row + 1} has a quotation mark without its partner.`);

  const width = mode(rows.map(({ cells }) => cells.length).filter((length) => length >= 3));
  const first = rows.findIndex(
    ({ cells }) => cells.length >= 3 && cells.filter(isNumber).length >= 2,
  );
  if (first < 0) refuse("The file needs two columns of numbers, but no row has two numbers.");
  const above = rows.slice(0, first).filter((row) => filled(row) >= 3 && !row.cells.some(isNumber));
  const header = greatest(above.reverse(), ({ cells }) => new Set(cells.filter(Boolean)).size);
  const body = rows.slice(rows.indexOf(header) + 1);
  if (body.length > MOST_POINTS) {
    refuse(`The file has ${body.length.toLocaleString("en")} rows. The limit is 5,000.`);
  }
  const length = Math.max(width, header?.cells.length ?? 0);
  const long = body.find(({ cells }) => cells.slice(header?.cells.length ?? width).some(Boolean));
  if (long) {
    refuse(
      `Row ${long.number} has more cells than there are columns. Quote any cell that holds “${delimiter}”.`,
    );
  }
  const names = Array.from(
    { length },
    (_, j) => header?.cells[j]?.slice(0, 200) || `column ${j + 1}`,
  );
  return { names, body, delimiter, header };
}

const column = (table, j) =>
  table.body.map(({ cells }) => cells[j] ?? "").filter((c) => !MISSING.test(c));

/** A first choice of [x₁, x₂, label]: the label is the last column with few values. */
export function guessColumns(table) {
  const all = table.names.map((name, j) => ({ name, j, cells: column(table, j) }));
  const used = all.filter(({ cells }) => cells.length);
  const kinds = ({ cells }) => new Set(cells).size;
  const few = used.filter(
    (c) => kinds(c) > 1 && kinds(c) <= Math.min(MOST_CLASSES, c.cells.length - 1),
  );
  const label = few.findLast((c) => !c.cells.some(isNumber)) ?? few.at(-1) ?? all.at(-1);
  const numeric = used.filter(
    (c) => c !== label && c.cells.filter(isNumber).length > c.cells.length / 2,
  );
  const counts = ({ cells }) => cells.slice(0, 5).every((cell, i) => +cell === +cells[0] + i); // a row number
  const order = new Set([...numeric.filter((c) => !counts(c)), ...numeric, ...all]);
  order.delete(label);
  return [...[...order].slice(0, 2), label].map(({ j }) => j);
}

/** The decimal mark of the chosen columns. It is never guessed. */
function decimalMark(table, rows, chosen) {
  const cells = rows.flatMap((row) => chosen.map((j) => ({ row, j, text: row.cells[j] })));
  const place = ({ row, j, text }) =>
    `“${text.slice(0, 40)}” in row ${row.number} of “${table.names[j]}”`;
  const bad = cells.find(({ text }) => !isNumber(text));
  if (bad) refuse(`${place(bad)} is not a number. Correct it, or pick another column.`);
  const [point, comma] = [".", ","].map((mark) =>
    cells.find(({ text }) => marksOf(text).join("") === mark),
  );
  if (point && comma)
    refuse(`${place(point)} has a decimal point, but ${place(comma)} has a decimal comma.`);
  const doubtful = cells.find(({ text }) => (table.delimiter === ";" ? /[.,]/ : /,/).test(text));
  if (!point && !comma && doubtful) {
    refuse(
      `${place(doubtful)} may have decimals or thousands. Save it without a thousands mark, or with a fourth decimal.`,
    );
  }
  return comma ? "," : ".";
}

/** The settings for the chosen columns [x₁, x₂, label], and a sentence on what was read. */
export function takeColumns(table, chosen) {
  const [a, b, label] = chosen;
  const isWhole = ({ cells }) => chosen.every((j) => !MISSING.test(cells[j] ?? ""));
  const rows = table.body.filter(isWhole);
  if (!rows.length) refuse("No row has a value in all three of these columns.");
  const mark = decimalMark(table, rows, [a, b]);
  const value = (cell) =>
    +plain(cell)
      .replace(mark === "." ? /[,' ]/g : /[.' ]/g, "")
      .replace(",", ".");
  // 1 and 1.0 are one class.
  const labelOf = ({ cells }) =>
    /^[-+]?\d+([.,]0+)?$/.test(cells[label])
      ? `${parseInt(cells[label])}`
      : cells[label].normalize();
  const classes = [...new Set(rows.map(labelOf))].sort((p, q) => p - q || p.localeCompare(q, "en"));
  if (classes.length < 2 || classes.length > MOST_CLASSES) {
    refuse(
      `The label “${table.names[label]}” needs 2 to ${MOST_CLASSES} different values, but has ${classes.length}.`,
    );
  }
  if (classes.join().includes("\ufffd"))
    refuse("The labels are not in UTF-8. Save the table as “CSV UTF-8”.");
  const points = rows.map((row) => [
    value(row.cells[a]),
    value(row.cells[b]),
    classes.indexOf(labelOf(row)),
  ]);
  const huge = points.findIndex((point) => point.some((x) => Math.abs(x) > 1e15));
  if (huge >= 0) refuse(`Row ${rows[huge].number} has a number beyond ±1e15. Rescale its column.`);
  const skipped = table.body.filter((row) => !isWhole(row));
  const gaps = skipped.length
    ? ` Left out ${skipped.length} with a missing value, first row ${skipped[0].number}.`
    : "";
  return {
    points,
    classes: classes.map((name) => name.slice(0, 200)),
    columns: [table.names[a], table.names[b]],
    note: `Read ${rows.length} rows${table.header ? "" : ", and found no column names"}.${gaps}`,
  };
}
