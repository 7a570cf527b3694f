// The roofline: each layer's rate against its work per DRAM byte, under the machine's peaks.

function rooflinePoint(layer, peaks) {
  const { load, store, ...others } = layer.busy;
  // Work that hid behind another layer was not charged, but it still took time.
  const cycles = most([layer.cycles, load + store, ...Object.values(others)]);
  const work = layer.macs || layer.busy.vector * peaks.vector;
  return { layer, x: work / layer.traffic, y: work / cycles };
}

/** Types of one peak share a roof. */
function roofs(peaks) {
  const rates = new Set(peaks.matrix.map(([, rate]) => rate).filter((rate) => rate > 0));
  const matrix = [...rates].map((rate) => {
    const types = peaks.matrix.filter((peak) => peak[1] === rate).map(([type]) => type);
    return { name: `matrix ${types.join(", ")}`, rate };
  });
  return [...matrix, { name: "vector", rate: peaks.vector }];
}

async function drawRoofline(layers, peaks, cycles) {
  const points = layers
    .map((layer) => rooflinePoint(layer, peaks))
    .filter(({ x, y }) => x > 0 && Number.isFinite(x) && Number.isFinite(y));
  const missing = layers.length - points.length;
  byId("roofline-caption").textContent = [
    "A point is a layer: its area follows its cycles, and its colour is its busiest resource.",
    points.some(({ layer }) => !layer.macs) && "A ring has no MACs, and counts each cycle of a vector lane as one.",
    missing > 0 && `Left out, for want of arithmetic or traffic: ${counted(missing, "layer")}.`,
  ].filter(Boolean).join(" ");

  const ceilings = roofs(peaks);
  const ridges = peaks.dram ? ceilings.map(({ rate }) => rate / peaks.dram) : [1];
  const xs = [...points.map(({ x }) => x), ...ridges];
  const xaxis = logAxis("MACs per DRAM byte", [least(xs) / 2, most(xs) * 2]);
  const [left, right] = xaxis.range.map((power) => 10 ** power);
  const rates = [...points.map(({ y }) => y), ...ceilings.map(({ rate }) => rate)];
  const yaxis = logAxis("MACs per cycle", [least(rates) / 2, most(rates) * 1.3]);

  const line = (x, y) => ({ x, y, mode: "lines", line: { color: colour("grey"), width: 1.5 }, showlegend: false });
  const note = (text, x, y, place) => ({ text, x: Math.log10(x), y: Math.log10(y), showarrow: false, ...place });
  const lines = ceilings.map(({ rate }) => line([peaks.dram ? rate / peaks.dram : left, right], [rate, rate]));
  const annotations = ceilings.map(({ name, rate }, index) => {
    const isSecond = ceilings.findIndex((other) => other.rate === rate) < index;
    return note(`${name}: ${rounded(rate)}`, right, rate, { xanchor: "right", yanchor: isSecond ? "top" : "bottom" });
  });
  if (peaks.dram) {
    const ridge = most(ridges);
    lines.push(line([left, ridge], [left * peaks.dram, ridge * peaks.dram]));
    const x = Math.sqrt(Math.max(left, 10 ** yaxis.range[0] / peaks.dram) * ridge);
    const place = { xanchor: "right", yanchor: "bottom", xshift: -6 };
    annotations.push(note(`DRAM: ${rounded(peaks.dram)} B/cycle`, x, x * peaks.dram, place));
  }

  const longest = most(points.map(({ layer }) => layer.cycles));
  const dots = Object.keys(RESOURCES).map((name) => {
    const own = points.filter(({ layer }) => layer.busiest === name);
    return {
      name,
      mode: "markers",
      x: own.map(({ x }) => x),
      y: own.map(({ y }) => y),
      customdata: own.map(({ layer }) => layer.index),
      hovertext: own.map(({ layer, x, y }) => label(
        layer.name,
        `${rounded(y)} ${layer.macs ? "MACs" : "lane cycles"} a cycle, ${rounded(x)} a byte`,
        `${counted(layer.cycles, "cycle")} (${percent(share(layer.cycles, cycles))})`,
      )),
      marker: {
        color: unitColour(name),
        opacity: 0.7,
        size: own.map(({ layer }) => Math.max(6, 20 * Math.sqrt(share(layer.cycles, longest)))),
        symbol: own.map(({ layer }) => (layer.macs ? "circle" : "circle-open")),
        line: { color: colour("card"), width: own.map(({ layer }) => (layer.macs ? 1 : 2)) },
      },
    };
  });
  const target = byId("roofline");
  await plot(target, [...lines, ...dots], { height: 400, showlegend: true, annotations, xaxis, yaxis });
  target.on("plotly_click", ({ points: [{ customdata }] }) => layers[customdata].zoom?.());
}

