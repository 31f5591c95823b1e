// Sorts a table by the heading that was clicked. Cells without a value go last either way.
for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => {
    const heading = button.closest("th"), table = heading.closest("table");
    const flipped = { ascending: "descending", descending: "ascending" };
    const order = flipped[heading.getAttribute("aria-sort")] ?? button.dataset.first;
    for (const other of table.querySelectorAll("[aria-sort]")) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", order);
    const value = (row) => row.cells[heading.cellIndex].dataset.value;
    const compare = "text" in button.dataset ? (a, b) => a.localeCompare(b) : (a, b) => a - b;
    const sign = order === "ascending" ? 1 : -1;
    const rows = [...table.tBodies[0].rows].sort((first, second) => {
      const a = value(first), b = value(second);
      return a && b ? sign * compare(a, b) : !a - !b;
    });
    table.tBodies[0].append(...rows);
  });
}
