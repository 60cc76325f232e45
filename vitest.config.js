import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["packages/*/test/**/*.test.js", "test/**/*.test.js"],
    // Tests run the built packages as users do, worker threads included.
    server: { deps: { external: [/\/dist\//, /\/entry\//] } },
    globalSetup: "test/support/temporary-folder.js",
    testTimeout: 120_000,
    hookTimeout: 120_000,
    maxWorkers: 2,
    env: {
      AWS_EC2_METADATA_DISABLED: "true",
      AWS_ACCESS_KEY_ID: "testuser",
      AWS_SECRET_ACCESS_KEY: "testpassword",
      AWS_ENDPOINT_URL: "http://127.0.0.1:1",
      MILLRACE_GCS_ENDPOINT: "http://127.0.0.1:1",
      METADATA_SERVER_DETECTION: "none",
    },
  },
});
