// Conveniences. Every page works without them.

document.addEventListener("keydown", (event) => {
  const find = document.getElementById("find");
  const isTyping = document.activeElement?.matches("input, textarea, select");
  if (find && event.key === "/" && !isTyping && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    find.focus();
  }
});

/** @type {NodeListOf<HTMLButtonElement>} */
const copyButtons = document.querySelectorAll("button.copy");
for (const button of copyButtons) {
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.nextElementSibling?.textContent ?? "");
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}

// What is shown, and copied, must be for what is chosen.
/** @type {NodeListOf<HTMLSelectElement>} */
const instantChoices = document.querySelectorAll("select.instant");
for (const choice of instantChoices) {
  choice.addEventListener("change", () => choice.form?.requestSubmit());
}

/** @type {NodeListOf<HTMLFormElement>} */
const actions = document.querySelectorAll('form[method="post"]');
for (const form of actions) {
  form.addEventListener("submit", (event) => {
    if (form.ariaBusy) event.preventDefault();
    form.ariaBusy = "true";
  });
  window.addEventListener("pageshow", () => (form.ariaBusy = null));
}

// Coming back to a form's answer then loads the form, and not the browser's error.
if (location.pathname === "/console/explain") history.replaceState(null, "", location.href);
