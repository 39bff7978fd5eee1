import { App } from "./app";
import { decodeProfile } from "./data/payload";
import { unpack } from "./data/reader";
import { h } from "./ui/dom";
import { buildPage } from "./ui/page";

async function start(): Promise<void> {
  const payload = document.getElementById("payload")?.textContent ?? "";
  const app = new App(decodeProfile(await unpack(payload)));
  app.watch(
    () => [app.isDark()],
    () => app.palette(),
  );
  buildPage(app, document.body);
  app.notify();
}

start().catch((error: unknown) => {
  const advice = "The file may be incomplete, or the browser older than 2023.";
  document.body.replaceChildren(
    h("div.message", h("h2", "This flame graph cannot be shown"), h("p", advice), h("p", String(error))),
  );
});
