// The page of a run.

/** The causes of stalls that do not come of sharing. */
const OWN_STALLS = ["data", "buffer", "queue"];

const cell = (number) => (number ? count(number) : "–");

function summarise({ name, machine: machineLine, report, bound_by: cause }) {
  const { cycles, lower_bound_cycles: bound, dram, machine, instructions } = report;
  const traffic = dram.read_bytes + dram.write_bytes;
  const uses = Object.entries(report.scratchpads).map(([memory, { peak_bytes, size_bytes }]) => {
    return `${memory} ${bytes(peak_bytes)} of ${bytes(size_bytes)}`;
  });
  const arrays = machine.matrix.count > 1 ? `${machine.matrix.count} × ` : "";
  const array = `${arrays}${machine.matrix.rows} × ${machine.matrix.cols} matrix unit`;
  const executed = counted(instructions.executed, "instruction");
  const given = Object.entries(report.arguments).map(([argument, value]) => `${argument}=${value}`);
  const facts = [machineLine, ...given, array, uses.join(", "), executed];
  if (report.extrapolated_share > 0) {
    facts.push(`${percent(report.extrapolated_share)} of the cycles extrapolated`);
  }
  heading(name, facts.join(" · "), [
    ["Cycles", count(cycles), duration(report.seconds)],
    [
      "Over the lower bound",
      bound ? times(cycles / bound) : "–",
      bound ? `${count(bound)}, set by ${cause}` : "no MACs or traffic",
    ],
    ["Matrix utilisation", percent(report.matrix_utilization), counted(report.macs, "MAC")],
    ["DRAM traffic", bytes(traffic), dram.minimum_bytes ? `${times(traffic / dram.minimum_bytes)} the minimum` : ""],
    ["Energy", energy(report.energy_pj.total), `an estimate; ${power(report.power_w)} in the mean`],
    ["Area", area(report.area_mm2), `an estimate at ${machine.process}`],
  ]);
  byId("verdict").append(element("b", {}, "Bottleneck "), report.verdict);
  byId("verdict").style.borderLeftColor = unitColour(report.bottleneck);
  byId("machine").textContent = JSON.stringify(machine, null, 2);
}

function listTrials({ what_if: trials, what_if_failed: failed = [], area_mm2, energy_pj }) {
  const best = most(trials.map(({ speedup }) => speedup - 1));
  const cost = (name, key, own, show) => {
    const growth = (value) => `${value < own ? "−" : "+"}${Math.round(100 * Math.abs(share(value - own, own)))}%`;
    return { name, value: (trial) => trial[key], show: (value) => `${show(value)} (${growth(value)})` };
  };
  const changes = ({ set }) => set.join(" ");
  const measured = table(trials, [
    { name: "set", value: changes, hint: changes, style: "code" },
    { name: "cycles", value: ({ cycles }) => cycles, show: count },
    { name: "speed-up", value: ({ speedup }) => speedup, show: times, bar: ({ speedup }) => share(Math.max(0, speedup - 1), best) },
    cost("area", "area_mm2", area_mm2, area),
    cost("energy", "energy_pj", energy_pj.total, energy),
  ]);
  const notes = failed.map((trial) => `No result for ${changes(trial)}: ${trial.reason}`);
  if (trials.length + failed.length === 0) notes.push("This run waits for nothing that can be doubled.");
  byId("what-if").hidden = false;
  byId("what-if").append(trials.length ? measured : "", ...notes.map((note) => element("p", {}, note)));
}

function drawStalls(report, states) {
  const { units, core, cycles } = report;
  const rows = Object.entries({ ...units, core });
  const traces = states.map((state) => {
    const spent = rows.map(([, { busy, stalls }]) => (state === "busy" ? busy : stalls[state]));
    return {
      type: "bar",
      orientation: "h",
      name: state,
      y: rows.map(([name]) => name),
      x: spent.map((part) => share(part, cycles)),
      hovertext: spent.map((part, row) => {
        return label(`${rows[row][0]}: ${stateName(state)}`, `${count(part)} (${percent(share(part, cycles))})`);
      }),
      ...stateLooks(state, rows.map(([name]) => name)),
    };
  });
  return plot(byId("stalls"), traces, {
    height: 200,
    barmode: "stack",
    bargap: 0.25,
    xaxis: { range: [0, 1], tickformat: ".0%", fixedrange: true },
    yaxis: { autorange: "reversed", fixedrange: true, ticklabelstandoff: 6 },
  });
}

function drawEnergy({ total, ...parts }) {
  const isThere = ([part, picojoules]) => picojoules > 0 || !["l2", "noc"].includes(part);
  const rows = Object.entries(parts).filter(isThere).sort((a, b) => b[1] - a[1]);
  const fill = (part) => (part in RESOURCES ? unitColour(part) : colour(part === "leakage" ? "queue" : "olive"));
  const trace = {
    type: "bar",
    x: rows.map(([part]) => part),
    y: rows.map(([, picojoules]) => picojoules),
    text: rows.map(([, picojoules]) => energy(picojoules)),
    textposition: "outside",
    cliponaxis: false,
    hovertext: rows.map(([part, picojoules]) => label(part, percent(share(picojoules, total)))),
    marker: { color: rows.map(([part]) => fill(part)) },
  };
  return plot(byId("energy"), [trace], {
    height: 160,
    margin: { l: 0, r: 0, t: 22, b: 22 },
    xaxis: { fixedrange: true },
    yaxis: { visible: false, fixedrange: true, rangemode: "nonnegative" },
  });
}

