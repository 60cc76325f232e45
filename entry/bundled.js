// What bundlers get for `millrace`. A tool that resolves as a bundler does, and then leaves the loading to Node, gets
// the usual library from the same line.
export * from "#library";
