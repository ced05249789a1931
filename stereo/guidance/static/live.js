const REFRESH_MS = 80;
const GOOD_COVERAGE = 0.7;
const EXPOSURE = { dark: "Too dark: expose longer", good: "Exposure good", bright: "Too bright: expose shorter" };

const byId = (id) => document.getElementById(id);
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const send = (action) => fetch(action, { method: "POST" });
const figures = [];
let running = true;

async function drawImage(canvas, address) {
  const response = await fetch(address);
  if (response.status !== 200) return false;
  const image = await createImageBitmap(await response.blob());
  [canvas.width, canvas.height] = [image.width, image.height];
  canvas.getContext("2d").drawImage(image, 0, 0);
  image.close();
  return true;
}

function drawOverlay(canvas, camera) {
  const pen = canvas.getContext("2d");
  const grid = camera.coverage ?? [];
  pen.fillStyle = "rgb(40 220 130 / 22%)";
  grid.forEach((cells, row) => {
    const [width, height] = [canvas.width / cells.length, canvas.height / grid.length];
    cells.forEach((seen, column) => seen && pen.fillRect(column * width + 1, row * height + 1, width - 2, height - 2));
  });
  const scale = canvas.width / camera.size[0];
  pen.fillStyle = "#ff3d81";
  for (const [x, y] of camera.corners ?? []) {
    pen.beginPath();
    pen.arc((x + 0.5) * scale, (y + 0.5) * scale, canvas.width / 220, 0, 2 * Math.PI);
    pen.fill();
  }
}

function hint(figure, kind, text, good) {
  const element = figure.querySelector(`.${kind}`);
  element.hidden = !text;
  element.textContent = text;
  element.classList.toggle("good", Boolean(good));
}

function figureOf(index) {
  figures[index] ??= byId("depth").insertAdjacentElement("beforebegin", byId("camera").content.firstElementChild.cloneNode(true));
  return figures[index];
}

async function showCamera(camera, index) {
  const figure = figureOf(index);
  const canvas = figure.querySelector("canvas");
  if (await drawImage(canvas, `view/${index}`)) drawOverlay(canvas, camera);
  canvas.ariaLabel = `View of ${camera.name}`;
  figure.querySelector(".name").textContent = camera.serial ? `${camera.name} · ${camera.serial}` : camera.name;
  const found = camera.corners?.length;
  hint(figure, "corners", camera.corners && (found ? `${found} corners` : "No board"), found);
  const cells = camera.coverage?.flat();
  const share = cells && cells.filter(Boolean).length / cells.length;
  hint(figure, "coverage", cells && `${Math.round(100 * share)}% covered`, share >= GOOD_COVERAGE);
  const focus = `${camera.sharp ? "Sharp" : "Blurred: refocus"} (${camera.blur_px?.toFixed(1)} px)`;
  hint(figure, "focus", camera.blur_px === null ? "No edges to focus on" : focus, camera.sharp);
  hint(figure, "exposure", EXPOSURE[camera.exposure], camera.exposure === "good");
}

function showText(state) {
  byId("prompt").textContent = state.prompt;
  byId("advice").replaceChildren(
    ...state.advice.slice(0, 3).map((text) => Object.assign(document.createElement("li"), { textContent: text })),
  );
  byId("saved").textContent = state.saved ?? 0;
  byId("dropped").textContent = state.dropped ?? 0;
  byId("skew").textContent = state.skew_ms == null ? "unknown" : `${state.skew_ms.toFixed(2)} ms`;
  byId("snapshot").hidden = !state.takes_snapshots;
  byId("depth").hidden = state.depth == null;
  byId("depth").querySelector(".note").textContent = state.depth || "Matching the first pair.";
}

function stop() {
  running = false;
  document.body.classList.add("stopped");
  byId("prompt").textContent = "The capture has ended. You can close this page.";
  byId("advice").replaceChildren();
  document.querySelectorAll("button").forEach((button) => (button.disabled = true));
}

let latest = 0;

async function followCameras() {
  for (let shown = 0; running; await pause(REFRESH_MS)) {
    const state = await (await fetch("state")).json();
    if (running) showText(state);
    latest = state.number;
    if (latest !== shown) await Promise.all(state.cameras.map(showCamera));
    shown = latest;
  }
}

// Depth has its own loop, so that slow matching doesn't hold the views back.
async function followDepth() {
  for (let shown = 0; running; await pause(REFRESH_MS)) {
    if (byId("depth").hidden || latest === shown) continue;
    shown = latest;
    await drawImage(byId("depth").querySelector("canvas"), "depth");
  }
}

byId("snapshot").addEventListener("click", () => send("snapshot"));
byId("finish").addEventListener("click", () => send("finish").finally(stop));
document.addEventListener("keydown", (event) => {
  if (event.code !== "Space" || event.target.closest("button") || byId("snapshot").hidden) return;
  event.preventDefault();
  if (!event.repeat) send("snapshot");
});
Promise.all([followCameras(), followDepth()]).catch(stop);
