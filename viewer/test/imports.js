// The page's modules form layers: none imports itself through others, not even for a type.
import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { it } from "node:test";
import { fileURLToPath } from "node:url";
import typescript from "typescript";

const SOURCES = fileURLToPath(new URL("../src", import.meta.url));

/** The modules that are left when those that import none of the rest are taken away, again and again. */
function tangled(imports) {
  const left = new Set(imports.keys());
  for (let size = -1; size !== left.size; ) {
    size = left.size;
    for (const name of left) if (!imports.get(name).some((other) => left.has(other))) left.delete(name);
  }
  return [...left];
}

export function importTests() {
  it("have no cycle", () => {
    const names = readdirSync(SOURCES, { recursive: true }).filter((name) => name.endsWith(".ts"));
    const importsOf = (name) =>
      typescript
        .preProcessFile(readFileSync(join(SOURCES, name), "utf8"))
        .importedFiles.map(({ fileName }) => join(dirname(name), `${fileName}.ts`));
    const imports = new Map(names.map((name) => [name, importsOf(name)]));
    assert.ok(imports.get("data/tree.ts").includes("data/profile.ts"));
    assert.deepEqual(tangled(imports), []);
  });
}
