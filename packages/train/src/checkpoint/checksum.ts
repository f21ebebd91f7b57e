import { crc32 } from "node:zlib";

/**
 * The metadata entry `checksum` reads `crc32:<header>:<data>`. The header's sum covers the length prefix and the
 * data's sum too, and is taken with its own digits as zeros. So a header can be trusted without reading the data.
 */
export const BLANK_CHECKSUM = "crc32:00000000:00000000";
const MARK = '"checksum":"crc32:';

const hex = (sum: number): string => sum.toString(16).padStart(8, "0");

/** Fills in the blank checksum of a formatted header. */
export function sealHeader(header: Buffer, dataSum: number): void {
  const at = header.indexOf(MARK) + MARK.length;
  header.write(hex(dataSum), at + 9, "latin1");
  header.write(hex(crc32(header)), at, "latin1");
}

/** The sum that the data should have, or undefined when the header fails its own. */
export function unsealHeader(header: Buffer): number | undefined {
  const mark = header.indexOf(MARK);
  if (mark < 0) return undefined;
  const at = mark + MARK.length;
  const actual = crc32(header.subarray(at + 8), crc32("00000000", crc32(header.subarray(0, at))));
  if (header.toString("latin1", at, at + 8) !== hex(actual)) return undefined;
  return Number.parseInt(header.toString("latin1", at + 9, at + 17), 16);
}

/** Continues a CRC-32. zlib restarts the sum when it is given an empty buffer that has no memory. */
export function addToSum(sum: number, bytes: Uint8Array): number {
  return bytes.length === 0 ? sum : crc32(bytes, sum);
}
