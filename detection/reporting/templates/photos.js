// Leads from a row to its mark on a photo, and enlarges photos.
const enlarged = document.getElementById("enlarged");

function highlight(number) {
  for (const part of all(".chosen")) part.classList.remove("chosen");
  for (const part of all(`.photo [data-number="${number}"]`)) part.classList.add("chosen");
}

function enlarge(title, photo, closeUps = []) {
  const strip = Object.assign(document.createElement("div"), { className: "close-ups" });
  strip.append(...closeUps.map((image) => image.cloneNode()));
  enlarged.querySelector("h3").textContent = title;
  enlarged.querySelector(".content").replaceChildren(...(photo ? [photo.cloneNode(true)] : []), strip);
  enlarged.showModal();
}

document.addEventListener("click", ({ target }) => {
  const [row, view, link] = [target.closest("tr[data-number]"), target.closest(".view"), target.closest("a")];
  if (enlarged.open) {
    if (link || target === enlarged) enlarged.close();
  } else if (row) {
    highlight(row.dataset.number);
    if (target.closest(".enlarge")) {
      const title = `${row.dataset.number}. ${row.querySelector(".label b").textContent}, ${row.dataset.asset}`;
      enlarge(title, document.getElementById(row.dataset.photo)?.querySelector(".photo"), all("img", row));
    } else if (!link && getSelection().isCollapsed) {
      row.querySelector(".label a")?.click();
    }
  } else if (view && !link && target.closest(".photo, .enlarge")) {
    enlarge(view.querySelector("figcaption span").textContent, view.querySelector(".photo"));
  }
});
