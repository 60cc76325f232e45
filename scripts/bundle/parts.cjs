// The bundle's doors. A part's modules run only when it is asked for.
exports.api = () => require("../../entry/index.js");
exports.plugin = () => require("../../entry/plugin.js");
exports.cli = () => require("../../packages/cli/dist/index.js");
exports.thread = () => require("../../packages/api/dist/thread-entry.js");
