// Each figure takes what the reader has chosen, and the picked rows. It gives the panel's content.

const BUDGETS_WIDE = 2.2;
const rowOn = (view, row) => view.rows.find(one => one.strategy === row.strategy);
const nothing = why => element("p", { class: "hint" }, why);

function figureOf(plots, caption, key) {
  plots = plots.filter(Boolean);
  return plots.length && [
    element("figure", {}, plots.map(drawn), key && legend(key), element("figcaption", {}, caption)),
    numbersOf(plots),
  ];
}

function lacking(rows, has, what) {
  const names = rows.filter(row => !has(row)).map(row => row.strategy);
  return names.length && nothing(`No ${what} here for ${names.join(", ")}.`);
}

// A frontier stays level after its last corner.
function heightAt(corners, gap) {
  const next = corners.findIndex(([x]) => x > gap);
  if (next < 0) return corners.at(-1)[1];
  const [[x0, y0], [x1, y1]] = [corners[next - 1], corners[next]];
  return y0 + ((y1 - y0) * (gap - x0)) / (x1 - x0);
}

// Over several streams it is the mean of their frontiers, whose area is the mean of their areas.
function frontierOf(row, streams, right) {
  const each = streams.map(stream => rowOn(stream, row).corners);
  const gaps = [...new Set([...each.flat().map(([x]) => x).filter(x => x < right), right])];
  const height = x => each.reduce((sum, corners) => sum + heightAt(corners, x), 0) / each.length;
  return gaps.sort((a, b) => a - b).map(x => [x, height(x)]);
}

function frontier({ board, view, streams }, picked) {
  const right = BUDGETS_WIDE * board.budget, rows = picked.filter(row => row.isScored);
  const lines = new Map(scoredRows(view).map(row => [row, frontierOf(row, streams, right)]));
  if (!lines.size) return nothing("No strategy has a frontier here.");
  const points = pairs => pairs.map(([x, y, setting]) => ({ x, y, setting }));
  const settings = row => (row.settings ?? []).filter(([gap]) => gap <= right);
  const datasets = [
    ...rows.map(row => ({
      ...lineOf(row, points(settings(row))), showLine: false, borderDash: [], borderWidth: 2,
      clip: { left: 8, right: 8, top: 0, bottom: 0 },
      pointRadius: settings(row).map(([, , , isDeployed]) => (isDeployed ? 5.5 : 2.5)),
      pointBackgroundColor: settings(row).map(([, , , isDeployed]) => (isDeployed ? "#fff" : row.colour)),
    })),
    ...rows.map(row => lineOf(row, points(lines.get(row)))),
    ...[...lines].filter(([row]) => !rows.includes(row)).map(([row, line]) =>
      ({ ...lineOf(row, points(line)), borderColor: GREY, backgroundColor: GREY, borderWidth: 1, borderDash: [] })),
  ];
  // The picked lines fill the plot, so the worst of the others may lie under it.
  const low = Math.min(...(rows.length ? rows : [...lines.keys()]).map(row => heightAt(lines.get(row), board.band[0])));
  const high = Math.max(...[...lines.values()].map(line => line.at(-1)[1]));
  const margin = Math.max(high - low, 0.02) / 8, ticks = { includeBounds: false };
  const gaps = [board.band[0], board.budget, board.band[1]];
  const told = ({ dataset, raw }) => [dataset.label, raw.setting, `${fixed(raw.y)} at a gap of ${fixed(raw.x)}`];
  const plot = {
    title: "Each strategy's frontier",
    height: 380,
    numbers: [["strategy", "at", board.gap, "balanced accuracy"], ...rows.flatMap(row => [
      ...gaps.map(gap => [row.strategy, "its frontier", fixed(gap), fixed(heightAt(lines.get(row), gap))]),
      ...(row.settings ?? []).map(([gap, accuracy, setting]) => [row.strategy, setting, fixed(gap), fixed(accuracy)]),
    ])],
    config: {
      type: "scatter",
      data: { datasets },
      plugins: [budgetMark("x", board.budget, board.band)],
      options: {
        interaction: { mode: "nearest", intersect: false },
        plugins: { tooltip: { callbacks: { title: () => "", label: item => told(item).filter(Boolean) } } },
        scales: {
          x: axis(board.gap, { min: 0, max: right, ticks }),
          y: axis("balanced accuracy", { min: Math.max(0, low - 3 * margin), max: Math.min(1, high + margin), ticks }),
        },
      },
    },
  };
  const more = streams.length > 1
    ? `Each is the mean over ${streams.length} streams.` : "Dots are settings, and a ring is the one to deploy.";
  return [
    figureOf([plot], "A line is the most accuracy that a strategy delivers at each gap, and its mean height "
      + `over the shaded band is the frontier area. ${more} Grey lines are the strategies not ticked.`, rows),
    lacking(picked, row => row.isScored, "frontier"),
  ];
}

