import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

/** Starts the Chromium on PATH, kept off the network. */
export function launchChromium() {
  const executablePath = ["chromium", "chromium-browser"]
    .flatMap((name) => process.env.PATH.split(delimiter).map((folder) => join(folder, name)))
    .find((path) => existsSync(path));
  if (!executablePath) throw new Error("there is no chromium on PATH; install the package of that name");
  const flags = ["gpu", "quic", "background-networking", "component-update", "sync"];
  return chromium.launch({
    executablePath,
    args: ["--no-first-run", ...flags.map((flag) => `--disable-${flag}`)],
  });
}
