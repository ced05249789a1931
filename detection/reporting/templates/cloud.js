// Draws each 3D view point by point, since control-room machines and remote desktops often lack WebGL.
const TONES = { critical: "#ff5a4f", major: "#ff9a3d", minor: "#ffd23d", equipment: "#6cb2ff" };
const HOME = { yaw: 0.4, pitch: 0.2, zoom: 0.85, panX: 0, panY: 0 };
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

async function readPoints(cloud, photo) {
  const [width, height] = cloud.size;
  const [fx, fy, cx, cy] = cloud.pinhole;
  const deflated = new Blob([Uint8Array.from(atob(cloud.steps), (letter) => letter.charCodeAt(0))]);
  const inflated = new Response(deflated.stream().pipeThrough(new DecompressionStream("deflate")));
  const steps = new Uint16Array(await inflated.arrayBuffer());

  photo.loading = "eager";
  await photo.decode();
  const context = Object.assign(document.createElement("canvas"), { width, height }).getContext("2d");
  context.drawImage(photo, 0, 0, width, height);
  const pixels = new Uint32Array(context.getImageData(0, 0, width, height).data.buffer);

  const points = [];
  const colours = [];
  const known = steps.filter(Boolean).sort();
  const middle = known[known.length >> 1] * cloud.unit || 1;
  const [byColumn, byRow, constant] = cloud.backdrop;
  steps.forEach((step, index) => {
    const [column, row] = [index % width, Math.floor(index / width)];
    const z = cloud.unit * (step || 1 / (byColumn * column + byRow * row + constant));
    if (!step && !(z > 0 && z < 3 * middle)) return;
    points.push(((column - cx) * z) / fx, ((row - cy) * z) / fy, z);
    colours.push(step ? pixels[index] : pixels[index] - ((pixels[index] >>> 2) & 0x3f3f3f));
  });
  return { points: Float32Array.from(points), colours: Uint32Array.from(colours), middle };
}

function projector({ yaw, pitch, zoom, panX, panY }, middle, focal, canvas) {
  const [sinYaw, cosYaw, sinPitch, cosPitch] = [Math.sin(yaw), Math.cos(yaw), Math.sin(pitch), Math.cos(pitch)];
  const [centreX, centreY] = [canvas.width / 2 + panX, canvas.height / 2 + panY];
  const seen = { x: 0, y: 0, z: 0, scale: 0 };
  return (x, y, z) => {
    const behind = cosYaw * (z - middle) - sinYaw * x;
    seen.z = sinPitch * y + cosPitch * behind + 2 * middle;
    seen.scale = (2 * focal * zoom) / seen.z;
    seen.x = centreX + (cosYaw * x + sinYaw * (z - middle)) * seen.scale;
    seen.y = centreY + (cosPitch * y - sinPitch * behind) * seen.scale;
    return seen;
  };
}

function drawPoints(context, { points, colours }, project, gridFocal) {
  const { width, height } = context.canvas;
  const image = context.createImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  const nearest = new Float32Array(width * height).fill(Infinity);
  for (let index = 0; index < colours.length; index++) {
    const z = points[3 * index + 2];
    const seen = project(points[3 * index], points[3 * index + 1], z);
    const side = Math.min(32, Math.ceil((1.25 * seen.scale * z) / gridFocal));
    const left = Math.round(seen.x - side / 2);
    const top = Math.round(seen.y - side / 2);
    if (seen.z <= 0 || left < 0 || top < 0 || left + side > width || top + side > height) continue;
    for (let row = top; row < top + side; row++) {
      for (let at = row * width + left, end = at + side; at < end; at++) {
        if (seen.z < nearest[at]) {
          nearest[at] = seen.z;
          pixels[at] = colours[index];
        }
      }
    }
  }
  context.putImageData(image, 0, 0);
}

function drawMarks(context, marks, project) {
  const pixel = context.canvas.width / (context.canvas.clientWidth || 600);
  Object.assign(context, { lineWidth: 2 * pixel, font: `bold ${12 * pixel}px sans-serif`, textAlign: "center", textBaseline: "middle" });
  const { width, height } = context.canvas;
  const radius = 11 * pixel;
  const badges = [];
  for (const { number, kind, corners } of marks) {
    const outline = corners.map((corner) => ({ ...project(...corner) }));
    context.strokeStyle = TONES[kind];
    context.beginPath();
    for (const { x, y } of outline) context.lineTo(x, y);
    context.closePath();
    const corner = outline.find(({ x, y }) => x >= 0 && y >= 0 && x <= width && y <= height);
    // A number spirals out from its corner until it is clear of the others.
    for (let turn = 0; corner && turn < 200; turn++) {
      const [angle, reach] = [3.93 + 2.4 * turn, radius * Math.sqrt(1 + turn)];
      const x = clamp(corner.x + reach * Math.cos(angle), radius, width - radius);
      const y = clamp(corner.y + reach * Math.sin(angle), radius, height - radius);
      if (badges.some((other) => Math.hypot(other.x - x, other.y - y) < 2 * radius)) continue;
      badges.push({ x, y, number, kind });
      context.moveTo(corner.x, corner.y);
      context.lineTo(x, y);
      break;
    }
    context.stroke();
  }
  for (const { x, y, number, kind } of badges) {
    context.fillStyle = TONES[kind];
    context.beginPath();
    context.arc(x, y, radius, 0, 2 * Math.PI);
    context.fill();
    context.fillStyle = "#17212e";
    context.fillText(number, x, y, 1.8 * radius);
  }
}

