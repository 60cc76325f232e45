// The coefficients are those of Wichura's algorithm AS 241, highest power first. It is good to 16 digits.

const CENTRE = [
  [
    2509.0809287301227, 33430.57558358813, 67265.7709270087, 45921.95393154987, 13731.69376550946, 1971.5909503065513,
    133.14166789178438, 3.3871328727963665,
  ],
  [
    5226.495278852854, 28729.085735721943, 39307.89580009271, 21213.794301586597, 5394.196021424751, 687.1870074920579,
    42.31333070160091, 1,
  ],
];
const TAILS = [
  [
    0.0007745450142783414, 0.022723844989269184, 0.2417807251774506, 1.2704582524523684, 3.6478483247632045,
    5.769497221460691, 4.630337846156546, 1.4234371107496835,
  ],
  [
    1.0507500716444169e-9, 0.0005475938084995345, 0.015198666563616457, 0.14810397642748008, 0.6897673349851,
    1.6763848301838038, 2.053191626637759, 1,
  ],
];

function ratioAt([numerator, denominator]: readonly (readonly number[])[], x: number): number {
  let top = 0;
  let bottom = 0;
  for (let at = 0; at < numerator.length; at++) {
    top = top * x + numerator[at];
    bottom = bottom * x + denominator[at];
  }
  return top / bottom;
}

/** The standard normal value that has this share of the distribution below it, for shares from 1e-10 to 1 - 1e-10. */
export function normalQuantile(share: number): number {
  const offset = share - 0.5;
  if (Math.abs(offset) <= 0.425) return offset * ratioAt(CENTRE, 0.180625 - offset * offset);
  return Math.sign(offset) * ratioAt(TAILS, Math.sqrt(-Math.log(Math.min(share, 1 - share))) - 1.6);
}

/** The inverse of `normalQuantile`, by bisection. */
export function normalShare(value: number): number {
  let [low, high] = [1e-10, 1 - 1e-10];
  for (let step = 0; step < 60; step++) {
    const middle = (low + high) / 2;
    if (normalQuantile(middle) < value) low = middle;
    else high = middle;
  }
  return high;
}
