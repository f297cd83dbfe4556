// Small comforts on every page. None is needed to read or use one.

const root = document.documentElement;
const relative = new Intl.RelativeTimeFormat("en");
/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
];

function freshen() {
  for (const time of document.querySelectorAll("time")) {
    if (!("ago" in time.dataset)) continue;
    const span = Date.parse(time.dateTime) - Date.now();
    const unit = UNITS.find(([, length]) => Math.abs(span) >= length);
    time.textContent = unit ? relative.format(Math.trunc(span / unit[1]), unit[0]) : "just now";
  }
  // Behind a proxy, only the browser knows the address at which the ledger is reached.
  for (const origin of document.querySelectorAll("[data-origin]")) {
    if (origin.textContent !== location.origin) origin.textContent = location.origin;
  }
  // Browsers offer the clipboard only over HTTPS and on loopback.
  for (const button of document.querySelectorAll("[data-copy]")) button.toggleAttribute("hidden", !navigator.clipboard);
}

function switchTheme() {
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}

/** @param {Element} button */
async function copy(button) {
  await navigator.clipboard.writeText(button.previousElementSibling?.textContent ?? "");
  button.textContent = "Copied";
  setTimeout(() => {
    button.textContent = "Copy";
  }, 1500);
}

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof Element)) return;
  if (target.closest("#theme")) switchTheme();
  if (target.matches("[data-copy]")) copy(target);
  const draft = target.closest("[data-draft] summary")?.parentElement;
  // The form opens only after this event.
  if (draft) requestAnimationFrame(() => /** @type {HTMLElement} */ (draft.querySelector("[name=reason]")).focus());
});

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  const hasCommand = event.ctrlKey || event.metaKey;
  if (!(target instanceof HTMLElement || target instanceof SVGElement)) return;
  if (key === "/" && !hasCommand && !target.matches("input, textarea, select")) {
    event.preventDefault();
    document.getElementById("search")?.focus();
  } else if (key === "Enter" && hasCommand && target instanceof HTMLTextAreaElement) {
    target.form?.requestSubmit();
  } else if (key === "Escape") {
    const draft = target.closest("details[data-draft]");
    draft?.removeAttribute("open");
    draft?.querySelector("summary")?.focus();
  }
});

// Filters live in the address, which is tidier without the empty ones.
for (const form of document.forms) {
  form.addEventListener("formdata", ({ formData }) => {
    for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
  });
}

document.getElementById("theme")?.removeAttribute("hidden");
document.addEventListener("refreshed", freshen);
setInterval(freshen, 30_000);
freshen();