// Lets the mouse, fingers, keys and buttons of a figure move a camera.
function steer(figure, camera, moved) {
  const canvas = figure.querySelector("canvas");
  const change = (values) => moved(Object.assign(camera, values));
  const turn = (x, y) => change({ yaw: clamp(camera.yaw - x / 260, -1.5, 1.5), pitch: clamp(camera.pitch + y / 260, -1.5, 1.5) });
  const pan = (x, y) => change({ panX: camera.panX + x, panY: camera.panY + y });
  const zoom = (factor, { x, y } = { x: 0, y: 0 }) => {
    const by = clamp(camera.zoom * factor, 0.3, 12) / camera.zoom;
    change({ zoom: camera.zoom * by, panX: x + (camera.panX - x) * by, panY: y + (camera.panY - y) * by });
  };
  const fromCentre = ({ clientX, clientY }) => {
    const { left, top, width, height } = canvas.getBoundingClientRect();
    const scale = canvas.width / width;
    return { x: (clientX - left - width / 2) * scale, y: (clientY - top - height / 2) * scale };
  };

  const pointers = new Map();
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, fromCentre(event));
  });
  for (const end of ["pointerup", "pointercancel"]) canvas.addEventListener(end, (event) => pointers.delete(event.pointerId));
  canvas.addEventListener("pointermove", (event) => {
    const [last, now] = [pointers.get(event.pointerId), fromCentre(event)];
    if (!last) return;
    pointers.set(event.pointerId, now);
    const other = [...pointers.values()].find((pointer) => pointer !== now);
    if (other) {
      const apart = ({ x, y }) => Math.hypot(x - other.x, y - other.y) || 1;
      pan((now.x - last.x) / 2, (now.y - last.y) / 2);
      zoom(apart(now) / apart(last), { x: (now.x + other.x) / 2, y: (now.y + other.y) / 2 });
    } else {
      (event.shiftKey || event.buttons > 1 ? pan : turn)(now.x - last.x, now.y - last.y);
    }
  });
  canvas.addEventListener("contextmenu", (event) => event.preventDefault());
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    // Some browsers count in lines. A trackpad's pinch comes as a wheel with Ctrl, in small steps.
    const pixels = event.deltaY * (event.deltaMode ? 33 : event.ctrlKey ? 5 : 1);
    zoom(Math.exp(-clamp(pixels, -300, 300) / 500), fromCentre(event));
  }, { passive: false });
  canvas.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const arrow = { ArrowLeft: [-26, 0], ArrowRight: [26, 0], ArrowUp: [0, -26], ArrowDown: [0, 26] }[event.key];
    const factor = { "+": 1.25, "=": 1.25, "-": 0.8 }[event.key];
    if (arrow) (event.shiftKey ? pan : turn)(...arrow);
    else if (factor) zoom(factor);
    else if (event.key === "0") change(HOME);
    else return;
    event.preventDefault();
  });
  for (const button of figure.querySelectorAll("[data-zoom]")) {
    button.addEventListener("click", () => zoom(Number(button.dataset.zoom)));
  }
  figure.querySelector("[data-reset]").addEventListener("click", () => change(HOME));
}

async function showCloud(figure) {
  const cloud = JSON.parse(figure.querySelector("script").textContent);
  const canvas = figure.querySelector("canvas");
  const context = canvas.getContext("2d");
  const scene = await readPoints(cloud, figure.parentElement.querySelector("img"));
  const focal = (cloud.pinhole[0] * canvas.width) / cloud.size[0];
  const camera = { ...HOME };
  let pending = false;

  const draw = () => {
    const project = projector(camera, scene.middle, focal, canvas);
    drawPoints(context, scene, project, cloud.pinhole[0]);
    drawMarks(context, cloud.marks, project);
    pending = false;
  };
  steer(figure, camera, () => {
    if (!pending) requestAnimationFrame(draw);
    pending = true;
  });
  draw();
  figure.dataset.points = scene.colours.length;
}

// The first few are made at once, and the others as they come near the screen.
const nearing = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    nearing.unobserve(target);
    showCloud(target);
  }
}, { rootMargin: "100%" });
document.querySelectorAll(".cloud").forEach((figure, index) => (index < 3 ? showCloud(figure) : nearing.observe(figure)));