function throughTime({ board, streams, along }, picked) {
  const has = row => rowOn(along, row)?.series, rows = picked.filter(has), { time } = along;
  const isLong = title => title.length > 24;
  const plotOf = (name, title, height, isLast) => ({
    title: `${title} through time`,
    height,
    numbers: [["strategy", time.axis, title, "low", "high"], ...rows.flatMap(row => {
      const [low, mean, high] = has(row)[name];
      const cells = time.steps.map((step, at) => [row.strategy, step, ...[mean, low, high].map(one => fixed(one[at]))]);
      return cells.filter(([, , value]) => value);
    })],
    config: {
      type: "line",
      plugins: name === "gap" && time.gap === board.gap ? [budgetMark("y", board.budget)] : [],
      data: {
        labels: time.steps,
        datasets: rows.flatMap(row => {
          const [low, mean, high] = has(row)[name], edge = { borderWidth: 0, pointHoverRadius: 0, order: 1, isBand: true };
          return [
            { ...lineOf(row, mean), pointRadius: mean.filter(one => one !== null).length > 1 ? 0 : 3 },
            { ...lineOf(row, low), ...edge },
            { ...lineOf(row, high), ...edge, fill: "-1", backgroundColor: `${row.colour}24` },
          ];
        }),
      },
      options: {
        interaction: { mode: "index", intersect: false },
        plugins: { tooltip: { filter: item => !item.dataset.isBand && item.raw !== null, itemSort: (a, b) => b.raw - a.raw } },
        scales: {
          x: { title: { display: isLast, text: time.axis },
            ticks: { maxTicksLimit: 12, maxRotation: 40, callback: at => cut(time.steps[at], 14) } },
          y: axis(isLong(title) ? title.split(/ (.*)/, 2) : title, {
            afterFit: scale => { scale.width = isLong(time.gap) ? 78 : 62; },
            ...(name === "gap" && { min: 0, suggestedMax: 1.3 * board.budget }) }),
        },
      },
    },
  });
  return [
    streams.length > 1 && element("div", { class: "controls" }, element("label", {}, "Along",
      fillSelect(element("select", { id: "along" }), streams, along, one => choose({ along: one.name })))),
    rows.length && figureOf(
      [plotOf("accuracy", "balanced accuracy", 210, false), plotOf("gap", time.gap, 210, true)], time.caption, rows),
    lacking(picked, has, "steps"),
  ];
}

const forgetting = ({ board }, rows) => [
  figureOf([
    bars("balanced accuracy lost", rows, row => row.forgetting.accuracy, fixed, 0.01),
    bars("parity gap gained", rows, row => row.forgetting.gap, fixed, 0.01),
  ], "How much worse a task is at the end than right after its own step, with a 95% interval. "
    + `Below 0, later tasks helped. ${board.onForgetting}`),
  lacking(rows, row => row.forgetting.accuracy[0] !== null, "forgetting is measured"),
];

