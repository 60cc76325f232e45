// Most jobs have no regular expression, so the library loads on first use. Planning cannot wait for an `import()`.
import type { RE2JS } from "re2js";

/** This package is compiled without Node's types. */
declare const process: {
  getBuiltinModule(name: "module"): { createRequire(url: string): (name: "re2js") => { RE2JS: typeof RE2JS } };
};

export const regexLibrary = (): typeof RE2JS =>
  process.getBuiltinModule("module").createRequire(import.meta.url)("re2js").RE2JS;
