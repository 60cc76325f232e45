/** Node gives the cloud SDKs their `require` itself. An application's bundle has `sdk-require-in-bundle.ts` instead. */
export function provideRequire(): void {}
