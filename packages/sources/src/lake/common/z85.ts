import { dataError } from "@millrace/core";

const DIGITS = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";

/** The encoding in which Delta's log spells ids and inline deletion vectors: five characters for four bytes. */
export function decodeZ85(text: string): Buffer {
  const digits = Array.from(text, (character) => DIGITS.indexOf(character));
  if (digits.length % 5 !== 0 || digits.includes(-1)) throw dataError("A deletion vector in the log is not valid Z85.");
  const bytes = Buffer.alloc((digits.length / 5) * 4);
  for (let word = 0; word < digits.length / 5; word++) {
    const value = digits.slice(5 * word, 5 * word + 5).reduce((sum, digit) => sum * 85 + digit);
    bytes.writeUInt32BE(value >>> 0, 4 * word);
  }
  return bytes;
}
