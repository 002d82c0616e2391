// The table, its notes, and all that is known of one row.

const NARROW = ["frontier_rank", "strategy", "frontier_area", "interval"];
const ROOMY = ["could_rank", "balanced_accuracy", "gap", "positive_rate"];
const RANGES = ["interval", "could_rank", "score_interval"];

function fillRanking(state) {
  const { view, picked, isWide } = state;
  const columns = view.columns.filter(one => (isWide || [...NARROW, ...ROOMY].includes(one.source))
    && view.rows.some(row => row.cells[one.source][0]));
  const all = view.rows.map(row => row.strategy), count = all.filter(one => picked.has(one)).length;
  const every = element("input", {
    id: "pick-all", type: "checkbox", checked: count === all.length, "aria-label": "Draw every strategy",
    onchange: () => pick(count === all.length ? [] : all),
  });
  every.indeterminate = count > 0 && count < all.length;
  const headings = columns.map(column => heading(column, state));
  const kinds = [...new Set(view.rows.map(row => row.kind))].map(kind => element("tbody", {},
    element("tr", { class: "kind" },
      element("th", { scope: "rowgroup", colspan: columns.length + 1 }, kind)),
    sorted(view.rows.filter(row => row.kind === kind), state).map(row => line(row, columns, state))));
  fill(byId("ranking"), element("thead", {}, element("tr", {}, element("td", {}, every), headings)), kinds);
}

const styleOf = column => ({
  class: [column.isText && "text", ROOMY.includes(column.source) && "roomy"].filter(Boolean).join(" "),
  "data-column": column.source,
});

// The first click puts the best first.
const falls = ({ sort, isReversed }) => sort.moreIsBetter !== isReversed;

function heading(column, state) {
  const isSorted = column === state.sort;
  const order = isSorted && (falls(state) ? "descending" : "ascending");
  return element("th", { scope: "col", "aria-sort": order, ...styleOf(column) }, element("button", {
    id: `sort-${state.view.columns.indexOf(column)}`,
    type: "button",
    onclick: () => choose({ sort: column.source, reversed: isSorted && !state.isReversed ? 1 : null }),
  }, column.heading));
}

// Blanks go last, in either direction.
function sorted(rows, state) {
  if (!state.sort) return rows;
  return [...rows].sort((one, other) => {
    const [a, b] = [one, other].map(row => row.cells[state.sort.source][1]);
    if (a === null || b === null) return (a === null) - (b === null);
    return (falls(state) ? -1 : 1) * (typeof a === "string" ? a.localeCompare(b) : a - b);
  });
}

function line(row, columns, state) {
  const { view, picked } = state, isPicked = picked.has(row.strategy);
  const box = element("input", {
    id: `pick-${view.rows.indexOf(row)}`, type: "checkbox", checked: isPicked,
    "aria-label": `Draw ${row.strategy}`, style: { accentColor: row.colour },
    onchange: () => pick(isPicked ? [...picked].filter(one => one !== row.strategy) : [...picked, row.strategy]),
  });
  const cells = columns.map(column => column.source === "strategy"
    ? element("th", { scope: "row", ...styleOf(column) }, label(row, state))
    : element("td", styleOf(column),
      column.source === "interval" && row.cells.interval[0] && intervalBar(row, view, isPicked),
      RANGES.includes(column.source) ? row.cells[column.source][0].replace(" to ", "–") : row.cells[column.source][0]));
  return element("tr", { class: row.isOwn && "own" }, element("td", {}, box), cells);
}

function label(row, state) {
  const open = () => showRow(row, state);
  const isToldTask = row.cells.predicts_from[0].includes("task");
  return [
    element("button", { type: "button", class: "link", "aria-haspopup": "dialog", onclick: open }, row.strategy),
    isToldTask && element("span", { class: "tag", title: "It is told each row's task." }, "task"),
    row.warning && element("span", {
      class: "tag warning", role: "img", title: row.warning, "aria-label": `Warning: ${row.warning}`, onclick: open,
    }, "!"),
    row.isIrregular && element("small", {}, row.note),
  ];
}

// Floors would take most of the scale, so they have none.
function intervalBar(row, view, isPicked) {
  const drawn = scoredRows(view).filter(one => !one.isFloor && one.area[1] !== null);
  const ends = drawn.flatMap(one => one.area), least = Math.min(...ends);
  const place = end => (100 * (end - least)) / Math.max(0.02, Math.max(...ends) - least);
  return element("span", { class: "bar", style: { color: isPicked ? row.colour : "" } },
    drawn.includes(row) && [
      element("i", { style: { left: `${place(row.area[1])}%`, right: `${100 - place(row.area[2])}%` } }),
      element("b", { style: { left: `${place(row.area[0])}%` } }),
    ]);
}

const remarksOn = row => [
  row.warning && [element("span", { class: "warning" }, "Warning:"), ` ${row.warning}. `],
  row.note && `${row.note[0].toUpperCase()}${row.note.slice(1)}.`,
];

function fillNotes({ view }) {
  const rows = view.rows.filter(row => row.note || row.warning);
  const warnings = rows.filter(row => row.warning).length;
  fill(byId("notes"), rows.length && [
    element("summary", {}, `Notes on ${rows.length} of the strategies`, warnings && `, with warnings on ${warnings}`),
    element("ul", {}, rows.map(row => element("li", {}, element("b", {}, row.strategy), ": ", remarksOn(row)))),
  ]);
}

// One row's area less another's, if the two were compared. Each pair is stored once.
function pairOf(view, one, other) {
  const [a, b] = [one, other].map(row => view.rows.indexOf(row));
  const stored = view.pairs[Math.max(a, b)][Math.min(a, b)];
  if (!stored) return null;
  const [verdict, pHolm, p, error, ...ends] = stored;
  const [difference, low, high] = a > b ? ends : [ends[0], ends[2], ends[1]].map(end => -end);
  const opposite = { better: "worse", worse: "better" }[verdict] ?? verdict;
  return { verdict: a > b ? verdict : opposite, pHolm, p, error, difference, low, high };
}

function showRow(row, { view }) {
  const verdicts = { worse: "Behind", noise: "Within noise of", better: "Ahead of" };
  const rivals = Object.entries(verdicts).map(([verdict, words]) => {
    const names = view.rows.filter(other => pairOf(view, row, other)?.verdict === verdict);
    return names.length && element("p", {},
      element("b", {}, words), ` ${names.map(other => other.strategy).join(", ")}.`);
  });
  const facts = view.columns.filter(one => one.source !== "strategy" && row.cells[one.source][0])
    .map(column => [column.heading, row.cells[column.source][0]]);
  showDialog(`${row.strategy}: ${view.title}`,
    element("p", {}, remarksOn(row)),
    element("h3", {}, "Reproduce it"),
    row.command ? copyable(row.command) : element("p", {}, row.whyNoCommand),
    rivals.some(Boolean) && element("h3", {}, "Against the others"), rivals,
    facts.length && element("h3", {}, "Its figures"), terms("facts", facts),
    row.chosen && [element("h3", {}, "The setting that each seed chose"), element("p", {}, row.chosen)]);
}

function copyable(command) {
  const text = element("pre", {}, command);
  async function copy({ target }) {
    getSelection().selectAllChildren(text);
    try {
      await navigator.clipboard.writeText(command);
      fill(target, "Copied");
    } catch {
      fill(target, "Selected: copy it now"); // A page that is served without HTTPS has no clipboard.
    }
  }
  return [text, element("button", { type: "button", class: "plain", "aria-live": "polite", onclick: copy }, "Copy")];
}