const costOf = source => row => [row.cells[source][1]];
const inUnits = units => value => {
  const power = Math.min(units.length - 1, Math.floor(Math.log10(Math.max(value, 1)) / 3));
  return `${Number((value / 1000 ** power).toPrecision(3))}${units[power]}`;
};

const memory = (_, rows) => [
  figureOf([
    bars("memory", rows, costOf("memory_text"), inUnits([" B", " kB", " MB", " GB"]), 1000),
    bars("rows kept", rows, costOf("kept_rows"), value => value.toLocaleString("en"), 10),
  ], "The most that a strategy carried from one step to the next: weights, statistics and kept rows."),
  lacking(rows, row => row.cells.memory_text[1] !== null, "count of bytes is recorded"),
];

const time = (_, rows) => [
  figureOf([bars("seconds to train", rows, costOf("train_seconds"), inUnits([""]), 0.1)],
    "The mean over the runs of the chosen setting. Compare only times from one machine."),
  lacking(rows, row => row.cells.train_seconds[1] !== null, "time is recorded"),
];

function noise({ view }, picked) {
  const rows = picked.filter(row => picked.some(other => pairOf(view, row, other)));
  if (!rows.length) return nothing("Tick two strategies that have a score, to compare them.");
  const name = (row, scope) => element("th", { scope }, element("span", { title: row.strategy }, row.strategy));
  const evidence = pair => `${pair.verdict}: ${signed(pair.low)} to ${signed(pair.high)}, `
    + `standard error ${pair.error.toFixed(4)}, p ${pair.p}`;
  const cell = pair => (pair
    ? element("td", { class: pair.verdict, title: pair.p && evidence(pair) },
      signed(pair.difference), element("small", {}, pair.pHolm))
    : element("td"));
  return element("figure", {},
    element("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": "Differences" },
      element("table", { class: "pairs" },
        element("thead", {}, element("tr", {}, element("td"), rows.map(row => name(row, "col")))),
        element("tbody", {}, rows.map(row =>
          element("tr", {}, name(row, "row"), rows.map(other => cell(pairOf(view, row, other)))))))),
    element("figcaption", {}, "The row's frontier area less the column's, paired by seed, over its p-value "
      + "after Holm's allowance for all the pairs in the ranking. Bold is beyond noise: p is under 0.05."));
}

const FIGURES = new Map([
  ["Frontier", frontier], ["Through time", throughTime], ["Forgetting", forgetting],
  ["Memory", memory], ["Time", time], ["Noise", noise],
]);

// Only the open figure is made, and its plots are drawn as they come into view.
const watcher = new IntersectionObserver(entries => {
  for (const { target } of entries.filter(one => one.isIntersecting && one.target.isConnected)) {
    watcher.unobserve(target);
    if (!Chart.getChart(target)) target.draw();
  }
});

function fillFigure(state) {
  const panel = byId("figure"), open = FIGURES.has(state.figure) ? state.figure : "Frontier";
  const rows = state.view.rows.filter(row => state.picked.has(row.strategy));
  const files = state.view.files.map(([title, stem, caption]) => element("li", {}, `${title}: `,
    element("a", { href: `${stem}.png` }, "PNG"), ", ", element("a", { href: `${stem}.pdf` }, "PDF"), `. ${caption}`));
  fillTabs(byId("kinds"), panel, [...FIGURES.keys()], open, figure => choose({ figure }));
  watcher.disconnect();
  Object.values(Chart.instances).forEach(chart => chart.destroy());
  fill(panel,
    rows.length || open === "Frontier" ? FIGURES.get(open)(state, rows) : nothing("Tick a strategy in the ranking."),
    files.length && element("details", {}, element("summary", {}, "Figures in this folder"), element("ul", {}, files)));
  panel.querySelectorAll("canvas").forEach(canvas => watcher.observe(canvas));
}
