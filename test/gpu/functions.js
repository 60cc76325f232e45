export function signedLog(x) {
  return Math.sign(x) * Math.log(1 + Math.abs(x));
}

export const halve = (x) => x / 2;

export function digits(x) {
  return String(x).length;
}

export const add = (x, y) => x + y;
