import { createRequire } from "node:module";

/** The cloud SDKs are CommonJS. Bundled into an ES module, they look for a global `require` to load Node's own modules. */
export function provideRequire(): void {
  globalThis.require ??= createRequire(process.execPath);
}
