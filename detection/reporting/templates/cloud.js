// Draws each 3D view point by point, since control-room machines and remote desktops often lack WebGL.
const TONES = { critical: "#ff5a4f", major: "#ff9a3d", minor: "#ffd23d", equipment: "#6cb2ff" };

async function readPoints(cloud, photo) {
  const [width, height] = cloud.size;
  const [fx, fy, cx, cy] = cloud.pinhole;
  const deflated = new Blob([Uint8Array.from(atob(cloud.steps), (letter) => letter.charCodeAt(0))]);
  const inflated = new Response(deflated.stream().pipeThrough(new DecompressionStream("deflate")));
  const steps = new Uint16Array(await inflated.arrayBuffer());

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

function projector({ yaw, pitch, zoom }, middle, focal, canvas) {
  const [sinYaw, cosYaw, sinPitch, cosPitch] = [Math.sin(yaw), Math.cos(yaw), Math.sin(pitch), Math.cos(pitch)];
  const [centreX, centreY] = [canvas.width / 2, canvas.height / 2];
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
    const side = Math.min(12, Math.ceil((1.25 * seen.scale * z) / gridFocal));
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
  for (const { number, kind, corners } of marks) {
    const outline = corners.map((corner) => ({ ...project(...corner) }));
    context.strokeStyle = context.fillStyle = TONES[kind];
    context.beginPath();
    for (const { x, y } of outline) context.lineTo(x, y);
    context.closePath();
    context.stroke();
    const [x, y] = [outline[0].x - 9 * pixel, outline[0].y - 9 * pixel];
    context.beginPath();
    context.arc(x, y, 10 * pixel, 0, 2 * Math.PI);
    context.fill();
    context.fillStyle = "#17212e";
    context.fillText(number, x, y);
  }
}

async function showCloud(figure) {
  const cloud = JSON.parse(figure.querySelector("script").textContent);
  const canvas = figure.querySelector("canvas");
  const context = canvas.getContext("2d");
  const scene = await readPoints(cloud, figure.parentElement.querySelector("img"));
  const focal = (cloud.pinhole[0] * canvas.width) / cloud.size[0];
  const camera = { yaw: 0.4, pitch: 0.2, zoom: 0.85 };
  let pending = false;

  const draw = () => {
    const project = projector(camera, scene.middle, focal, canvas);
    drawPoints(context, scene, project, cloud.pinhole[0]);
    drawMarks(context, cloud.marks, project);
    pending = false;
  };
  const move = (yaw, pitch, zoom = 1) => {
    camera.yaw = Math.max(-1.5, Math.min(1.5, camera.yaw + yaw));
    camera.pitch = Math.max(-1.5, Math.min(1.5, camera.pitch + pitch));
    camera.zoom = Math.max(0.3, Math.min(6, camera.zoom * zoom));
    if (!pending) requestAnimationFrame(draw);
    pending = true;
  };

  let last;
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    last = event;
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!canvas.hasPointerCapture(event.pointerId)) return;
    move((last.clientX - event.clientX) / 200, (event.clientY - last.clientY) / 200);
    last = event;
  });
  canvas.addEventListener("keydown", (event) => {
    const turn = { ArrowLeft: [0.1, 0], ArrowRight: [-0.1, 0], ArrowUp: [0, -0.1], ArrowDown: [0, 0.1] }[event.key];
    if (!turn) return;
    event.preventDefault();
    move(...turn);
  });
  for (const button of figure.querySelectorAll("[data-zoom]")) {
    button.addEventListener("click", () => move(0, 0, Number(button.dataset.zoom)));
  }
  draw();
  figure.dataset.points = scene.colours.length;
}

(async () => {
  for (const figure of document.querySelectorAll(".cloud")) await showCloud(figure);
})();
