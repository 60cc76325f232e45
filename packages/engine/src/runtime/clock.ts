/** A monotonic clock. `performance.now` would make every thread load a dozen of Node's modules. */
export const steadyMilliseconds = (): number => process.uptime() * 1000;
