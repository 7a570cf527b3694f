// The timeline. It is drawn anew at each zoom, so that it never has more bars than can be seen.

/** In the order in which an instruction passes through them. */
const STATES = ["queue", "data", "buffer", "l2", "dram", "noc", "port", "barrier", "busy"];
/** In the order in which they are packed, stacked and listed. */
const STACKED = ["busy", "data", "buffer", "queue", "dram", "l2", "noc", "port", "barrier"];
const stateName = (state) => (state === "busy" ? state : `${state} stall`);

/** The looks of a state's bars, which lie in these `lanes`. Work has no one colour for a legend. */
function stateLooks(state, lanes) {
  if (state !== "busy") return { marker: { color: colour(state) } };
  const colours = Object.fromEntries([...new Set(lanes)].map((lane) => [lane, unitColour(lane)]));
  return { marker: { color: lanes.map((lane) => colours[lane]) }, showlegend: false };
}

/** A lane with more slices in view than this is drawn as so many columns. */
const COLUMNS = 280;
const LANE_HEIGHT = 0.8;

function unpack(rows, labels) {
  let end = 0;
  return rows.map(([gap, length, label, merged, ...cycles]) => {
    end += gap + length;
    const [mnemonic, layer, line] = labels[label];
    const spent = Object.fromEntries(STACKED.map((state, index) => [state, cycles[index] ?? 0]));
    return { start: end - length, end, mnemonic, layer, line, merged, spent };
  });
}

/** An instruction as its states one after another. Merged ones no longer have an order. */
function pieces(slice) {
  if (slice.merged > 1) return [slice];
  let end = slice.start;
  return STATES.filter((state) => slice.spent[state] > 0).map((state) => {
    const cycles = slice.spent[state];
    end += cycles;
    return { ...slice, start: end - cycles, end, spent: { [state]: cycles } };
  });
}

/** Deals the cycles of `parts` out to equal columns. */
function columns(parts, from, to) {
  const width = (to - from) / COLUMNS;
  const all = Array.from({ length: COLUMNS }, (_, index) => {
    return { start: from + index * width, end: from + (index + 1) * width, spent: {} };
  });
  for (const { start, end, spent, layer } of parts) {
    const first = Math.max(0, Math.floor((start - from) / width));
    for (const column of all.slice(first, Math.max(0, Math.ceil((end - from) / width)))) {
      const overlap = Math.max(0, Math.min(end, column.end) - Math.max(start, column.start));
      for (const [state, cycles] of Object.entries(spent)) {
        column.spent[state] = (column.spent[state] ?? 0) + (cycles * overlap) / (end - start);
      }
      column.layer = layer;
    }
  }
  return all;
}

class Timeline {
  constructor({ cores, labels }, report, states) {
    Object.assign(this, { cores, labels, report, states, target: byId("timeline"), window: [] });
    this.choose(0);
  }

  choose(core) {
    const { layers, lanes } = this.cores[core];
    this.stretches = unpack(layers, this.labels);
    this.lanes = lanes
      .filter(([, rows]) => rows.length > 0)
      .map(([name, rows]) => ({ name, slices: unpack(rows, this.labels) }));
  }

  /** Shows another core, over the same cycles. */
  turnTo(core) {
    byId("core").value = core;
    this.choose(core);
    return this.show(...this.window);
  }

  async draw() {
    byId("timeline-card").hidden = false;
    byId("whole").onclick = () => this.show();
    byId("core").hidden = this.cores.length === 1;
    byId("core").append(...this.cores.map((_, core) => element("option", { value: core }, `core ${core}`)));
    byId("core").onchange = ({ target }) => this.turnTo(Number(target.value));
    await this.show();
    this.target.on("plotly_relayout", (change) => {
      if (change["xaxis.autorange"] || "xaxis.range" in change) this.show();
      else if ("xaxis.range[0]" in change || "xaxis.range[1]" in change) {
        this.show(...this.target.layout.xaxis.range);
      }
    });
    this.target.on("plotly_click", ({ points: [{ customdata }] }) => {
      if (customdata) this.showAround(...customdata);
    });
  }

  /** A function that zooms in on a layer, if the layer has a stretch of its own. */
  zoomTo(layer) {
    const own = this.stretches.filter((stretch) => stretch.layer === layer);
    if (own.length === 0) return null;
    return () => {
      byId("timeline-card").scrollIntoView({ block: "nearest" });
      return this.showAround(own[0].start, own.at(-1).end);
    };
  }

  showAround(start, end) {
    return this.show(start - 0.05 * (end - start), end + 0.05 * (end - start));
  }

