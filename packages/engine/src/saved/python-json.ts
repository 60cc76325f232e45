const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"?|NaN|Infinity|-?\d[\d.eE+-]*/g;

/** Reads JSON in UTF-8 as Python writes it, with NaN, which becomes null, and infinities. */
export function parsePythonJson(bytes: Uint8Array, { longIntegersAsText = false } = {}): unknown {
  const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  if (!longIntegersAsText && !/NaN|Infinity/.test(text)) return JSON.parse(text);
  return JSON.parse(
    text.replace(TOKEN, (token) => {
      if (token === "NaN") return "null";
      if (token === "Infinity") return "1e999";
      return longIntegersAsText && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${token}"` : token;
    }),
  );
}
