// Every text reaches the page through `element`, as a text node or an attribute, never as markup.

const byId = id => document.getElementById(id);

function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(made.style, value);
    else if (value != null && value !== false) made.setAttribute(name, value);
  }
  return fill(made, ...children);
}

function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return parent;
}

// Tab reaches the open one, and the arrow keys move among them.
function fillTabs(list, panel, titles, open, choose) {
  const tabs = titles.map((title, at) => element("button", {
    id: `${list.id}-${at}`,
    type: "button",
    role: "tab",
    tabindex: title === open ? 0 : -1,
    "aria-selected": String(title === open),
    "aria-controls": panel.id,
    onclick: () => choose(title),
    onkeydown: event => {
      const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: -1 }[event.key];
      if (to === undefined || event.altKey || event.metaKey) return;
      event.preventDefault();
      const next = tabs.at(to % tabs.length);
      next.focus();
      next.click();
    },
  }, title));
  fill(list, tabs);
  panel.setAttribute("aria-labelledby", tabs[titles.indexOf(open)].id);
}

function fillSelect(select, choices, chosen, choose) {
  select.onchange = () => choose(choices[select.selectedIndex]);
  return fill(select, choices.map(one => element("option", { selected: one === chosen }, one.title)));
}

function showDialog(heading, ...content) {
  fill(byId("heading"), heading);
  fill(byId("about"), content);
  document.querySelector("dialog").showModal();
}

function terms(className, pairs) {
  return element("dl", { class: className }, pairs.map(([term, text]) =>
    element("div", {}, element("dt", {}, term), element("dd", {}, text))));
}