  show(start = 0, end = Infinity) {
    const cycles = Math.max(this.report.cycles, 1);
    const from = Math.min(Math.max(0, Math.floor(start)), cycles - 1);
    const to = Math.max(Math.min(cycles, Math.ceil(end)), from + 1);
    this.window = [from, to];
    byId("window").textContent = `cycles ${count(from)} to ${count(to)}`;
    byId("whole").disabled = to - from === cycles;

    const names = [...this.lanes.map(({ name }) => name).reverse(), "layer"];
    const ground = names.map((_, lane) => ({
      type: "rect", layer: "below", fillcolor: colour("track"), line: { width: 0 },
      xref: "paper", x0: 0, x1: 1, y0: lane, y1: lane + LANE_HEIGHT,
    }));
    const middles = names.map((_, lane) => lane + LANE_HEIGHT / 2);
    const bars = this.lanes.flatMap((lane) => this.bars(lane, names.indexOf(lane.name), from, to));
    const states = this.states.map((state) => {
      const own = bars.filter((bar) => bar.state === state);
      return { ...barTrace(own, from, to), name: stateName(state), ...stateLooks(state, own.map(({ lane }) => lane)) };
    });
    const isFine = to - from < cycles / 50 || cycles < 1e5;
    return plot(this.target, [...states, this.layerTrace(names.length - 1, from, to)], {
      height: 64 + 36 * names.length,
      barmode: "overlay",
      bargap: 0,
      dragmode: this.target.layout?.dragmode ?? "zoom",
      uirevision: `${from} ${to}`,
      showlegend: true,
      shapes: ground,
      xaxis: { range: [from, to], tickformat: isFine ? ",~f" : "~s", ticks: "outside", tickcolor: colour("rule") },
      yaxis: {
        range: [-0.1, names.length - 0.1], fixedrange: true, showgrid: false,
        tickvals: middles, ticktext: names, ticklabelstandoff: 6,
      },
    });
  }

  bars({ name, slices }, floor, from, to) {
    const seen = slices.filter(({ start, end }) => start < to && end > from);
    const parts = seen.flatMap(pieces);
    return (seen.length > COLUMNS ? columns(parts, from, to) : parts).flatMap((part) => {
      const { start, end, spent } = part;
      const states = STACKED.filter((state) => spent[state] > 0);
      const hovertext = states.length > 0 && this.describe(name, part, states);
      let top = floor;
      return states.map((state) => {
        const height = (LANE_HEIGHT * spent[state]) / (end - start);
        top += height;
        return { lane: name, state, start, end, base: top - height, height, hovertext };
      });
    });
  }

  describe(lane, { start, end, spent, merged, mnemonic, layer, line }, states) {
    const when = `cycles ${count(start)} to ${count(end)}`;
    if (merged !== 1) {
      const shares = states.map((state) => `${stateName(state)} ${percent(spent[state] / (end - start))}`);
      return label(lane, shares.join(", "), when, `around ${this.layerName(layer)}`);
    }
    const what = `${stateName(states[0])} for ${counted(end - start, "cycle")}`;
    // Between its stalls, the core runs instructions that have no events.
    if (lane === "core" && spent.busy) return label(lane, what, when);
    return label(mnemonic, what, when, this.layerName(layer), line > 0 && `line ${line}`);
  }

  layerName(layer) {
    return (this.report.layers[layer] ?? this.report.layers[0]).name;
  }

  /** Neighbours that are too short to see are drawn as one. */
  layerTrace(floor, from, to) {
    const bars = [];
    for (const { start, end, layer, merged } of this.stretches) {
      if (start >= to || end <= from) continue;
      const last = bars.at(-1);
      if (last && end - last.start < (to - from) / COLUMNS) Object.assign(last, { end, several: true });
      else bars.push({ start, end, layer, several: merged > 1, base: floor, height: LANE_HEIGHT });
    }
    const lettersPerCycle = this.target.clientWidth / 8 / (to - from);
    for (const bar of bars) {
      const name = bar.several ? "several layers" : this.layerName(bar.layer);
      const room = Math.floor((Math.min(bar.end, to) - Math.max(bar.start, from)) * lettersPerCycle);
      bar.text = room >= Math.min(8, name.length + 1) && !bar.several ? plain(shortened(name, room)) : "";
      bar.hovertext = label(name, `cycles ${count(bar.start)} to ${count(bar.end)}`);
    }
    return {
      ...barTrace(bars, from, to),
      text: bars.map(({ text }) => text),
      textposition: "inside",
      insidetextanchor: "middle",
      textangle: 0,
      textfont: { size: 11, color: colour("ink") },
      customdata: bars.map(({ start, end }) => [start, end]),
      marker: { color: colour("bar"), line: { color: colour("card"), width: 1 } },
      showlegend: false,
    };
  }
}

/** Bars are cut to the window, so that their labels stay in it. */
function barTrace(bars, from, to) {
  const ends = bars.map(({ start, end }) => [Math.max(start, from), Math.min(end, to)]);
  return {
    type: "bar",
    x: ends.map(([start, end]) => (start + end) / 2),
    width: ends.map(([start, end]) => end - start),
    base: bars.map(({ base }) => base),
    y: bars.map(({ height }) => height),
    hovertext: bars.map(({ hovertext }) => hovertext),
  };
}

