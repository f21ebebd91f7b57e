import { readdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { tf } from "@treadle/engine";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { describeEngines } from "../../../../test/support/engines.js";
import { scratchDir } from "../../../../test/support/scratch.js";
import { writeCheckpoint } from "./checkpoint-file.js";
import { CheckpointError, inspectCheckpoint, readCheckpoint } from "./index.js";
import { MAX_HEADER_BYTES, MalformedHeader, parseHeader } from "./safetensors-header.js";
import { decodeValues } from "./tensor-bytes.js";

const summary = { step: 3, epoch: 0, savedAt: "2026-01-01T00:00:00.000Z", reasons: [], scores: {}, best: [] };

async function saved(state) {
  const path = join(scratchDir(), "a.safetensors");
  await writeCheckpoint(path, state, { summary });
  return path;
}

function framed(json, dataBytes = 0) {
  const length = Buffer.alloc(8);
  length.writeBigUInt64LE(BigInt(Buffer.byteLength(json)));
  return Buffer.concat([length, Buffer.from(json), Buffer.alloc(dataBytes)]);
}

async function failureOf(bytes, path = join(scratchDir(), "b.safetensors")) {
  writeFileSync(path, bytes);
  return inspectCheckpoint(path).then(
    () => undefined,
    (error) => error,
  );
}

describeEngines("a checkpoint file", () => {
  test("gives back tensors of each type, also empty ones and names that collide", async () => {
    const model = { "a.b": tf.tensor2d([[1.5, -0]]), a: { b: tf.tensor1d([7, -8], "int32") }, none: tf.zeros([0, 2]) };
    const path = await saved({ model, flag: tf.scalar(true), nan: tf.scalar(Number.NaN) });
    const before = tf.memory().numTensors;
    const { state, step, dispose } = await readCheckpoint(path);
    expect(step).toBe(3);
    expect(state.model["a.b"].arraySync()).toEqual([[1.5, -0]]);
    expect([state.model.a.b.dtype, state.model.a.b.arraySync()]).toEqual(["int32", [7, -8]]);
    expect([state.model.none.shape, state.flag.dtype, state.nan.arraySync()]).toEqual([[0, 2], "bool", Number.NaN]);
    dispose();
    expect(tf.memory().numTensors).toBe(before);
  });

  test("holds the values of the moment of the call, whatever happens while it is written", async () => {
    // Large enough to be borrowed from the engine and summed on another thread.
    const size = 5_000_000;
    const variable = tf.tidy(() => tf.variable(tf.range(0, size).add(1)));
    const counts = Int32Array.of(1, 2);
    const writing = saved({ variable, counts, wide: Float64Array.of(0.1), narrow: Uint8Array.of(7) });
    counts.fill(9);
    tf.tidy(() => variable.assign(variable.mul(-1)));
    tf.tidy(() => variable.tile([4]).sum().dataSync());
    variable.dispose();
    const { state, dispose } = await readCheckpoint(await writing);
    expect(state.variable.dataSync().every((value, index) => value === index + 1)).toBe(true);
    expect([...state.counts, ...state.wide, ...state.narrow]).toEqual([1, 2, 0.1, 7]);
    dispose();
  });
});

describe("the state", () => {
  test("survives a save, whatever plain values it holds", async () => {
    const path = join(scratchDir(), "a.safetensors");
    const key = fc.oneof(fc.string(), fc.constantFrom("$", "value", "__proto__", "__metadata__", "a.b"));
    const all = { withBigInt: true, withDate: true, withMap: true, withSet: true, withUnicodeString: true };
    const arrays = fc.oneof(fc.float64Array(), fc.uint8Array(), fc.int16Array(), fc.bigInt64Array());
    await fc.assert(
      fc.asyncProperty(fc.anything({ key, ...all }), arrays, async (value, array) => {
        await writeCheckpoint(path, { value, inner: [array] });
        expect((await readCheckpoint(path)).state).toEqual({ value, inner: [array] });
      }),
      { seed: 5, numRuns: 60 },
    );
  });

  test("may be longer than a header", async () => {
    const notes = "é".repeat(MAX_HEADER_BYTES / 2 + 1);
    expect((await inspectCheckpoint(await saved({ notes }))).state.notes === notes).toBe(true);
  });

  test("is refused by path when it holds what cannot be saved, and no file is left", async () => {
    const folder = scratchDir();
    const cycle = { list: [] };
    cycle.list.push(cycle);
    await expect(writeCheckpoint(join(folder, "a"), { hooks: { Mine: { f() {} } } })).rejects.toThrow(
      /hooks\.Mine\.f.*a function/,
    );
    await expect(writeCheckpoint(join(folder, "a"), cycle)).rejects.toThrow(/a cycle/);
    expect(readdirSync(folder)).toEqual([]);
  });

  test("half floats decode to their exact values", () => {
    const codes = Uint16Array.of(0x3c00, 0x0001, 0x7bff, 0x8000, 0xfc00, 0x7e00).buffer;
    expect([...decodeValues("F16", codes)]).toEqual([1, 2 ** -24, 65504, -0, -Infinity, Number.NaN]);
  });
});

describe("damage", () => {
  const sample = async () => readFileSync(await saved({ model: { w: Float32Array.of(1, 2, 3) }, rate: 0.5 }));

  test("every flipped bit and every truncation is found", async () => {
    const bytes = await sample();
    const path = join(scratchDir(), "b.safetensors");
    const versionAt = bytes.indexOf('"format_version":"') + 18;
    for (let at = 0; at < bytes.length; at++) {
      for (let bit = 0; bit < 8; bit++) {
        const copy = Buffer.from(bytes);
        copy[at] ^= 1 << bit;
        const allowed = at === versionAt ? ["damaged", "newer-format"] : ["damaged"];
        expect(allowed, `byte ${at}, bit ${bit}`).toContain((await failureOf(copy, path))?.problem);
      }
      expect((await failureOf(bytes.subarray(0, at), path)).message).toMatch(/damaged.*truncated/);
    }
  });

  test("a newer format is refused by name, whatever else has changed", async () => {
    const json =
      '{"__metadata__": {"format": "treadle", "format_version": "12"}, "x": {"dtype": "F4", "tiles": [[1]]}}';
    const error = await failureOf(framed(json));
    expect(error.problem).toBe("newer-format");
    expect(error.message).toMatch(/b\.safetensors has a newer format, version 12.*up to version 1/);
  });

  test.each([
    ["PK\x03\x04\0\0\b\b\0\0\0\0", /torch\.save/],
    ["version https://git-lfs.github.com/spec/v1", /git lfs pull/],
    ["<!DOCTYPE html><html>", /HTML/],
  ])("another kind of file is named: %#", async (text, message) => {
    expect((await failureOf(Buffer.from(text, "latin1"))).message).toMatch(message);
  });

  test("an oversized or bloated header is refused before it is parsed", async () => {
    const path = join(scratchDir(), "huge.safetensors");
    writeFileSync(path, Buffer.from(BigUint64Array.of(2n ** 31n, 123n).buffer));
    truncateSync(path, 2 ** 32);
    await expect(inspectCheckpoint(path)).rejects.toThrow(/header of 2147483648 bytes, and the limit is 16777216/);
    expect((await failureOf(framed("[".repeat(1e7)))).message).toMatch(/nests deeper/);
    expect((await failureOf(framed(`[${"{},".repeat(5e6)}{}]`))).message).toMatch(/too many values/);
    const axes = JSON.stringify({ x: { dtype: "F32", shape: Array(17).fill(1), data_offsets: [0, 4] } });
    expect((await failureOf(framed(axes, 4))).message).toMatch(/no valid shape of at most 16 axes/);
    const vast = '{"x":{"dtype":"F32","shape":[1099511627776],"data_offsets":[0,4398046511104]}}';
    expect((await failureOf(framed(vast, 4))).message).toMatch(/truncated/);
  });

  test("fuzz: a header is either refused or describes exactly the data", () => {
    const odd = fc.oneof(fc.constantFrom(-1, 0.5, 2 ** 53, 1e308, "4", null), fc.jsonValue({ maxDepth: 1 }));
    const mostly = (usual) => fc.oneof({ arbitrary: usual, weight: 9 }, odd);
    const entry = fc.record({
      dtype: mostly(fc.constantFrom("U8", "F16", "constructor")),
      shape: mostly(fc.array(mostly(fc.nat(2)), { maxLength: 2 })),
      data_offsets: mostly(fc.tuple(mostly(fc.nat(1)), mostly(fc.nat(2)))),
    });
    const header = fc.dictionary(fc.constantFrom("a", "b", "__proto__", "__metadata__"), mostly(entry), { maxKeys: 2 });
    let accepted = 0;
    fc.assert(
      fc.property(header, fc.nat(2), (json, dataBytes) => {
        let tensors: { dtype: string; shape: number[] }[];
        try {
          ({ tensors } = parseHeader(Buffer.from(JSON.stringify(json)), dataBytes));
        } catch (error) {
          return error instanceof MalformedHeader;
        }
        accepted += tensors.length;
        const bytesOf = ({ dtype, shape }) => shape.reduce((a, b) => a * b, dtype === "F16" ? 2 : 1);
        return tensors.reduce((sum, tensor) => sum + bytesOf(tensor), 0) === dataBytes;
      }),
      { seed: 5, numRuns: 8000 },
    );
    expect(accepted).toBeGreaterThan(10);
  });

  test("fuzz: a spliced file is refused with a CheckpointError", async () => {
    const bytes = await sample();
    const path = join(scratchDir(), "b.safetensors");
    await fc.assert(
      fc.asyncProperty(fc.nat(bytes.length), fc.nat(20), fc.uint8Array(), async (at, cut, inserted) => {
        const spliced = Buffer.concat([bytes.subarray(0, at), inserted, bytes.subarray(at + cut)]);
        fc.pre(!spliced.equals(bytes));
        expect(await failureOf(spliced, path)).toBeInstanceOf(CheckpointError);
      }),
      { seed: 5, numRuns: 1000 },
    );
  });
});