// The columns that layers and their sums share.
function costColumns(rows, cycles) {
  const longest = most(rows.map((row) => row.cycles));
  const used = (fraction) => (fraction ? percent(fraction) : "–");
  return [
    { name: "cycles", value: (row) => row.cycles, show: cell },
    {
      name: "share",
      value: (row) => share(row.cycles, cycles),
      show: percent,
      bar: (row) => share(row.cycles, longest),
    },
    { name: "MACs", value: (row) => row.macs, show: cell },
    { name: "utilisation", value: (row) => row.matrix_utilization, show: used },
    { name: "DRAM", value: ({ dram }) => dram.read_bytes + dram.write_bytes, show: bytes },
    { name: "bandwidth", value: (row) => row.dram_utilization, show: used },
    { name: "energy", value: (row) => row.energy_pj, show: energy },
    { name: "busiest", value: (row) => row.busiest, style: "text" },
  ];
}

function listLayers(layers, cycles) {
  const name = (text, { zoom }) => {
    const shown = shortened(text, 52);
    return zoom ? element("button", { onclick: zoom }, shown) : shown;
  };
  const hint = (layer) => [...new Set([layer.name, ...layer.sources])].join("\n");
  byId("layers").append(table(layers, [
    { name: "#", value: (layer) => layer.index + 1, style: "faint" },
    { name: "layer", value: (layer) => layer.name, show: name, style: "text", hint },
    ...costColumns(layers, cycles),
  ]));
}

function listGroups(title, groups, busiest, cycles) {
  const rows = groups.map((group, index) => ({ ...group, busiest: busiest[index] }));
  byId(`${title}s`).hidden = false;
  byId(`${title}s`).append(table(rows, [
    { name: title, value: (group) => group.name, show: (text) => shortened(text, 52), style: "text" },
    { name: "layers", value: (group) => group.layers, show: cell },
    ...costColumns(rows, cycles),
  ]));
}

function listCores(report, stalls, timeline) {
  const part = (cycles) => (cycles ? percent(share(cycles, report.cycles)) : "–");
  const name = (number) => {
    const onclick = () => timeline.turnTo(number).then(() => byId("timeline-card").scrollIntoView({ block: "nearest" }));
    return timeline?.cores[number] ? element("button", { onclick }, `core ${number}`) : `core ${number}`;
  };
  const busy = (unit) => {
    const value = ({ units }) => units[unit].busy;
    return { name: unit, value, show: part, bar: (row) => share(value(row), report.cycles) };
  };
  const waits = (cause) => ({
    name: `${cause} wait`,
    value: ({ core, units }) => most([core, ...Object.values(units)].map((it) => it.stalls[cause])),
    show: part,
  });
  byId("cores").hidden = false;
  byId("cores").append(table(report.cores.map((core, number) => ({ ...core, number })), [
    { name: "core", value: ({ number }) => number, show: name, style: "text" },
    ...Object.keys(report.units).map(busy),
    ...stalls.filter((cause) => !OWN_STALLS.includes(cause)).map(waits),
    { name: "finished", value: ({ finished }) => finished, show: cell },
  ]));
}

function listSource({ file, rows, abridged }, causes, cycles) {
  const hasLines = rows.some(({ line }) => line > 0);
  const longest = most(rows.map(({ cost }) => cost?.critical ?? 0));
  const cost = (name, read) => ({ name, value: (row) => (row.cost ? read(row.cost) : null), show: cell });
  const columns = [
    {
      ...cost("critical", ({ critical }) => critical),
      show: (critical) => (critical ? percent(share(critical, cycles)) : "–"),
      bar: (row) => share(row.cost?.critical ?? 0, longest),
      hint: (row) => counted(row.cost?.critical ?? 0, "cycle"),
    },
    cost("executed", ({ executed }) => executed),
    cost("busy", ({ busy }) => busy),
    ...causes.map((cause) => cost(cause, ({ stalls }) => stalls[cause])),
    hasLines && { name: "line", value: ({ line }) => line || null, style: "faint" },
    { name: hasLines ? "source" : "layer", value: ({ text }) => text, style: "code" },
  ];
  const caption = `Each ${hasLines ? "line" : "layer"}'s share of the critical path, its instructions, `
    + `and their busy and stalled cycles.${abridged ? " Only the costliest are shown." : ""}`;
  byId("listings").hidden = false;
  section(byId("listings"), file || "Source", caption, table(rows, columns.filter(Boolean)));
}

async function draw(data) {
  const { report, stalls, peaks, timeline: tracks, listings, busiest, busiest_blocks, busiest_kinds } = data;
  const states = ["busy", ...stalls];
  const timeline = tracks && new Timeline(tracks, report, states);
  const layers = report.layers.map((layer, index) => ({
    ...layer,
    index,
    busiest: busiest[index],
    traffic: layer.dram.read_bytes + layer.dram.write_bytes,
    zoom: timeline?.zoomTo(index),
  }));
  summarise(data);
  if (report.what_if) listTrials(report);
  if (report.cores.length > 1) listCores(report, stalls, timeline);
  if (report.blocks.length > 0) listGroups("block", report.blocks, busiest_blocks, report.cycles);
  if (report.kinds.length > 1) listGroups("kind", report.kinds, busiest_kinds, report.cycles);
  listLayers(layers, report.cycles);
  listings.forEach((listing) => listSource(listing, stalls, report.cycles));
  await timeline?.draw();
  await drawRoofline(layers, peaks, report.cycles);
  await drawStalls(report, states);
  await drawEnergy(report.energy_pj);
}
