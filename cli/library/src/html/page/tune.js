// The page of a tuning. An error that is not finite is null.

const error = (value) => (value === null ? "overflow" : value === 0 ? "0" : value.toExponential(2));
const precision = (name) => name ?? "source";

/** Two cards side by side. */
function pair() {
  return byId("findings").appendChild(element("div", { className: "pair" }));
}

/** `show` prints a cell, and `tickformat` the scale. */
function drawHeatMap(target, { shape, cells }, show, tickformat) {
  // Element i of n falls in block floor(i × blocks / n).
  const [rows, columns] = [cells.length, cells[0]?.length ?? 0].map((blocks, axis) => {
    return Array.from({ length: blocks + 1 }, (_, block) => Math.ceil((block * shape[axis]) / blocks));
  });
  const span = (edges, block) => `${edges[block]}..${edges[block + 1]}`;
  const place = { type: "heatmap", x: columns, y: rows, hoverongaps: false };
  const hovertext = cells.map((line, row) => line.map((value, column) => {
    return label(show(value), `rows ${span(rows, row)}, columns ${span(columns, column)}`);
  }));
  const finite = {
    ...place,
    z: cells,
    zmin: 0,
    zmax: most([0, ...cells.flat()]) || 1,
    hovertext,
    colorscale: [[0, "#fff8e6"], [0.35, "#f9c260"], [0.7, "#dd5a2c"], [1, "#6d1230"]],
    colorbar: { thickness: 12, outlinewidth: 0, tickformat },
  };
  const overflows = {
    ...place,
    z: cells.map((line) => line.map((value) => (value === null ? 1 : null))),
    hovertext,
    colorscale: [[0, "#000"], [1, "#000"]],
    showscale: false,
  };
  return plot(target, cells.flat().includes(null) ? [finite, overflows] : [finite], {
    height: 380,
    xaxis: { title: "column", showgrid: false },
    yaxis: { title: "row", showgrid: false, autorange: "reversed" },
  });
}

/** A logarithmic scale has no place for no error or for overflow, so each gets a row at an end. */
function errorScale(errors) {
  const powers = errors.filter((value) => value > 0).map(Math.log10);
  const [low, high] = powers.length ? [Math.floor(least(powers)), Math.ceil(most(powers))] : [-1, 0];
  const step = Math.max(1, Math.ceil((high - low) / 8));
  const ticks = [[low - step, "exact"]];
  for (let power = low; power <= high; power += step) ticks.push([power, `1e${power}`]);
  if (errors.includes(null)) ticks.push([high + step, "overflow"]);
  return {
    place: (value) => (value === null ? high + step : value === 0 ? low - step : Math.log10(value)),
    axis: {
      title: "relative error",
      tickvals: ticks.map(([power]) => power),
      ticktext: ticks.map(([, text]) => text),
      range: [low - 1.4 * step, Math.max(high, ticks.at(-1)[0]) + 0.4 * step],
    },
  };
}

function drawTradeOff(target, { curve, random, max_error, source_cycles }) {
  const chance = random ? [{ name: "at random", cycles: random.cycles, error: random.held_out_error }] : [];
  const { place, axis } = errorScale([max_error, ...[...curve, ...chance].map((plan) => plan.error)]);
  const dots = (name, plans, marker, more = {}) => ({
    name,
    mode: "markers",
    x: plans.map((plan) => plan.cycles),
    y: plans.map((plan) => place(plan.error)),
    hovertext: plans.map((plan) => label(
      plan.name,
      `${counted(plan.cycles, "cycle")}, ${times(share(source_cycles, plan.cycles))} as fast`,
      `error ${error(plan.error)}`,
    )),
    marker: { size: 9, ...marker },
    cliponaxis: false,
    ...more,
  });
  const uniform = curve.filter((plan) => plan.name !== "mixed");
  const names = { mode: "markers+text", text: uniform.map((plan) => ` ${plan.name}`), textposition: "top right" };
  const ring = { color: colour("green"), symbol: "circle-open", size: 18, line: { width: 2 } };
  const budget = place(max_error);
  return plot(target, [
    dots("one precision", uniform, { color: colour("orange") }, names),
    dots("mixed", curve.filter((plan) => plan.name === "mixed"), { color: colour("blue") }),
    dots("at random, held out", chance, { color: colour("grey"), symbol: "x" }),
    dots("chosen", curve.filter((plan) => plan.chosen), ring),
  ], {
    height: 380,
    shapes: [{
      type: "line", layer: "below", xref: "paper", x0: 0, x1: 1, y0: budget, y1: budget,
      line: { color: colour("green"), width: 1.5, dash: "dash" },
      label: { text: "budget", textposition: "start", yanchor: "bottom", font: { color: colour("green") } },
    }],
    xaxis: { title: "cycles", range: [0, 1.15 * most([...curve, ...chance].map((plan) => plan.cycles))] },
    yaxis: axis,
  });
}

