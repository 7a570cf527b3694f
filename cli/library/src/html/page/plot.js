// Unpacks plotly.js, and gives every plot the page's looks.

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

/** The hue of each resource, on every page. The keys are the names of bottlenecks. */
const RESOURCES = {
  matrix: "blue", dram: "orange", vector: "green", convert: "purple", core: "grey", l2: "pink", noc: "cyan",
};

/** That of a resource or of a unit. Loads and stores are DRAM's work. */
const unitColour = (name) => colour(RESOURCES[{ load: "dram", store: "dram" }[name] ?? name]);

/** plotly.js reads tags and entities in every label, so names pass through here. */
const plain = (text) => text.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);

/** A hover label, whose first line is bold. Empty lines are left out. */
function label(first, ...others) {
  const lines = others.filter(Boolean).map((line) => plain(shortened(line, 90)));
  return [`<b>${plain(shortened(first, 90))}</b>`, ...lines].join("<br>");
}

/** Draws, or draws again. A trace's hover label is its `hovertext`. */
function plot(target, traces, { xaxis, yaxis, margin, ...layout }) {
  const axis = ({ title, ...own } = {}) => ({
    title: { text: title && plain(title), standoff: 8 },
    gridcolor: colour("rule"),
    zeroline: false,
    automargin: true,
    ...own,
  });
  const looks = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("faint") },
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    margin: { l: 56, r: 12, t: 28, b: 28, ...margin },
    legend: { orientation: "h", traceorder: "normal", x: 0, y: 1, yanchor: "bottom" },
    modebar: { bgcolor: colour("card"), color: colour("grey"), activecolor: colour("ink") },
    hovermode: "closest",
    hoverlabel: { align: "left", bgcolor: colour("ink"), font: { color: colour("card") } },
    xaxis: axis(xaxis),
    yaxis: axis(yaxis),
  };
  const zooming = xaxis.fixedrange ? [] : ["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d"];
  const config = { responsive: true, displaylogo: false, modeBarButtons: [[...zooming, "toImage"]] };
  const hovering = traces.map((trace) => ({ hoverinfo: trace.hovertext ? "text" : "skip", ...trace }));
  return Plotly.react(target, hovering, { ...looks, ...layout }, config);
}

/** A logarithmic axis around positive `values`, with round ticks. */
function logAxis(title, values, format = {}) {
  const [low, high] = [least(values), most(values)].map(Math.log10);
  const margin = Math.max(0.06 * (high - low), 0.1);
  const dtick = high - low > 2.5 ? Math.ceil((high - low) / 9) : high - low > 0.6 ? "D2" : "D1";
  const range = [low - margin, high + margin];
  return { title, type: "log", range, dtick, minorloglabels: "complete", tickformat: ",~g", ...format };
}

/** A section with a heading and a caption, at the end of `parent`. */
function section(parent, title, caption, content = element("div")) {
  parent.append(element("section", {}, element("h2", {}, title), element("p", {}, caption), content));
  return content;
}

async function start(draw) {
  try {
    const packed = Uint8Array.from(atob(byId("library").textContent), (byte) => byte.charCodeAt(0));
    const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
    document.head.append(element("script", {}, await new Response(stream).text()));
    await draw(JSON.parse(byId("data").textContent));
  } catch (error) {
    byId("subtitle").textContent = `This browser could not draw the report: ${error}`;
    throw error;
  } finally {
    document.body.ariaBusy = "false";
  }
}

