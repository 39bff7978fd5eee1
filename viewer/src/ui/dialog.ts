import { type Child, button, h, icon } from "./dom";

export const CLOSE_ICON = "M4 4l8 8M12 4l-8 8";

/** Escape, its button or a click beside it closes it. */
export function openDialog(title: string, contents: Child[]): void {
  const close = button(() => dialog.close(), { class: "icon", "aria-label": "Close" }, icon(CLOSE_ICON));
  const dialog: HTMLDialogElement = h(
    "dialog",
    { "aria-label": title },
    h("div.sheet", h("div.sheet-head", h("h2", title), close), ...contents),
  );
  dialog.addEventListener("click", (event) => {
    if (event.target === dialog) dialog.close();
  });
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}
