/** @typedef {{label: string, confidence: number, x_min: number, y_min: number, x_max: number, y_max: number}} Found */
/** @typedef {{predictions: Found[], duration: number, width: number, height: number, preview: string}} Answer */

const SLOW_SECONDS = 3;
const MOST_SECONDS = 120;

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const chooser = /** @type {HTMLInputElement} */ (byId("file"));
const key = /** @type {HTMLInputElement} */ (byId("key"));
const image = /** @type {HTMLImageElement} */ (byId("image"));

/** @type {File | undefined} */
let chosen;
let latest = new AbortController();

/** @param {string} text */
function say(text) {
  byId("status").textContent = text;
}

/** @param {File | undefined} file */
async function detect(file) {
  if (!file) return;
  chosen = file;
  latest.abort();
  latest = new AbortController();
  const { signal } = latest;
  byId("again").removeAttribute("disabled");
  byId("boxes").replaceChildren();
  byId("found").replaceChildren();
  image.hidden = true;
  say("Looking…");
  const slow = setTimeout(() => {
    if (!signal.aborted) say("The server is slow to answer. Still waiting…");
  }, 1000 * SLOW_SECONDS);
  try {
    const answer = await ask(await formOf(file), signal);
    if (!signal.aborted) show(answer, file.name);
  } catch (error) {
    if (!signal.aborted) say(/** @type {Error} */ (error).message);
  } finally {
    clearTimeout(slow);
  }
}

/**
 * Read the file before it is sent, since fetch fails alike on an unreadable file and a stopped server.
 * @param {File} file
 */
async function formOf(file) {
  const largest = Number(chooser.dataset.largest);
  if (file.size > largest) {
    throw new Error(`${file.name} is past the limit of ${largest / 2 ** 20} MiB. Scale it down.`);
  }
  const bytes = await file.arrayBuffer().catch(() => {
    throw new Error(`${file.name} cannot be read. If it has changed or moved, choose it again.`);
  });
  const form = new FormData();
  form.append("api_key", key.value);
  form.append("preview", "1");
  form.append("image", new Blob([bytes]));
  return form;
}

/**
 * Send the form, and return the server's answer or throw an error that says what went wrong.
 * @param {FormData} body
 * @param {AbortSignal} replaced
 * @returns {Promise<Answer>}
 */
async function ask(body, replaced) {
  const late = AbortSignal.timeout(1000 * MOST_SECONDS);
  const lost = () => {
    throw new Error(
      late.aborted
        ? `The server gave no answer in ${MOST_SECONDS} seconds. Look at its log, and try again.`
        : "The server cannot be reached. If it has stopped, start it and try again.",
    );
  };
  const address = new URL("v1/vision/detection", location.href);
  const signal = AbortSignal.any([replaced, late]);
  const response = await fetch(address, { method: "POST", body, signal }).catch(lost);
  const answer = parsed(await response.text().catch(lost));
  if (typeof answer?.success !== "boolean") {
    const advice =
      response.status === 413
        ? "Raise its limit on uploads, or scale the image down."
        : "Check that the server is running, and that the proxy passes requests on to it.";
    throw new Error(`A proxy answered in the server's place, with status ${response.status}. ${advice}`);
  }
  if (response.status === 401) {
    key.focus();
    throw new Error("The key is missing or wrong. Type the server's key, and try again.");
  }
  if (!answer.success) throw new Error(answer.error);
  return answer;
}

/** @param {string} text */
function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

/**
 * @param {Answer} answer
 * @param {string} name
 */
function show({ predictions, duration, width, height, preview }, name) {
  image.src = preview;
  image.hidden = false;
  for (const [index, found] of predictions.entries()) {
    const item = document.createElement("li");
    const box = document.createElement("div");
    const caption = document.createElement("b");
    item.textContent = `${found.label} ${Math.round(100 * found.confidence)}%`;
    caption.textContent = item.textContent;
    box.append(caption);
    box.classList.toggle("right", found.x_min > 0.75 * width); // So that the caption stays on the picture.
    box.style.setProperty("--colour", `hsl(${index * 137.5} 100% 70%)`);
    Object.assign(box.style, {
      left: `${(100 * found.x_min) / width}%`,
      top: `${(100 * found.y_min) / height}%`,
      width: `${(100 * (found.x_max - found.x_min)) / width}%`,
      height: `${(100 * (found.y_max - found.y_min)) / height}%`,
      zIndex: predictions.length - index,
    });
    byId("found").append(item);
    byId("boxes").append(box);
  }
  say(`Found ${predictions.length} in ${name}, in ${duration} ms.`);
}

chooser.addEventListener("change", () => {
  void detect(chooser.files?.[0]);
  chooser.value = ""; // Otherwise choosing the same file again would be no change.
});
byId("retry").addEventListener("submit", (event) => {
  event.preventDefault();
  void detect(chosen);
});
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  void detect(event.dataTransfer?.files[0]);
});
