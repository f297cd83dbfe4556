// Zooming and dragging the lineage graph, and lighting up all that a node comes from and leads to.

const SMALLEST_READABLE = 0.75;

/** @param {SVGSVGElement} diagram */
function tracer(diagram) {
  const arrows = [.../** @type {NodeListOf<SVGElement>} */ (diagram.querySelectorAll(".arrow"))];
  const boxes = diagram.querySelectorAll(".box");
  const ways = { to: Map.groupBy(arrows, (a) => a.dataset.from), from: Map.groupBy(arrows, (a) => a.dataset.to) };

  /** @param {Event} event */
  return ({ target, type }) => {
    for (const lit of diagram.querySelectorAll(".traced")) lit.classList.remove("traced");
    const start = type.endsWith("out") ? null : /** @type {Element} */ (target).closest(".box");
    diagram.classList.toggle("tracing", start !== null);
    if (!start) return;
    for (const [end, next] of Object.entries(ways)) {
      const reached = new Set([start.getAttribute("data-box") ?? undefined]);
      for (const number of reached) {
        boxes[Number(number)]?.classList.add("traced");
        for (const arrow of next.get(number) ?? []) {
          arrow.classList.add("traced");
          reached.add(arrow.dataset[end]);
        }
      }
    }
  };
}

/** @param {HTMLElement} map @param {SVGSVGElement} diagram */
function explore(map, diagram) {
  const { width, height } = diagram.viewBox.baseVal;
  const fitting = () => Math.min(1, map.clientWidth / width, map.clientHeight / height);
  let scale = 1;

  /** Keeps the middle where it is. @param {number} wanted */
  function zoom(wanted) {
    const factor = Math.min(2, Math.max(fitting(), wanted)) / scale;
    const [x, y] = [map.scrollLeft + map.clientWidth / 2, map.scrollTop + map.clientHeight / 2];
    scale *= factor;
    diagram.setAttribute("width", String(Math.floor(width * scale)));
    diagram.setAttribute("height", String(Math.floor(height * scale)));
    map.scrollTo(x * factor - map.clientWidth / 2, y * factor - map.clientHeight / 2);
  }

  for (const button of document.querySelectorAll("[data-zoom]")) {
    const step = Number(button.getAttribute("data-zoom"));
    button.addEventListener("click", () => zoom(step ? scale * step : fitting()));
  }
  map.addEventListener("wheel", (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoom(scale * Math.exp(-event.deltaY / 200));
  });
  map.addEventListener("pointermove", ({ buttons, pointerType, movementX, movementY }) => {
    if (buttons === 1 && pointerType === "mouse") map.scrollBy(-movementX, -movementY);
  });
  const trace = tracer(diagram);
  for (const type of ["pointerover", "pointerout", "focusin", "focusout"]) map.addEventListener(type, trace);

  document.querySelector("[data-zoom-buttons]")?.removeAttribute("hidden");
  zoom(Math.max(SMALLEST_READABLE, Math.min(1, map.clientWidth / width)));
  // The first box is the one asked for, or else the least trusted.
  diagram.querySelector(".box")?.scrollIntoView({ block: "center", inline: "center" });
  window.scrollTo(0, 0);
}

const map = document.getElementById("map");
const diagram = map?.querySelector("svg");
if (map && diagram) explore(map, diagram);

for (const flow of document.querySelectorAll(".flow")) {
  const leak = flow.querySelector(".box.bad")?.getBoundingClientRect();
  if (leak) flow.scrollBy(leak.right + Math.min(220, flow.clientWidth / 5) - flow.getBoundingClientRect().right, 0);
}
