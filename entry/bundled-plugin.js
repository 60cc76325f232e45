// As bundled.js, for `millrace/plugin`.
export * from "#plugin";
