/** Whoever confines storage replaces `check`, which is shown each address that a web server redirects to. */
export const redirects: { check(url: string): void } = { check() {} };
