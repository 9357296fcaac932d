// Sorts the tables, and shows or hides parts of them. Without this script they stay whole and in their order.

function sortKey(row, heading) {
  const cell = row.cells[heading.cellIndex];
  if (!("value" in cell.dataset)) return cell.classList.contains("name") ? cell.textContent : null;
  return heading.dataset.by === "size" ? Math.abs(cell.dataset.value) : Number(cell.dataset.value);
}

// A heading's first click sorts by it, its second reverses that, and its third restores the page's order.
function makeSortable(table) {
  const body = table.tBodies[0];
  const original = [...body.rows];
  const headings = [...table.tHead.rows[0].cells];
  const collator = new Intl.Collator("en", { numeric: true });
  for (const heading of headings) {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    const turns = heading.dataset.first === "ascending" ? ["ascending", "descending"] : ["descending", "ascending"];
    heading.addEventListener("click", () => {
      const direction = turns[turns.indexOf(heading.getAttribute("aria-sort")) + 1];
      for (const other of headings) other.removeAttribute("aria-sort");
      const keyed = original.map((row) => [sortKey(row, heading), row]);
      if (direction) {
        heading.setAttribute("aria-sort", direction);
        const sign = direction === "ascending" ? 1 : -1;
        keyed.sort(([a], [b]) => {
          if (a === null || b === null) return (a === null) - (b === null);
          return sign * (typeof a === "string" ? collator.compare(a, b) : a - b);
        });
      }
      body.append(...keyed.map(([, row]) => row));
    });
  }
}

document.querySelectorAll("table.sortable").forEach(makeSortable);
for (const box of document.querySelectorAll("input[data-toggles]")) {
  const apply = () => box.closest("section").querySelector("table").classList.toggle(box.dataset.toggles, box.checked);
  box.closest(".controls").hidden = false;
  box.addEventListener("change", apply);
  window.addEventListener("pageshow", apply); // a browser may restore the boxes after a reload
}
