import { isUtf8 } from "node:buffer";

/**
 * The text of a file as editors and spreadsheets save it: UTF-8, or UTF-16 in either byte order, with or without a
 * byte-order mark. Bytes that are neither are read as Windows-1252. Every line ending becomes `\n`.
 */
export function decodeText(bytes: Uint8Array): string {
  return decode(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength))
    .replace(/^\uFEFF+/, "")
    .replace(/\r\n?/g, "\n");
}

// What Windows-1252 has at 0x80 to 0x9f. Some versions of Node's TextDecoder give Latin-1 for it.
const WINDOWS_1252 = "€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ";

function decode(bytes: Buffer): string {
  const wide = utf16Order(bytes);
  if (wide) return new TextDecoder(wide).decode(bytes);
  const marked = bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf;
  if (marked || isUtf8(bytes)) return bytes.toString("utf8");
  return bytes.toString("latin1").replace(/[\x80-\x9f]/g, (byte) => WINDOWS_1252[byte.charCodeAt(0) - 0x80]);
}

function utf16Order(bytes: Buffer): "utf-16le" | "utf-16be" | undefined {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return "utf-16le";
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return "utf-16be";
  if (bytes.length % 2 === 1) return undefined;
  // With no mark, UTF-16 shows in its ASCII characters, each of which has a zero byte on the same side.
  const length = Math.min(bytes.length, 1024);
  const zeros = [0, 0];
  for (let index = 0; index < length; index++) if (bytes[index] === 0) zeros[index % 2]++;
  if (zeros[1] > length / 8 && zeros[1] > 4 * zeros[0]) return "utf-16le";
  return zeros[0] > length / 8 && zeros[0] > 4 * zeros[1] ? "utf-16be" : undefined;
}
