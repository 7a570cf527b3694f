// Numbers, headings and tables. Strings enter the document as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const least = (numbers) => numbers.reduce((a, b) => Math.min(a, b), Infinity);
const most = (numbers) => numbers.reduce((a, b) => Math.max(a, b), -Infinity);
const share = (part, whole) => (whole ? part / whole : 0);

const count = (number) => Math.round(number).toLocaleString("en-US");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const percent = (fraction) => `${(100 * fraction).toFixed(1)}%`;
const rounded = (number) => (number < 1000 ? String(Number(number.toPrecision(3))) : count(number));
const times = (ratio) => `${ratio.toFixed(2)}×`;
const bytes = (number) => scaled(number, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);
const energy = (picojoules) => scaled(picojoules, 1000, ["pJ", "nJ", "µJ", "mJ", "J"]);
const area = (mm2) => `${rounded(mm2)} mm²`;
const power = (watts) => scaled(watts * 1e6, 1000, ["µW", "mW", "W", "kW"]);
const duration = (seconds) => scaled(seconds * 1e9, 1000, ["ns", "µs", "ms", "s"]);

function scaled(value, step, units) {
  const unit = units.findLastIndex((_, power) => power === 0 || value >= step ** power);
  return `${rounded(value / step ** unit)} ${units[unit]}`;
}

/** The end stays, since it tells a network's layers apart. */
function shortened(name, width) {
  const characters = [...name];
  return characters.length > width ? `…${characters.slice(1 - width).join("")}` : name;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children) made.append(child);
  return made;
}

/** `figures` are the tiles under the title: each a label, a value and a remark. */
function heading(title, subtitle, figures) {
  document.title = `${title} – tensim`;
  byId("title").textContent = title;
  byId("subtitle").textContent = subtitle;
  for (const [label, ...lines] of figures) {
    const values = lines.map((line) => element("dd", {}, line));
    byId("figures").append(element("div", {}, element("dt", {}, label), ...values));
  }
}

/**
 * A table that sorts by the heading that is clicked. A column has a `name` and a `value(row)`,
 * which is null where there is none. It may have `show(value, row)`, a `style` (a class), a
 * `hint(row)`, and a `bar(row)` from 0 to 1.
 */
function table(rows, columns, isMarked = () => false) {
  const cell = (row, { value, show = String, style = "", hint, bar }) => {
    const content = value(row) === null ? "" : show(value(row), row);
    const made = element("td", { className: bar ? "bar" : style }, content);
    if (hint) made.title = hint(row);
    if (bar) made.style.setProperty("--share", percent(bar(row)));
    return made;
  };
  const lines = rows.map((row) => {
    const cells = columns.map((column) => cell(row, column));
    return { row, line: element("tr", { className: isMarked(row) ? "marked" : "" }, ...cells) };
  });
  const body = element("tbody");
  const fill = (ordered) => ordered.forEach(({ line }) => body.append(line));

  const collator = new Intl.Collator("en", { numeric: true });
  const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);
  const sort = (head, { value, style }) => {
    // Costs are first shown from the largest, and names and places from the first.
    const rising = head.ariaSort ? head.ariaSort === "descending" : Boolean(style);
    heads.forEach((other) => (other.ariaSort = null));
    head.ariaSort = rising ? "ascending" : "descending";
    fill(lines.toSorted((...pair) => {
      const [a, b] = pair.map(({ row }) => value(row));
      if (a === null || b === null) return (a === null) - (b === null);
      return rising ? compare(a, b) : compare(b, a);
    }));
  };
  const heads = columns.map((column) => {
    const button = element("button", { onclick: () => sort(head, column) }, column.name);
    const head = element("th", { className: column.style ?? "", scope: "col" }, button);
    return head;
  });
  fill(lines);
  const head = element("thead", {}, element("tr", {}, ...heads));
  return element("div", { className: "scroll" }, element("table", {}, head, body));
}

