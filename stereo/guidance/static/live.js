const REFRESH_MS = 80;
const RETRY_MS = 500;
const PATIENCE_MS = 10_000;
const GOOD_COVERAGE = 0.7;
const EXPOSURE = { dark: "Too dark: expose longer", good: "Exposure good", bright: "Too bright: expose shorter" };

const byId = (id) => document.getElementById(id);
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const figures = [];
let running = true;
let finishing = false;

async function request(address, options) {
  const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS), ...options });
  if (!response.ok) throw new Error(`${address} was answered with ${response.status}`);
  return response;
}

function notify(text) {
  byId("notice").hidden = !text;
  byId("notice").textContent = text;
}

async function drawImage(canvas, address) {
  const response = await request(address);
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
  if (camera.target) drawTarget(canvas, camera.target);
}

function drawTarget(canvas, shares) {
  const pen = canvas.getContext("2d");
  const unit = canvas.width / 200;
  const corners = shares.map(([x, y]) => [unit + x * (canvas.width - 2 * unit), unit + y * (canvas.height - 2 * unit)]);
  const middle = [0, 1].map((axis) => corners.reduce((sum, corner) => sum + corner[axis] / 4, 0));
  const label = ["Hold the board here", ...middle];
  pen.beginPath();
  corners.forEach((corner) => pen.lineTo(...corner));
  pen.closePath();
  Object.assign(pen, { font: `600 ${7 * unit}px system-ui`, textAlign: "center", textBaseline: "middle", lineJoin: "round" });
  // Black under yellow shows on any scene.
  Object.assign(pen, { strokeStyle: "#000", lineWidth: 2 * unit });
  pen.stroke();
  pen.strokeText(...label);
  Object.assign(pen, { strokeStyle: "#ffe14d", fillStyle: "#ffe14d", lineWidth: unit });
  pen.stroke();
  pen.fillText(...label);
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

function showWords(prompt, lines) {
  // Untouched text can be selected and copied, and a screen reader says it once.
  if (byId("prompt").textContent !== prompt) byId("prompt").textContent = prompt;
  if (byId("advice").textContent === lines.join("")) return;
  byId("advice").replaceChildren(...lines.map((text) => Object.assign(document.createElement("li"), { textContent: text })));
}

function showText(state) {
  if (state.ending) showWords(state.ending.headline, state.ending.details);
  else showWords(finishing ? "Finishing." : state.prompt, state.advice);
  byId("saved").textContent = state.saved ?? 0;
  byId("dropped").textContent = state.dropped ?? 0;
  byId("skew").textContent = state.skew_ms == null ? "unknown" : `${state.skew_ms.toFixed(2)} ms`;
  byId("snapshot").hidden = !state.takes_snapshots;
  byId("depth").hidden = state.depth == null;
  byId("depth").querySelector(".note").textContent = state.depth || "Matching the first pair.";
}

function stop(ending) {
  running = false;
  document.body.classList.add("stopped");
  document.body.classList.toggle("failed", !ending.succeeded);
  document.querySelectorAll("button").forEach((button) => (button.disabled = true));
  notify("");
}

function showConnection(connected) {
  if (connected !== document.body.classList.contains("disconnected")) return;
  document.body.classList.toggle("disconnected", !connected);
  notify(connected ? "" : "Reconnecting. The capture may still be running; its terminal says if it has ended. Saved sets are safe.");
}

let latest = 0;

async function followCameras() {
  for (let shown = 0; running; await pause(REFRESH_MS)) {
    try {
      const state = await (await request("state")).json();
      showConnection(true);
      showText(state);
      if (state.ending) return stop(state.ending);
      if (finishing) await request("finish", { method: "POST" });
      latest = state.number;
      if (latest !== shown) await Promise.all(state.cameras.map(showCamera));
      shown = latest;
    } catch {
      showConnection(false);
      await pause(RETRY_MS);
    }
  }
}

// Depth has its own loop, so that slow matching doesn't hold the views back.
async function followDepth() {
  for (let shown = 0; running; await pause(REFRESH_MS)) {
    if (byId("depth").hidden || latest === shown) continue;
    const wanted = latest;
    await drawImage(byId("depth").querySelector("canvas"), "depth").then(
      () => (shown = wanted),
      () => pause(RETRY_MS),
    );
  }
}

// Never sent again by itself: by then the scene would be another.
const takeSet = () =>
  request("snapshot", { method: "POST" }).then(
    () => notify(""),
    () => running && notify("That press may not have arrived. If Saved didn't go up, press again."),
  );

byId("snapshot").addEventListener("click", takeSet);
byId("finish").addEventListener("click", () => (finishing = true));
document.addEventListener("keydown", (event) => {
  if (event.code !== "Space" || event.target.closest("button") || byId("snapshot").hidden || !running) return;
  event.preventDefault();
  if (!event.repeat) takeSet();
});
followCameras();
followDepth();
