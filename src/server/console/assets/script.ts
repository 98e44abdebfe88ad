/** Comforts only: every page works without it. */
export const SCRIPT_TEXT: string = `
// A rotation can take a while. Show that it is under way, and do not send the form twice.
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.target.querySelector("[aria-busy=true]")) return event.preventDefault();
  event.submitter?.setAttribute("aria-busy", "true");
});
const clearBusy = () => document.querySelector("[aria-busy=true]")?.removeAttribute("aria-busy");
addEventListener("pageshow", clearBusy);
addEventListener("keydown", ({ key }) => key === "Escape" && clearBusy());

const page = document.querySelector("[data-reloads-as]");
if (page) history.replaceState(null, "", page.href);

// A browser may keep a whole page for Back, with what was ticked.
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  for (const box of document.querySelectorAll(".choice [autocomplete=off]")) box.checked = box.defaultChecked;
});

const copy = document.querySelector("[data-copy]");
if (copy && navigator.clipboard) {
  copy.hidden = false;
  copy.addEventListener("click", () =>
    navigator.clipboard.writeText(JSON.parse(copy.dataset.copy)).then(
      () => (copy.textContent = "Copied"),
      () => (copy.textContent = "Not copied"),
    ),
  );
}

// A secret leaves the screen by itself, and neither Reload nor Back reveals it again.
const hide = document.querySelector("[data-hide]");
if (hide) {
  history.replaceState(null, "", hide.href);
  setTimeout(() => location.replace(hide.href), 60000);
  addEventListener("pagehide", () => hide.closest("tr").remove());
}

const tabs = document.querySelector(".tabs nav");
if (tabs) tabs.scrollLeft = (tabs.querySelector("[aria-current=page]")?.offsetLeft ?? 0) - tabs.clientWidth / 2;
`;
