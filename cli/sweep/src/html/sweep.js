// The page of a sweep. A group is the points that do the same work, and so share a front.

/** For the values of a key. They are no unit's colours. */
const SHADES = ["#d9b310", "#8a8f2a", "#a0522d", "#d12f2f", "#7a2048", "#4b5ba6", "#2f6f73"];

const settings = (keys, { values }) => keys.map((key, index) => `${key}=${values[index]}`);

function keyColumns(keys) {
  return keys.map((name, index) => ({ name, value: (point) => point.values[index], style: "text" }));
}

/** A group's name has the values that tell it from the other groups of its workload. */
function groupName(group, { keys, groups }) {
  const others = groups.filter((other) => other !== group && other.workload === group.workload);
  const held = ({ points }, index) => {
    return points.every(({ values }) => values[index] === points[0].values[index]) && points[0].values[index];
  };
  const telling = settings(keys, group.points[0]).filter((_, index) => {
    return held(group, index) && others.some((other) => held(other, index) !== held(group, index));
  });
  return [shortened(group.workload, 60), ...telling].join(" ");
}

/** Time against `cost`. The line joins the points that are best in these two alone. */
function drawFront(target, points, keys, { shade, fill }, title, cost) {
  const milliseconds = (point) => point.seconds * 1e3;
  const shown = points.filter((point) => cost(point) > 0 && point.seconds > 0);
  const place = (some) => ({ x: some.map(cost), y: some.map(milliseconds) });
  const stairs = [];
  for (const point of shown.toSorted((a, b) => cost(a) - cost(b) || a.seconds - b.seconds)) {
    if (!(stairs.at(-1)?.seconds <= point.seconds)) stairs.push(point);
  }
  const line = { color: colour("grey"), width: 1, shape: "hv" };
  const names = [...new Set(points.map(shade))].sort(new Intl.Collator("en", { numeric: true }).compare);
  const dots = names.map((name, index) => {
    const some = shown.filter((point) => shade(point) === name).reverse();
    return {
      ...place(some),
      name: plain(shortened(name, 24)),
      mode: "markers",
      marker: {
        color: fill(name, index),
        size: some.map((point) => (point.pareto ? 11 : 5)),
        opacity: some.map((point) => (point.pareto ? 1 : 0.5)),
        line: { color: colour("card"), width: some.map((point) => Number(point.pareto)) },
      },
      hovertext: some.map((point) => label(
        `${counted(point.cycles, "cycle")}, ${energy(point.energy)}, ${area(point.area)}, ${power(point.power)}`,
        ...settings(keys, point),
        `bottleneck ${point.bottleneck}`,
      )),
    };
  });
  const range = (values) => (values.length ? values : [1]);
  return plot(target, [{ ...place(stairs), mode: "lines", line, showlegend: false }, ...dots], {
    height: 420,
    showlegend: names.length <= SHADES.length,
    xaxis: logAxis(title, range(shown.map(cost))),
    yaxis: logAxis("time (ms)", range(shown.map(milliseconds))),
  });
}

function drawTables({ keys, notes, failures, infeasible }, group) {
  const findings = byId("findings");
  findings.replaceChildren();
  const flat = notes.filter(([workload]) => workload === group?.workload);
  if (flat.length) {
    const items = flat.map(([, text]) => element("li", {}, text));
    section(findings, "Where more gains nothing", "", element("ul", {}, ...items));
  }
  const part = (shown, all) => (shown.length < all ? `${count(shown.length)} of ${count(all)} are shown. ` : "");
  if (group) {
    const caption = `${part(group.points, group.count)}The front is bold. Click a heading to sort.`;
    section(findings, "Points", caption, table(group.points.toSorted((a, b) => b.pareto - a.pareto || a.seconds - b.seconds), [
      ...keyColumns(keys),
      { name: "cycles", value: (point) => point.cycles, show: count },
      { name: "energy", value: (point) => point.energy, show: energy },
      { name: "area", value: (point) => point.area, show: area },
      { name: "power", value: (point) => point.power, show: power },
      { name: "on chip", value: (point) => point.bytes, show: bytes },
      { name: "utilisation", value: (point) => point.utilisation, show: percent, bar: (point) => point.utilisation },
      { name: "bottleneck", value: (point) => point.bottleneck, style: "text" },
    ], (point) => point.pareto));
  }
  if (failures.length) {
    section(findings, "Infeasible", part(failures, infeasible), table(failures, [
      { name: "workload", value: (point) => point.workload, style: "text" },
      ...keyColumns(keys),
      { name: "reason", value: (point) => point.reason, hint: (point) => point.reason, style: "text" },
    ]));
  }
}

function draw(data) {
  const { workloads, machine, keys, groups, infeasible } = data;
  const total = (key) => sum(groups.map((group) => group[key]));
  heading(workloads.join(", "), `Swept on ${machine} over ${keys.join(", ")}`, [
    ["Points", count(total("count") + infeasible), counted(workloads.length, "workload")],
    ["On the Pareto front", count(total("front")), "in time, energy and area"],
    ["Infeasible", count(infeasible), ""],
  ]);
  const offer = (id, names) => byId(id).append(...names.map((name) => element("option", {}, name)));
  offer("group", groups.map((group) => groupName(group, data)));
  offer("shade", ["bottleneck", ...keys]);
  const show = async () => {
    const [group, key] = [groups[byId("group").selectedIndex], byId("shade").selectedIndex - 1];
    drawTables(data, group);
    if (!group) return;
    const shading = key < 0
      ? { shade: (point) => point.bottleneck, fill: unitColour }
      : { shade: (point) => point.values[key], fill: (_, index) => SHADES[index % SHADES.length] };
    byId("front-card").hidden = false;
    await drawFront(byId("by-area"), group.points, keys, shading, "area (mm²)", (point) => point.area);
    await drawFront(byId("by-energy"), group.points, keys, shading, "energy (µJ)", (point) => point.energy / 1e6);
  };
  byId("group").onchange = byId("shade").onchange = show;
  return show();
}
