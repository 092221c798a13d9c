// Presses the control that has the key, unless the person is typing.
document.addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.closest("input, textarea, select")) return;
  document.querySelector(`[data-key="${CSS.escape(event.key)}"]`)?.click();
});

// A choice that changes the page applies at once.
document.addEventListener("change", (event) => {
  if (event.target.matches("[data-submit]")) event.target.form.requestSubmit();
});

// Follows work under way. Only the live parts are replaced, so focus and typed text stay.
async function follow() {
  const parts = document.querySelectorAll("[data-live]");
  if (parts.length === 0) return;
  try {
    const page = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
    for (const part of parts) {
      const fresh = page.getElementById(part.id);
      if (!fresh?.hasAttribute("data-live")) return location.reload();
      part.replaceWith(fresh);
    }
  } catch {
    // The service is away, and the next round may find it back.
  }
  setTimeout(follow, 700);
}
setTimeout(follow, 700);
