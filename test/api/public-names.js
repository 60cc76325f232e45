const BUILT_IN = [Object.prototype, Function.prototype, Error, Error.prototype];
const OF_EVERY_CLASS = ["constructor", "length", "name", "prototype"];

function membersOf(holder) {
  if (BUILT_IN.includes(holder)) return [];
  // Node 20 describes Symbol.asyncDispose differently.
  const own = Reflect.ownKeys(holder).map((key) => (key === Symbol.asyncDispose ? "[asyncDispose]" : key));
  const named = own.filter((key) => typeof key === "string" && !OF_EVERY_CLASS.includes(key));
  return [...named, ...membersOf(Object.getPrototypeOf(holder))];
}

/** A module's exports, with `Class.static`, `Class#member` and `operator(option)` for each. */
export function namesIn(module) {
  return Object.entries(module).flatMap(([name, value]) => {
    if (value.operator) return [name, ...Object.keys(value.operator.options.shape).map((key) => `${name}(${key})`)];
    if (name === "select") return [name, ...membersOf(Object.getPrototypeOf(value("a"))).map((key) => `Branch#${key}`)];
    if (!/^[A-Z]/.test(name)) return [name];
    const statics = membersOf(value).map((key) => `${name}.${key}`);
    return [name, ...statics, ...membersOf(value.prototype).map((key) => `${name}#${key}`)];
  });
}

/** The flags that a command's help lists. One that takes a value ends in `=`. */
export const flagsIn = (help) =>
  [...help.matchAll(/^ {2}(--[\w-]+)( <)?/gm)].map(([, flag, value]) => (value ? `${flag}=` : flag));
