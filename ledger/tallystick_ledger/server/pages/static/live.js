// Keeps a page up to date. The stream only says when to look; the server draws the page again.

const PAUSE_MILLISECONDS = 1000;
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
/** @type {EventSource | undefined} */
let stream;
/** @type {Map<string, string>} */
const drawn = new Map();
let isRefreshing = false;
let isWanted = false;

/** @param {boolean} isLive */
function mark(isLive) {
  const light = document.getElementById("live");
  if (!light) return;
  light.hidden = false;
  light.className = `live ${isLive ? "busy" : "bad"}`;
  light.textContent = isLive ? "Live" : "Not connected, so this may be out of date";
}

/** Keeps what someone is typing, and where they are. @param {Element} region @param {Element} fresh */
function swap(region, fresh) {
  const focused = document.activeElement;
  const scrolled = [...region.querySelectorAll(".scroll")].map((part) => part.scrollLeft);
  for (const draft of region.querySelectorAll("[data-draft][open], div[data-draft]")) {
    fresh.querySelector(`[id="${draft.id}"]`)?.replaceWith(draft);
  }
  region.replaceWith(fresh);
  for (const [index, part] of fresh.querySelectorAll(".scroll").entries()) part.scrollLeft = scrolled[index] ?? 0;
  if (focused instanceof HTMLElement) {
    (focused.isConnected ? focused : document.getElementById(focused.id))?.focus({ preventScroll: true });
  }
}

async function redraw() {
  const response = await fetch(location.href, { headers: { Accept: "text/html" } });
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const fresh of page.querySelectorAll("[data-region]")) {
    const region = document.getElementById(fresh.id);
    const markup = fresh.outerHTML;
    if (region && drawn.get(fresh.id) !== markup) swap(region, document.adoptNode(fresh));
    drawn.set(fresh.id, markup);
  }
  document.title = page.title;
  document.dispatchEvent(new Event("refreshed"));
  const { live, place } = /** @type {HTMLElement} */ (page.querySelector("main")).dataset;
  main.dataset.place = place;
  if (live === undefined) delete main.dataset.live;
  if (live === undefined || !stream || stream.readyState === EventSource.CLOSED) connect();
}

/** A storm of events costs one request a second. */
async function refresh() {
  isWanted = true;
  if (isRefreshing) return;
  isRefreshing = true;
  while (isWanted && main.dataset.live !== undefined) {
    isWanted = false;
    try {
      await redraw();
      if (stream?.readyState === EventSource.OPEN) mark(true);
    } catch {
      mark(false);
      isWanted = true;
    }
    await new Promise((resume) => setTimeout(resume, PAUSE_MILLISECONDS));
  }
  isRefreshing = false;
}

/** A browser has six connections to a server, so a tab out of sight gives its own up and only looks now and then. */
function connect() {
  stream?.close();
  stream = undefined;
  if (document.hidden || main.dataset.live === undefined) return;
  stream = new EventSource(`${main.dataset.root}api/v1/stream?after=${main.dataset.place}&${main.dataset.live}`);
  stream.addEventListener("open", () => mark(true));
  stream.addEventListener("error", () => {
    mark(false);
    if (stream?.readyState === EventSource.CLOSED) refresh();
  });
  stream.addEventListener("alert", refresh);
  stream.addEventListener("seal", refresh);
}

if (main.dataset.live !== undefined) {
  for (const region of document.querySelectorAll("[data-region]")) drawn.set(region.id, region.outerHTML);
  document.addEventListener("visibilitychange", connect);
  setInterval(refresh, 1000 * Number(main.dataset.every ?? 30));
  connect();
}
