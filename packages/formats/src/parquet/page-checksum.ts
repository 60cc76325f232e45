import { crc32 } from "node:zlib";
import type { Scope } from "@millrace/core";
import { address, kernelsOf } from "@millrace/kernels";

// These follow crc.ts among the kernels.
const [LEAST_SHORTENED_BYTES, SHORT_BYTES] = [9600, 4816];

/** Node's `crc32`, several times as fast: a kernel first makes the bytes fewer, keeping their checksum. */
export function pageChecksum(scope: Scope, bytes: Uint8Array, earlier = 0): number {
  if (bytes.length < LEAST_SHORTENED_BYTES) return crc32(bytes, earlier);
  const short = scope.allocate(Uint8Array, SHORT_BYTES);
  const length = kernelsOf(scope).shortenForCrc(address(scope, bytes), bytes.length, earlier, short.byteOffset);
  const checksum = crc32(short.subarray(0, length), 0xffffffff);
  scope.free(short);
  return checksum;
}
