import { once } from "node:events";
import { createServer } from "node:net";
import fc from "fast-check";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { decodeText } from "./decode-text.js";
import { checkSocketOpen, findFreePort, isPortInUse, measureTime, suppress } from "./index.js";

afterEach(() => vi.restoreAllMocks());

test("text reads the same in every usual encoding and line ending", () => {
  const property = fc.property(fc.string({ unit: "grapheme" }), fc.constantFrom("\n", "\r\n", "\r"), (word, end) => {
    const saved = `\uFEFFname: ${word}${end}b`;
    for (const bytes of [Buffer.from(saved), Buffer.from(saved, "utf16le"), Buffer.from(saved, "utf16le").swap16()]) {
      expect(decodeText(bytes)).toBe(`name: ${word}\nb`);
    }
  });
  fc.assert(property, { seed: 1 });
  expect(decodeText(Buffer.from("a: é", "utf16le"))).toBe("a: é");
  expect(decodeText(Buffer.from("a: é", "utf16le").swap16())).toBe("a: é");
  expect(decodeText(Uint8Array.of(0xe9, 0x63, 0x80, 0x9f))).toBe("éc€Ÿ");
});

test("suppress silences only the chosen stream, and restores it after throws and overlapping blocks", async () => {
  const out = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  const err = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  suppress({ stdout: true }, () => process.stdout.write("a") && process.stderr.write("b"));
  expect(() => suppress({ stdout: true, stderr: true }, () => JSON.parse("{"))).toThrow(SyntaxError);
  const first = suppress({ stdout: true }, async () => 1);
  const second = suppress({ stdout: true }, async () => {
    await first;
    await new Promise((done) => process.stdout.write("c", done));
    throw new Error("late");
  });
  await expect(second).rejects.toThrow("late");
  process.stdout.write("d");
  expect([out.mock.calls, err.mock.calls]).toEqual([[["d"]], [["b"]]]);
});

test("measureTime reports sync, async and failing blocks", async () => {
  let now = 0;
  vi.spyOn(performance, "now").mockImplementation(() => now);
  const seconds = [];
  const report = (each) => seconds.push(each);
  const work = () => {
    now += 1500;
    return "done";
  };
  expect(measureTime(work, report)).toBe("done");
  expect(await measureTime(() => Promise.resolve().then(work).then(work), report)).toBe("done");
  expect(() => measureTime(() => JSON.parse(work()), report)).toThrow(SyntaxError);
  expect(seconds).toEqual([1.5, 3, 1.5]);
});

test("the port checks follow a server that opens and closes", async () => {
  const port = await findFreePort();
  const server = createServer((socket) => socket.destroy()).listen(port, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  expect([await checkSocketOpen("127.0.0.1", port), await isPortInUse(port)]).toEqual([true, true]);
  await once(server.close(), "close");
  expect([await checkSocketOpen("127.0.0.1", port), await isPortInUse(port)]).toEqual([false, false]);
  await expect(checkSocketOpen("127.0.0.1", 70_000)).rejects.toThrow(/port/);
});
