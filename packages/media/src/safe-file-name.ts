/**
 * Any text as one part of a file name that is valid on Linux, macOS and Windows and cannot leave its folder.
 * Separators and reserved characters become `_`, and the result is cut to `maxBytes` of UTF-8.
 */
export function safeFileName(text: string, { maxBytes = 100 }: { maxBytes?: number } = {}): string {
  let name = "";
  let bytes = 0;
  for (const character of text.slice(0, maxBytes)) {
    const safe = /[\p{Cc}\p{Cf}\p{Cs}/\\:*?"<>|]/u.test(character) ? "_" : character;
    bytes += Buffer.byteLength(safe);
    if (bytes > maxBytes) break;
    name += safe;
  }
  // Windows drops trailing dots and spaces, and keeps a few names for devices whatever their extension.
  name = name.replace(/^[.\s-]|[.\s]$/g, "_").replace(/^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))./i, "_");
  return name || "_";
}
