// A click on a leaderboard heading sorts by that column: numbers from the highest, names from A. A second reverses.
for (const heading of document.querySelectorAll(".ltr-review > h2 ~ table th")) {
  heading.tabIndex = 0;
  heading.onkeydown = (event) => event.key === "Enter" && heading.click();
  heading.onclick = () => {
    const table = heading.closest("table"), isName = heading.cellIndex === 0;
    const earlier = heading.getAttribute("aria-sort");
    const sign = (earlier ? earlier === "descending" : isName) ? 1 : -1;
    const text = (row) => row.cells[heading.cellIndex].textContent;
    const order = (a, b) => (isName ? text(a).localeCompare(text(b)) : (parseFloat(text(a)) || 0) - (parseFloat(text(b)) || 0));
    table.tBodies[0].append(...[...table.tBodies[0].rows].sort((a, b) => sign * order(a, b)));
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  };
}
