// The words of the table's filter, as tests of a row. What a cell shows, typed or pasted, finds its row.

const COMPARISONS = {
  "=": (a, b) => a === b,
  "<": (a, b) => a < b,
  ">": (a, b) => a > b,
  "<=": (a, b) => a <= b,
  ">=": (a, b) => a >= b,
};

// NaN for anything but a figure such as 4096, 1,234, +62.5% or one with the table's minus sign.
const figureOf = (word) => Number(word.replace("\u2212", "-").replace(/,|%$/g, "") || NaN);

function figureTest(column, operator, limit) {
  const holds = (value) => COMPARISONS[operator](value, limit);
  // The CSV has more digits than the table, and either may be pasted.
  const isExact = (row) => operator === "=" && holds(column.values[row]);
  return (row) => column.values[row] !== null && (holds(asShown(column, row)) || isExact(row));
}

function columnHas(column, word) {
  if (!column.texts) {
    if (Number.isNaN(figureOf(word))) return () => false;
    const isEqual = figureTest(column, "=", figureOf(word));
    // A bare 1 does not mean a noise of 1.0%.
    return /^\d+$/.test(word) ? (row) => isEqual(row) && !cellText(column, row).includes(".") : isEqual;
  }
  // Something like "s" or "128" is part of every kernel's name, so it has to be the whole text.
  return textTest(column, /^(\d+|..?)$/.test(word) ? (text) => text === word : containing(word));
}

// A name as the table shortens it has gaps.
const containing = (word) => (text) => word.split("\u2026").every((part) => text.includes(part));

function textTest(column, fits) {
  const matches = column.texts.map((text) => fits(text.toLowerCase()));
  return (row) => matches[column.indexes[row]];
}

function rowTest(word) {
  const [, key, operator, value] = word.match(/^(\w+)(<=|>=|[<>=])=?(.*)$/) ?? [];
  const column = columns.find((candidate) => candidate.key === key);
  if (column && !value) return () => true;
  if (column) return column.texts ? textTest(column, containing(value)) : figureTest(column, operator, figureOf(value));
  const tests = columns.map((each) => columnHas(each, word));
  return (row) => tests.some((test) => test(row));
}

function filterTests(text) {
  const spaced = new RegExp(`\\b(${columns.map((column) => column.key).join("|")})\\s*([<>=]=?)\\s*`, "g");
  const plain = text.toLowerCase().replaceAll("\u2264", "<=").replaceAll("\u2265", ">=").replace(spaced, "$1$2");
  // Brackets go, so that a shape pasted from a message finds itself.
  const words = plain.split(/\s+/).map((word) => word.replace(/^\[|\]$/g, ""));
  return words.filter(Boolean).map(rowTest);
}
