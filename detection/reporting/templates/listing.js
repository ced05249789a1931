// Sorts, filters and portions out the tables and the assets. Paper shows all that the filters leave.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// Shows the first children of a long list, with a button for more. Returns the function that starts it afresh.
function portioned(list) {
  const portion = Number(list.dataset.portion);
  const more = Object.assign(document.createElement("button"), { type: "button", className: "more" });
  (list.closest("table") ?? list).after(more);
  let limit;
  const show = (count) => {
    limit = count;
    const items = [...list.children].filter((item) => !item.hidden);
    items.forEach((item, index) => item.classList.toggle("later", index >= limit));
    more.hidden = items.length <= limit;
    more.textContent = `Show more (${(items.length - limit).toLocaleString("en")} left)`;
  };
  more.addEventListener("click", () => show(limit + Math.max(portion, limit)));
  show(portion);
  return () => show(portion);
}
const restarts = new Map(all("[data-portion]").map((list) => [list, portioned(list)]));

const collator = new Intl.Collator(undefined, { numeric: true });
for (const button of all("th button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement;
    const body = heading.closest("table").tBodies[0];
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");

    const keyed = [...body.rows].map((row) => {
      const cell = row.cells[heading.cellIndex];
      return { row, value: cell.dataset.value, text: cell.textContent };
    });
    keyed.sort((a, b) => {
      if (a.value === undefined) return sign * collator.compare(a.text, b.text);
      // Rows with no value go last, in either direction.
      return a.value === "" || b.value === "" ? (a.value === "") - (b.value === "") : sign * (a.value - b.value);
    });
    body.replaceChildren();
    for (const { row } of keyed) body.append(row);
    restarts.get(body)?.();
  });
}

function applyFilters() {
  const chosen = all("#filters select").filter((select) => select.value);
  const rows = all("tr[data-number]");
  for (const row of [...rows, ...all(".change")]) row.hidden = !chosen.every(({ name, value }) => row.dataset[name] === value);

  // Choosing only an asset keeps all of it: also the photos, and the problems, of one that has no finding.
  const left = rows.filter((row) => !row.hidden);
  const byFinding = chosen.some(({ name }) => name !== "asset");
  const photos = new Set(left.map((row) => row.dataset.photo));
  const assets = new Set(byFinding ? left.map((row) => row.dataset.asset) : chosen.map(({ value }) => value));
  for (const view of all(".view")) view.hidden = byFinding && !photos.has(view.id);
  for (const asset of all(".asset")) asset.hidden = chosen.length > 0 && !assets.has(asset.dataset.asset);
  for (const restart of restarts.values()) restart();

  const names = chosen.map((select) => `${select.getAttribute("aria-label").toLowerCase()} “${select.selectedOptions[0].text}”`);
  const note = document.getElementById("filtered");
  note.textContent = `Showing only ${names.join(", ")}: ${left.length} of ${rows.length} findings.`;
  note.hidden = chosen.length === 0;
}
const filters = document.getElementById("filters");
filters?.addEventListener("change", applyFilters);
filters?.querySelector("[type=reset]").addEventListener("click", () => {
  filters.reset();
  applyFilters();
});

// A link reaches its target even where a filter or a portion hides it.
function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (target?.closest("[hidden]")) {
    filters.reset();
    applyFilters();
  }
  for (let part = target; part; part = part.parentElement) part.classList.remove("later");
  return target;
}
document.addEventListener("click", ({ target }) => {
  const link = target.closest("a[href^='#']");
  if (link) reveal(link.getAttribute("href"));
});
reveal(location.hash)?.scrollIntoView();
addEventListener("hashchange", () => reveal(location.hash)?.scrollIntoView());
