// The review page. Names and labels are only ever set as text.
const $ = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}
const words = (label) => label.replaceAll("_", " ");
const ORDER = ["new", "grown", "unchanged", "not seen", "gone"];

let defects = [];
let decisions = [];
let current = null;
let busy = false;

function say(text, failed = false) {
  $("said").textContent = text;
  $("said").classList.toggle("failed", failed);
}

async function ask(path, body) {
  const sending = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body && sending).catch(() => {
    throw new Error("The review has stopped, and nothing was saved. Start it again, and open its new address.");
  });
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

// One decision at a time: a second key press must not land on a finding that has yet to be shown.
async function decide(path, body) {
  if (busy) return;
  busy = true;
  try {
    const place = listed().findIndex((one) => one.id === current);
    const { decision, defects: own } = await ask(path, body);
    defects = [...defects.filter((one) => one.asset !== decision.asset), ...own];
    decisions = [...decisions.filter((one) => one.number !== decision.number), decision];
    if (decision.undone) current = decision.defects[0] ?? current;
    say(decision.text);
    draw(place);
    if (!$("zones").hidden) drawBaseline();
  } catch (error) {
    await load().catch(() => {});
    say(error.message, true);
  } finally {
    busy = false;
  }
}

function judge(kind, label) {
  const chosen = defects.find((one) => one.id === current);
  if (chosen) decide("judge", { kind, label, defect: chosen.id, visit: chosen.visit });
}

function listed() {
  const rank = (one) => ORDER.indexOf(one.change);
  const wanted = (one) => $("show").value === "all" || (!one.review && one.change !== "gone");
  const byName = (a, b) => a.asset.localeCompare(b.asset, undefined, { numeric: true }) || a.id.localeCompare(b.id);
  return defects.filter(wanted).sort((a, b) => rank(a) - rank(b) || byName(a, b));
}

function pill(state, element = make("span", { className: "pill" })) {
  element.textContent = element.dataset.state = state ?? "";
  return element;
}

function draw(place = 0) {
  const list = listed();
  if (!list.some((one) => one.id === current)) current = list[Math.max(0, Math.min(place, list.length - 1))]?.id;
  $("count").textContent = `${list.length} of ${defects.length}`;
  $("queue").replaceChildren(...list.map(entry));
  const newestFirst = decisions.toSorted((a, b) => b.number - a.number);
  $("log").replaceChildren(...newestFirst.map(logEntry));
  $("undo").disabled = !decisions.some((one) => !one.undone && one.kind !== "baseline");
  choose(current);
}

function entry(one) {
  const picture = one.pictures ? [make("img", { loading: "lazy", alt: "", src: `picture/${one.pictures.now}` })] : [];
  const below = make("small", {}, make("span", {}, one.asset), pill(one.review ?? one.change));
  const name = make("span", { className: "name" }, make("b", {}, words(one.label)), below);
  const button = make("button", { value: one.id, onclick: () => choose(one.id) }, ...picture, name);
  return make("li", {}, button);
}

function logEntry({ number, text, undone }) {
  const undo = undone ? [] : [make("button", { onclick: () => decide("undo", { number }) }, "Undo")];
  return make("li", { className: undone ? "undone" : "" }, make("span", {}, text), ...undo);
}

