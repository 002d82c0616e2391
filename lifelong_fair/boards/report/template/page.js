// Sorts within each kind of strategy, since kinds are not ranked together. Blanks go last.
for (const table of document.querySelectorAll("table.ranking")) {
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => heading.addEventListener("click", () => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    headings.forEach(other => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const order = (one, other) => {
      const [a, b] = [one, other].map(row => row.cells[column].dataset.key);
      if (a === "" || b === "") return (a === "") - (b === "");
      return sign * (isNaN(a - b) ? a.localeCompare(b) : a - b);
    };
    for (const body of table.tBodies) body.append(...[...body.rows].slice(1).sort(order));
  }));
}
