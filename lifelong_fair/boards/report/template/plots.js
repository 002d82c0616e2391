// Chart.js, in the page's style. A plot is { height, title, config, numbers }.

const GREY = "#c9d0d6", BUDGET = "#a8873a", BAND = "#f8f2e0";
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
Chart.defaults.color = "#56626d";
Chart.defaults.borderColor = "#edf0f3";
Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.locale = "en";
Chart.defaults.plugins.legend.display = false;

const fixed = value => (value === null ? "" : value.toFixed(3).replace("-0.000", "0.000"));
const signed = value => (value < 0 ? "" : "+") + fixed(value);
const cut = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const linesOf = name => name.match(/.{1,22}$|.{1,22}(?<=[ _(,])|.{22}/gsu);
const axis = (text, more) => ({ title: { display: true, text }, ...more });

// Under the data: the budget on one axis, and perhaps the band around it.
const budgetMark = (along, budget, band) => ({
  id: "budget",
  beforeDatasetsDraw({ ctx, chartArea: area, scales }) {
    const at = value => scales[along].getPixelForValue(value);
    ctx.save();
    ctx.fillStyle = BAND;
    if (band) ctx.fillRect(at(band[0]), area.top, at(band[1]) - at(band[0]), area.height);
    ctx.fillStyle = BUDGET;
    if (along === "x") {
      ctx.fillRect(at(budget), area.top, 1, area.height);
      ctx.fillText("budget", at(budget) + 4, area.top + 12);
    } else {
      ctx.fillRect(area.left, at(budget), area.width, 1);
      ctx.fillText("budget", area.left + 4, at(budget) - 4);
    }
    ctx.restore();
  },
});

const lineOf = (row, data) => ({
  label: row.strategy, data, showLine: true, spanGaps: true, pointRadius: 0, pointHitRadius: 8,
  borderColor: row.colour, backgroundColor: row.colour, borderWidth: 2.2, borderDash: row.dashes,
});

// Chart.js would give an axis a quarter of the width, and cut off the names.
function makeRoom(scale) {
  scale.ctx.font = Chart.helpers.toFont(Chart.defaults.font).string;
  const lines = scale.ticks.flatMap(({ label }) => label);
  scale.width = 14 + Math.max(...lines.map(line => scale.ctx.measureText(line).width));
}

// One bar for each row. `of` gives its value, and perhaps the ends of its interval.
// The axis goes at least to `reach`.
function bars(title, rows, of, format, reach) {
  rows = rows.filter(row => of(row)[0] !== null).sort((a, b) => of(a)[0] - of(b)[0]);
  if (!rows.length) return null;
  const values = rows.map(of), bar = { grouped: false }, lines = rows.map(row => linesOf(row.strategy));
  const names = { grid: { display: false }, border: { display: false }, offset: true };
  return {
    title,
    height: 56 + rows.length * (9 + 15 * Math.max(...lines.map(own => own.length))),
    numbers: [["strategy", title, ...(values[0].length > 1 ? ["low", "high"] : [])],
      ...rows.map((row, at) => [row.strategy, ...values[at].map(format)])],
    config: {
      type: "bar",
      data: {
        labels: rows.map(row => row.strategy),
        datasets: [
          { ...bar, barThickness: 1.5, backgroundColor: "#1b232b",
            data: values.map(([, low, high]) => (low == null ? null : [low, high])) },
          { ...bar, barThickness: 14, backgroundColor: rows.map(row => row.colour),
            data: values.map(([value]) => value) },
        ],
      },
      options: {
        indexAxis: "y",
        events: [],
        scales: {
          x: axis(title, {
            suggestedMax: reach,
            ticks: { callback: format, maxRotation: 0, maxTicksLimit: 5 },
            grid: { color: ({ tick }) => (tick?.value === 0 ? "#8795a1" : Chart.defaults.borderColor) },
          }),
          y: { ...names, afterFit: makeRoom,
            ticks: { autoSkip: false, color: "#1b232b", callback: at => lines[at] } },
          values: { ...names, type: "category", axis: "y", position: "right",
            ticks: { autoSkip: false, callback: at => format(values[at][0]) } },
        },
      },
    },
  };
}

function drawn(plot) {
  const label = `${plot.title}. Its numbers follow.`;
  const canvas = element("canvas", { role: "img", "aria-label": label });
  canvas.draw = () => new Chart(canvas, plot.config);
  return element("div", { class: "plot", style: { height: `${plot.height}px` } }, canvas);
}

function legend(rows) {
  const stroke = ({ colour, dashes }) => ({
    color: colour, borderTopStyle: dashes.length ? (dashes[0] > 3 ? "dashed" : "dotted") : "solid",
  });
  return element("ul", { class: "legend" },
    rows.map(row => element("li", {}, element("i", { style: stroke(row) }), row.strategy)));
}

// What pointing at a plot tells, for those who do not point.
function numbersOf(plots) {
  const tableOf = ([headings, ...lines]) => element("table", {},
    element("thead", {}, element("tr", {}, headings.map(one => element("th", { scope: "col" }, one)))),
    element("tbody", {}, lines.map(cells => element("tr", {}, cells.map(one => element("td", {}, one))))));
  const box = element("div", { class: "scroll numbers", tabindex: 0, role: "region", "aria-label": "The numbers" });
  return element("details", { ontoggle: () => fill(box, plots.map(plot => tableOf(plot.numbers))) },
    element("summary", {}, "The numbers"), box);
}
