// What a reader has chosen is kept in the address, so that a link shows the same thing.

const addressed = () => new URLSearchParams(location.hash.slice(1));
let asked = addressed();

// A value of null goes back to the default.
function choose(changes) {
  for (const [name, value] of Object.entries(changes)) {
    asked.delete(name);
    for (const one of [value ?? []].flat()) asked.append(name, one);
  }
  show();
  try {
    history.replaceState(null, "", `#${asked}`);
  } catch {
    // A frame, as in a notebook, may not change its address.
  }
}

const LEADERS = 5;
const named = (choices, name) => choices.find(one => one.name === name);
const scoredRows = view => view.rows.filter(row => row.isScored);

// The first that scores the most of the reader's own rows, and then the most rows.
function fullestView(board) {
  const weight = view => scoredRows(view).reduce((sum, row) => sum + (row.isOwn ? 1000 : 1), 0);
  return board.views.reduce((best, view) => (weight(view) > weight(best) ? view : best));
}

// Of rows that tie, one line would hide the others.
function leaders(view) {
  const isNew = (row, at) => row.area[0] !== view.rows[at - 1]?.area[0];
  const ranked = view.rows.filter((row, at) => row.cells.frontier_rank[0] && isNew(row, at));
  const first = (ranked.length ? ranked : scoredRows(view)).slice(0, LEADERS);
  return [...view.rows.filter(row => row.isOwn), ...first].map(row => row.strategy);
}

function chosen(scenarios) {
  const hasOwn = board => board.views.some(view => view.rows.some(row => row.isOwn));
  const scenario = named(scenarios, asked.get("scenario"))
    ?? scenarios.find(one => one.boards.some(hasOwn)) ?? scenarios[0];
  const board = named(scenario.boards, asked.get("board"))
    ?? scenario.boards.find(hasOwn) ?? scenario.boards[0];
  const view = named(board.views, asked.get("stream")) ?? fullestView(board);
  const streams = view.streams.map(name => named(board.views, name));
  return {
    scenario, board, view, streams,
    along: named(streams, asked.get("along")) ?? streams[0],
    picked: new Set(asked.has("pick") ? asked.getAll("pick") : leaders(view)),
    sort: view.columns.find(column => column.source === asked.get("sort")),
    isReversed: asked.has("reversed"),
    isWide: asked.has("columns"),
    figure: asked.get("figure"),
  };
}

// The empty name tells "none" from "the default".
const pick = names => choose({ pick: names.length ? names.filter(Boolean) : "" });
