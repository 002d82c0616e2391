// Unpacks the content, and shows what the address asks for.

async function unpacked(base64) {
  const bytes = Uint8Array.from(atob(base64), letter => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const scenarios = await unpacked(byId("content").textContent);
const AFRESH = { stream: null, along: null, pick: null };

function show() {
  const state = chosen(scenarios), { scenario, board, view } = state, focused = document.activeElement;
  fillTabs(byId("scenarios"), byId("scenario"), scenarios.map(one => one.name), scenario.name,
    name => choose({ scenario: name, board: null, ...AFRESH }));
  fill(byId("sentence"), scenario.sentence);
  fillSelect(byId("board"), scenario.boards, board, one => choose({ board: one.name, ...AFRESH }));
  byId("board").parentElement.hidden = scenario.boards.length < 2;
  fillSelect(byId("stream"), board.views, view, one => choose({ stream: one.name }));
  byId("wide").checked = state.isWide;
  byId("panes").classList.toggle("wide", state.isWide);
  fill(byId("doubts"), view.doubts && [element("b", {}, "Doubts about the data. "), view.doubts]);
  fill(byId("measure"), view.measure);
  fill(byId("remark"), view.remark);
  fillRanking(state);
  fillNotes(state);
  fillFigure(state);
  document.querySelector("main").hidden = false;
  // A control that was made again keeps the keyboard.
  if (!focused.isConnected) byId(focused.id)?.focus({ preventScroll: true });
}

byId("wide").onchange = ({ target }) => choose({ columns: target.checked ? "all" : null });
byId("define").onclick = () => showDialog("Definitions", terms("terms", chosen(scenarios).board.definitions));
addEventListener("hashchange", () => {
  asked = addressed();
  show();
});
show();
