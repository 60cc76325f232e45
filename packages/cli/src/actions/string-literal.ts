/** Users' text as a string of YAML or TypeScript: JSON, with the characters escaped that either forbids or ends a line at. */
export const stringLiteral = (text: string): string =>
  JSON.stringify(text).replace(
    /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
