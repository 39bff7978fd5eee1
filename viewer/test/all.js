// One process runs every test, so that they share one browser.
import { after, describe } from "node:test";
import { closeBrowser } from "./browser.js";
import { dataTests } from "./data.js";
import { depthTests } from "./depth.js";
import { figureTests } from "./figures.js";
import { removeFiles } from "./files.js";
import { importTests } from "./imports.js";
import { kindTests } from "./kinds.js";
import { navigationTests } from "./navigation.js";
import { rangeTests } from "./ranges.js";
import { safetyTests } from "./safety.js";
import { svgTests } from "./svg.js";

describe("the flame graph", () => {
  after(async () => {
    await closeBrowser();
    removeFiles();
  });
  describe("its imports", importTests);
  describe("its data", dataTests);
  describe("its figures", figureTests);
  describe("new kinds of frame", kindTests);
  describe("time ranges", rangeTests);
  describe("moving about", navigationTests);
  describe("deep and large profiles", depthTests);
  describe("awkward input", safetyTests);
  describe("the static picture", svgTests);
});
