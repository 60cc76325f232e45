export * from "./certificates.ts";
export * from "./find.ts";
export * from "./object-store.ts";
export * from "./objects.ts";
export { addTransferMemory, received } from "./remote/blocks.ts";
export * from "./stores/group-folders.ts";
export * from "./stores/storage.ts";
export * from "./uri.ts";
export * from "./web/redirects.ts";