function choose(id) {
  current = id;
  const one = defects.find((each) => each.id === id);
  for (const button of all("#queue button")) button.ariaCurrent = button.value === id;
  document.querySelector("#queue [aria-current=true]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  [$("finding").hidden, $("empty").hidden] = [!one, Boolean(one)];
  if (!one) return;
  $("title").textContent = `${words(one.label)}, ${one.asset}`;
  pill(one.change, $("change"));
  pill(one.review, $("review"));
  for (const name of ["news", "measures", "id"]) $(name).textContent = one[name];
  $("before-caption").textContent = one.before_caption;
  $("now-caption").textContent = one.seen;
  for (const name of ["before", "now", "photo"]) {
    $(name).hidden = !one.pictures;
    if (one.pictures) $(name).src = `picture/${one.pictures[name]}`;
  }
  $("chart").innerHTML = one.chart; // Drawn from numbers alone.
  $("sizes").hidden = !one.chart;

  const [xs, ys] = [0, 1].map((axis) => one.outline.map((corner) => corner[axis]));
  const [left, right, top, bottom] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
  const [polygon, circle] = $("marks").children;
  polygon.setAttribute("points", one.outline.join(" "));
  const ring = { cx: (left + right) / 2, cy: (top + bottom) / 2, r: Math.hypot(right - left, bottom - top) / 2 + 24 };
  for (const [name, value] of Object.entries(ring)) circle.setAttribute(name, value);
}
$("photo").onload = ({ target }) => $("marks").setAttribute("viewBox", `0 0 ${target.naturalWidth} ${target.naturalHeight}`);

function step(by) {
  const list = listed();
  const next = list[list.findIndex((one) => one.id === current) + by];
  if (next) choose(next.id);
}

const assetQuery = () => new URLSearchParams({ asset: $("asset").value, decisions: decisions.map((one) => +one.undone).join("") });
const drawBaseline = () => ($("baseline").src = `view/${$("view").value}?${assetQuery()}`);
async function chooseAsset() {
  const { count } = await ask(`views?${assetQuery()}`).catch((error) => say(error.message, true) ?? { count: 0 });
  $("view").replaceChildren(...Array.from({ length: count }, (_, index) => new Option(`${index + 1} of ${count}`, index)));
  if (count) drawBaseline();
}

$("canvas").onpointerdown = (down) => {
  const frame = $("baseline").getBoundingClientRect();
  const share = (value) => Math.min(Math.max(value, 0), 1);
  const at = ({ clientX, clientY }) => [share((clientX - frame.left) / frame.width), share((clientY - frame.top) / frame.height)];
  const corners = (event) => {
    const [[x0, y0], [x1, y1]] = [at(down), at(event)];
    return [[x0, y0], [x1, y0], [x1, y1], [x0, y1]];
  };
  const end = () => {
    $("canvas").onpointermove = $("canvas").onpointerup = null;
    $("drawn").removeAttribute("points");
  };
  $("canvas").setPointerCapture(down.pointerId);
  $("canvas").onpointermove = (event) => $("drawn").setAttribute("points", corners(event).join(" "));
  $("canvas").onpointercancel = end;
  $("canvas").onpointerup = (up) => {
    end();
    if (Math.min(Math.abs(up.clientX - down.clientX), Math.abs(up.clientY - down.clientY)) < 5) return; // A tap.
    const { naturalWidth, naturalHeight } = $("baseline");
    const polygon = corners(up).map(([x, y]) => [x * naturalWidth, y * naturalHeight]);
    decide("zone", { asset: $("asset").value, view: Number($("view").value), polygon });
  };
};

for (const tab of all("[data-tab]")) {
  tab.onclick = () => {
    for (const other of all("[data-tab]")) $(other.dataset.tab).hidden = other !== tab;
    for (const other of all("[data-tab]")) other.ariaPressed = other === tab;
    if (tab.dataset.tab !== "zones") return;
    $("asset").value = defects.find((one) => one.id === current)?.asset ?? $("asset").value;
    chooseAsset();
  };
}
for (const button of all("[data-kind]")) button.onclick = () => judge(button.dataset.kind);
$("undo").onclick = () => decide("undo", {});
$("asset").onchange = chooseAsset;
$("view").onchange = drawBaseline;
$("show").onchange = () => {
  $("show").blur();
  draw();
};
$("relabel").onclick = () => {
  const known = new Set(defects.flatMap((one) => [...one.classes, one.label]));
  $("classes").replaceChildren(...[...known].sort().map((label) => new Option(label)));
  $("label").value = $("naming").returnValue = "";
  $("naming").showModal();
};
$("naming").onclose = () => $("naming").returnValue === "save" && judge("relabel", $("label").value);

document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || $("naming").open || event.target.matches("select")) return;
  const key = event.key.toLowerCase();
  const by = { j: 1, arrowdown: 1, k: -1, arrowup: -1 }[key];
  const button = all("[data-key]").find((one) => one.dataset.key === key && one.checkVisibility());
  if (by && !$("findings").hidden) step(by);
  else if (button && !event.repeat) button.click();
  else return;
  event.preventDefault();
};

async function load() {
  const state = await ask("state");
  ({ defects, decisions } = state);
  document.querySelector("h1").textContent = document.title = `Review: ${state.name}`;
  const chosen = $("asset").value;
  $("asset").replaceChildren(...state.assets.map((name) => new Option(name, name, false, name === chosen)));
  draw();
}
load().catch((error) => say(error.message, true));
