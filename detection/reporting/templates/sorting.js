// Sorts a table by the heading that is clicked. Rows with no value go last, in either direction.
const collator = new Intl.Collator(undefined, { numeric: true });

for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement;
    const body = heading.closest("table").tBodies[0];
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");

    const compare = (firstRow, secondRow) => {
      const [first, second] = [firstRow, secondRow].map((row) => row.cells[heading.cellIndex]);
      const [a, b] = [first.dataset.value, second.dataset.value];
      if (a === undefined) return sign * collator.compare(first.textContent, second.textContent);
      return a === "" || b === "" ? (a === "") - (b === "") : sign * (a - b);
    };
    body.append(...[...body.rows].sort(compare));
  });
}
