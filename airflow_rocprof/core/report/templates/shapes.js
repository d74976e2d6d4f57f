// The table of shapes. Only a page of rows is in the document, and text enters it as text, never as markup.

const PAGE_ROWS = 200;
const byId = (id) => document.getElementById(id);

const roundedTo = (digits) => (value) => Number(value.toFixed(digits));
const threeOrAllDigits = (value) => (value < 1000 ? Number(value.toPrecision(3)) : Math.round(value));
const ROUNDINGS = { amount: threeOrAllDigits, bar: threeOrAllDigits, percent: roundedTo(1), change: roundedTo(1) };
const asShown = (column, row) => (ROUNDINGS[column.kind] ?? Number)(column.values[row]);

// A text column stores each distinct text once.
const columns = JSON.parse(byId("shape-data").textContent).map((column) => ({
  ...column,
  indexes: column.values,
  values: column.texts ? column.values.map((index) => column.texts[index]) : column.values,
}));
const allRows = [...columns[0].values.keys()];
const verdicts = columns.find((column) => column.key === "verdict")?.values;
const view = { rows: allRows, sortBy: null, descending: false, choice: "" };

function chosenRows() {
  const tests = filterTests(byId("filter").value);
  const verdict = byId("verdict")?.value;
  if (verdict) tests.push((row) => verdicts[row] === verdict);
  return allRows.filter((row) => tests.every((test) => test(row)));
}

// Sorting

function sorted(rows) {
  if (!view.sortBy) return rows;
  const { values, texts } = view.sortBy;
  const compare = texts ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
  const direction = view.descending ? -1 : 1;
  const isEmpty = (row) => values[row] === null || values[row] === "";
  const filled = rows.filter((row) => !isEmpty(row));
  return filled.sort((a, b) => direction * compare(values[a], values[b])).concat(rows.filter(isEmpty));
}

function sortBy(column, header) {
  view.descending = view.sortBy === column && !view.descending;
  view.sortBy = column;
  for (const other of header.parentElement.children) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", view.descending ? "descending" : "ascending");
  refresh();
}

// Showing

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const oneDecimal = { minimumFractionDigits: 1, maximumFractionDigits: 1 };
const threeDigits = formatter({ minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
const grouped = formatter({ maximumFractionDigits: 0 });
const signed = formatter({ ...oneDecimal, signDisplay: "exceptZero" });
const measured = (value) => (value < 1000 ? threeDigits(value) : grouped(value));
const FORMATS = {
  amount: measured,
  bar: measured,
  percent: (value) => `${value.toFixed(1)}%`,
  change: (value) => `${signed(value).replace("-", "\u2212")}%`,
};

const cellText = (column, row) => (FORMATS[column.kind] ?? String)(asShown(column, row));

function longName(name, short) {
  const details = document.createElement("details");
  details.append(Object.assign(document.createElement("summary"), { textContent: short }), name);
  return details;
}

function fillCell(cell, column, row) {
  const value = column.values[row];
  if (value === null || value === "") return;
  cell.className = column.texts ? column.kind : `number ${column.kind}`;
  cell.textContent = column.texts ? value : cellText(column, row);
  const short = column.short_texts?.[column.indexes[row]];
  if (short && short !== value) cell.replaceChildren(longName(value, short));
  if (column.kind === "bar") cell.style.setProperty("--share", `${(100 * value) / column.largest}%`);
  if (column.key === "verdict" || column.kind === "change") cell.className += ` toned ${verdicts[row]}`;
}

function showMore() {
  const body = byId("shape-rows");
  for (const row of view.rows.slice(body.rows.length, body.rows.length + PAGE_ROWS)) {
    const line = body.insertRow();
    for (const column of columns) fillCell(line.insertCell(), column, row);
  }
  const rest = view.rows.length - body.rows.length;
  byId("more").hidden = rest === 0;
  byId("more").textContent = `Show ${grouped(Math.min(rest, PAGE_ROWS))} more of ${grouped(rest)}`;
}

const choice = () => `${byId("verdict")?.value} ${byId("filter").value}`;

function refresh() {
  view.rows = sorted(chosenRows());
  byId("shape-rows").replaceChildren();
  byId("shape-count").textContent = `${grouped(view.rows.length)} of ${grouped(allRows.length)}`;
  showMore();
  byId("shape-rows").closest(".scroll").scrollTop = 0;
  view.choice = choice();
}

// Exporting

function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  // A spreadsheet runs what starts like a formula, even in quotes. After an apostrophe it is text.
  const text = /^(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])/.test(value) ? `'${value}` : value;
  return `"${text.replaceAll('"', '""')}"`;
}

function download() {
  const header = columns.map((column) => column.label + (/percent|change/.test(column.kind) ? " (%)" : ""));
  const table = [header, ...view.rows.map((row) => columns.map((column) => column.values[row]))];
  const text = table.map((cells) => `${cells.map(csvCell).join(",")}\r\n`).join("");
  // The byte order mark tells Excel that the file is UTF-8.
  const url = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href: url, download: "shapes.csv" }).click();
}

document.querySelectorAll("#shapes th").forEach((header, position) => {
  header.addEventListener("click", () => sortBy(columns[position], header));
});
for (const link of document.querySelectorAll("a[data-verdict]")) {
  link.addEventListener("click", () => {
    byId("filter").value = "";
    byId("verdict").value = link.dataset.verdict;
    refresh();
  });
}
byId("filter").addEventListener("input", refresh);
byId("verdict")?.addEventListener("change", refresh);
byId("more").addEventListener("click", showMore);
byId("download").addEventListener("click", download);
// After Back, the browser fills the filter in again, late and without an event.
addEventListener("pageshow", () => setTimeout(() => view.choice !== choice() && refresh()));
refresh();