async function drawBudget(name, machine, tuning) {
  const { cycles, source_cycles, uniform, heat_map } = tuning;
  heading(name, `Tuned for ${machine} · checked on ${tuning.held_out}`, [
    ["Cycles", count(cycles), `${count(source_cycles)} in the source's precision`],
    ["Speed-up", times(share(source_cycles, cycles)), tuning.lowered ? "" : "nothing faster meets the budget"],
    ["Error, held out", error(tuning.held_out_error), `${error(tuning.tuning_error)} while tuning`],
    ["Budget", error(tuning.max_error), "relative, in the Frobenius norm"],
    ["Best single precision", uniform?.name ?? "–", uniform ? counted(uniform.cycles, "cycle") : ""],
  ]);
  const [plots, tables] = [pair(), pair()];
  const tradeOff = section(plots, "Error against cycles", "The plans that were run, on the tuning inputs.");
  const caption = "The chosen plan on held-out inputs, by block, relative to the output's root mean square.";
  const map = section(plots, `Error of ${heat_map.array}`, caption);
  section(tables, "Plans", "The chosen one is bold.", table(tuning.curve, [
    { name: "plan", value: (plan) => plan.name, style: "text" },
    { name: "cycles", value: (plan) => plan.cycles, show: count },
    { name: "speed-up", value: (plan) => share(source_cycles, plan.cycles), show: times },
    { name: "error", value: (plan) => plan.error ?? Number.MAX_VALUE, show: (_, plan) => error(plan.error) },
  ], (plan) => plan.chosen));
  const promoted = (columns, { promote_to }) => (columns ? `${count(columns)} to ${precision(promote_to)}` : "–");
  section(tables, "Products", "What the chosen plan does with each.", table(tuning.products, [
    { name: "product", value: (product) => product.layer, show: (layer) => shortened(layer, 44), style: "text" },
    { name: "precision", value: (product) => precision(product.precision), style: "text" },
    { name: "promoted columns", value: (product) => product.promoted_columns, show: promoted },
  ]));
  await drawTradeOff(tradeOff, tuning);
  await drawHeatMap(map, heat_map, error, ".1e");
}

function drawThresholds(target, { points_by_threshold: points }, threshold) {
  const trace = {
    mode: "lines",
    y: points,
    line: { color: colour("blue"), shape: "hv" },
    hovertext: points.map((number, at) => label(counted(number, "point"), `recorded more than ${at} times`)),
  };
  return plot(target, [trace], {
    height: 380,
    hovermode: "x",
    shapes: [{
      type: "line", yref: "paper", x0: threshold, x1: threshold, y0: 0, y1: 1,
      line: { color: colour("green"), width: 1.5, dash: "dash" },
    }],
    xaxis: { title: "record threshold", rangemode: "tozero" },
    yaxis: { title: "points", rangemode: "tozero" },
  });
}

async function drawPoints(name, machine, tuning) {
  const { products, trials, record_threshold } = tuning;
  const total = (key) => count(sum(products.map((product) => product[key])));
  heading(name, `Tuned for ${machine} · checked on ${tuning.held_out}`, [
    ["Points", total("points"), `of ${total("elements")} elements`],
    ["Error threshold", error(tuning.error_threshold), "absolute"],
    ["Record threshold", count(record_threshold), `of ${counted(trials, "trial")}`],
    ["Held out", counted(tuning.held_out_trials, "trial"), ""],
  ]);
  const errors = (name, key) => {
    return { name, value: (row) => row[key] ?? Number.MAX_VALUE, show: (_, row) => error(row[key]) };
  };
  const caption = "On held-out inputs: how often an element passes the threshold, and the error per MAC.";
  section(byId("findings"), "Products", caption, table(products, [
    { name: "array", value: (product) => product.array, style: "text" },
    { name: "precision", value: (product) => product.precision, style: "text" },
    { name: "points", value: (product) => product.points, show: count },
    { name: "a point passes", value: (product) => product.hit_rate, show: percent },
    { name: "any element passes", value: (product) => product.random_hit_rate, show: percent },
    errors("error, none promoted", "basic_error"),
    errors("the points", "error"),
    errors("as many at random", "random_error"),
  ]));
  for (const product of products) {
    const cards = pair();
    const curve = section(cards, `Points of ${product.array}`, "How many each record threshold would select.");
    const map = section(cards, `Errors of ${product.array}`, "How often each block passed the error threshold.");
    await drawThresholds(curve, product, record_threshold);
    await drawHeatMap(map, product.heat_map, percent, ".0%");
  }
}

function draw({ name, machine, tuning }) {
  return (tuning.method === "budget" ? drawBudget : drawPoints)(name, machine, tuning);
}
