// Apart from the other kernels' checks, since the kit has no gpu.js.
import { deepStrictEqual, rejects } from "node:assert/strict";
import { FLOAT32, vectorOf } from "@millrace/core";
import { check, openShared } from "./checks/harness.js";

check("a user's function that makes invalid WGSL fails only its own thread", async (_gpu, scope) => {
  const { server, join } = await openShared(2);
  const [first, second] = [join().gpu, join().gpu];
  const values = vectorOf(scope, FLOAT32, [1, 2]);
  const imaginary = { name: "imaginary", apply: (x) => x * Math.sqrt(-1) };
  try {
    await rejects(first.userKernel(scope, values, imaginary), { code: "usage", message: /cannot compile .*WGSL/ });
    const halved = await second.userKernel(scope, values, { name: "halve", apply: (x) => x / 2 });
    deepStrictEqual([...halved.values], [0.5, 1]);
  } finally {
    await server.close();
  }
});
