// Draws a chart from a plain spec:
//   type      "line" (the default), "bar", "stacked" or "scatter"
//   labels    the x axis as text; leave it out and give each series `x` for a numeric axis
//   series    [{name, values, x?, low?, high?, dashed?, colour?, plain?}]; low and high shade a range, null is a gap,
//             and colour is a position in the palette, or -1 for grey; a plain line has no markers
//   marks     [{x, text} | {y, text}]: dashed lines; x is a number, or a position among the labels
//   x, y      {title?, format?: "percent" | "money", currency?, min?, max?, log?, hidden?}

import "./vendor/chartjs/chart.umd.min.js";

// Okabe and Ito's colours, which colour-blind readers can tell apart. Each line has its own marker too.
const PALETTE = ["#009e73", "#e69f00", "#0072b2", "#cc79a7", "#56b4e9", "#d55e00", "#b8a800", "#8465c9"];
const MARKERS = ["circle", "rect", "triangle", "rectRot", "crossRot", "star", "cross", "rectRounded"];
const GREY = "#98a19e";
const MARKERS_PER_LINE = 10;
const LEGEND_NAME_LENGTH = 48;

const locale = document.documentElement.dataset.locale;

// A canvas keeps the colours that it was drawn in, and phones turn dark at dusk.
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const canvas of document.querySelectorAll("canvas[data-chart]")) drawChart(canvas, JSON.parse(canvas.dataset.chart));
});

/** Draws on the canvas, replacing any chart that it held. */
export function drawChart(canvas, spec) {
  const { color, borderColor, fontFamily } = getComputedStyle(canvas);
  Object.assign(Chart.defaults, { color, borderColor, animation: false, maintainAspectRatio: false, locale });
  Chart.defaults.font.family = fontFamily;
  Chart.getChart(canvas)?.destroy();
  const type = spec.type === "stacked" ? "bar" : (spec.type ?? "line");
  const datasets = spec.series.flatMap((series, index) => datasetsFor(series, index, type));
  return new Chart(canvas, { type, data: { labels: spec.labels, datasets }, options: optionsFor(spec), plugins: [marksFor(spec)] });
}

function marksFor({ marks = [] }) {
  function afterDatasetsDraw({ ctx, chartArea, scales }) {
    ctx.save();
    Object.assign(ctx, { strokeStyle: GREY, fillStyle: Chart.defaults.color, font: `11px ${Chart.defaults.font.family}` });
    ctx.setLineDash([3, 3]);
    marks.forEach(({ x, y, text }, index) => {
      const { left, right, top, bottom } = chartArea;
      const isUpright = x !== undefined;
      const across = isUpright ? scales.x.getPixelForValue(x) : left;
      const down = isUpright ? top + 17 + 14 * index : scales.y.getPixelForValue(y);
      const fits = across + ctx.measureText(text).width + 5 < right;
      ctx.stroke(new Path2D(isUpright ? `M${across} ${top}V${bottom}` : `M${left} ${down}H${right}`));
      ctx.textAlign = fits ? "left" : "right";
      ctx.fillText(text, across + (fits ? 5 : -5), down - 5);
    });
    ctx.restore();
  }
  return { id: "marks", afterDatasetsDraw };
}

function datasetsFor(series, index, type) {
  const position = series.colour ?? index;
  const colour = PALETTE[position] ?? GREY;
  const points = (values) => (series.x ? values.map((y, at) => ({ x: series.x[at], y })) : values);
  const step = Math.ceil(series.values.length / MARKERS_PER_LINE);
  const inCrowd = position >= PALETTE.length;
  const main = {
    label: series.name,
    data: points(series.values),
    borderColor: colour,
    backgroundColor: colour,
    borderWidth: type === "bar" ? 0 : inCrowd ? 1 : 2,
    borderDash: series.dashed ? [5, 4] : [],
    maxBarThickness: 48,
    pointStyle: type === "bar" ? "rect" : MARKERS[position],
    pointRadius: ({ dataIndex }) => (type === "scatter" ? 6 : dataIndex % step || inCrowd || series.plain ? 0 : 3),
    order: inCrowd ? 1 : 0,
    inLegend: !inCrowd,
  };
  if (!series.low) return [main];
  const edge = { type: "line", borderWidth: 0, pointRadius: 0, pointHoverRadius: 0, order: 2 };
  const band = { ...edge, data: points(series.high), fill: "-1", backgroundColor: `${colour}22` };
  return [main, { ...edge, data: points(series.low) }, band];
}

function optionsFor(spec) {
  const stacked = spec.type === "stacked";
  const writeY = formatter(spec.y);
  const labelAxis = { stacked, grid: { display: false }, ticks: { maxRotation: 0, autoSkipPadding: 16 } };
  const byColumn = spec.labels && spec.series.length <= PALETTE.length + 1;
  return {
    interaction: { mode: byColumn ? "index" : "nearest", intersect: false },
    scales: {
      x: spec.labels ? { ...labelAxis, title: title(spec.x) } : numberAxis(spec.x),
      y: { ...numberAxis(spec.y), stacked },
    },
    plugins: {
      legend: {
        display: spec.series.length > 1,
        position: "bottom",
        labels: { usePointStyle: true, boxHeight: 7, generateLabels: legendEntries },
      },
      tooltip: {
        filter: ({ dataset }) => dataset.label !== undefined,
        callbacks: { label: ({ dataset, parsed }) => `${dataset.label}: ${writeY(parsed.y)}` },
      },
    },
  };
}

function legendEntries(chart) {
  const shorten = (text) => (text.length > LEGEND_NAME_LENGTH ? `${text.slice(0, LEGEND_NAME_LENGTH)}…` : text);
  return Chart.defaults.plugins.legend.labels
    .generateLabels(chart)
    .filter(({ datasetIndex }) => chart.data.datasets[datasetIndex].inLegend)
    .map((entry) => ({ ...entry, text: shorten(entry.text) }));
}

const title = (axis) => ({ display: Boolean(axis?.title), text: axis?.title });

function numberAxis(axis = {}) {
  const write = formatter(axis);
  return {
    type: axis.log ? "logarithmic" : "linear",
    display: !axis.hidden,
    min: axis.min,
    max: axis.max,
    title: title(axis),
    border: { display: false },
    ticks: { maxTicksLimit: 7, maxRotation: 0, autoSkipPadding: 12, callback: (value) => write(value) },
  };
}

function formatter({ format, currency } = {}) {
  const style = { percent: "percent", money: "currency" }[format] ?? "decimal";
  const digits = { maximumSignificantDigits: 3, maximumFractionDigits: 0, roundingPriority: "morePrecision" };
  return new Intl.NumberFormat(locale, { style, currency, currencyDisplay: "narrowSymbol", ...digits }).format;
}
