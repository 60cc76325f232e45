// Fails if two folders of a package import each other, however indirectly. Imports of types count.
import { dirname } from "node:path";
import { parseCircular, parseDependencyTree } from "dpdm";

const files = await parseDependencyTree("packages/*/src/**/*.ts", { exclude: /node_modules|\/dist\// });
const folders = {};
for (const [file, imports] of Object.entries(files)) {
  // A package's index gathers all of its folders, and none of them imports it.
  if (file.endsWith("/src/index.ts")) continue;
  const folder = dirname(file);
  const others = (imports ?? []).filter(({ id, request }) => request.startsWith(".") && id && dirname(id) !== folder);
  folders[folder] = [...(folders[folder] ?? []), ...others.map((other) => ({ ...other, id: dirname(other.id) }))];
}
const cycles = new Set(parseCircular(folders).map((cycle) => [...cycle, cycle[0]].join(" -> ")));
for (const cycle of cycles) console.error(`Folders import each other: ${cycle}`);
process.exitCode = cycles.size > 0 ? 1 : 0;
