"use strict";
const byId = (id) => document.getElementById(id);
let latest = 0;

async function detect(file) {
  if (!file) return;
  const turn = ++latest, form = new FormData(), image = byId("image");
  form.append("api_key", byId("key").value);
  form.append("image", file);
  byId("boxes").replaceChildren();
  byId("found").replaceChildren();
  byId("status").textContent = "Looking…";
  URL.revokeObjectURL(image.src);
  image.src = URL.createObjectURL(file);
  try {
    const answer = await (await fetch("v1/vision/detection", { method: "POST", body: form })).json();
    if (!answer.success) throw new Error(answer.error);
    await image.decode().catch(() => {}); // A TIFF, which a browser cannot show, still gets its list.
    if (turn !== latest) return;
    answer.predictions.forEach((found, index) => show(found, index + 1, image));
    byId("status").textContent = `Found ${answer.predictions.length} in ${answer.duration} ms.`;
  } catch (error) {
    if (turn === latest) byId("status").textContent = error.message;
  }
}

function show(found, number, image) {
  const [item, box, tag] = ["li", "div", "b"].map((kind) => document.createElement(kind));
  item.textContent = box.title = `${found.label} ${Math.round(100 * found.confidence)}%`;
  byId("found").append(item);
  if (!image.naturalWidth) return;
  tag.textContent = number;
  box.append(tag);
  Object.assign(box.style, {
    left: `${(100 * found.x_min) / image.naturalWidth}%`,
    top: `${(100 * found.y_min) / image.naturalHeight}%`,
    width: `${(100 * (found.x_max - found.x_min)) / image.naturalWidth}%`,
    height: `${(100 * (found.y_max - found.y_min)) / image.naturalHeight}%`,
    color: `hsl(${number * 137.5} 100% 60%)`,
  });
  byId("boxes").append(box);
}

byId("file").addEventListener("change", (event) => detect(event.target.files[0]));
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  detect(event.dataTransfer.files[0]);
});
