import { writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { needs } from "../support/needs.js";
import { scratchDir } from "../support/scratch.js";
import { LAUNCHERS, largestGap, launchCommand, script, start, succeed } from "./jobs.js";

let reference: ReturnType<typeof succeed> | undefined;

describe.each(LAUNCHERS)("$name", ({ name, mpirun }) => {
  const test = needs(name, mpirun);

  test("the collectives, and what launch gives each rank", async () => {
    const argv = ["--offspring", ":", "007", "a b", "$(id)", "", "--help", "é'\""];
    const env = { TREADLE_THREADS: "", CUDA_VISIBLE_DEVICES: "4,7" };
    const { result } = await succeed(launchCommand(mpirun, 3, script("collectives.mjs"), ...argv), env);
    const common = {
      worldSize: 3,
      sums: [true, true, true, true, true],
      max: [2, 0],
      min: [0.1, -2.1],
      broadcast: [2, 3],
      value: 2,
      ragged: [0, 50_000, 100_000],
      threads: String(Math.max(1, Math.floor(availableParallelism() / 3))),
      argv,
    };
    expect(result).toEqual([
      { ...common, rank: 0, localRank: 0, gpu: "4", child: 1, thread: 1 },
      { ...common, rank: 1, localRank: 1, gpu: "7" },
      { ...common, rank: 2, localRank: 2, gpu: "4" },
    ]);
  });

  for (const procs of [2, 3]) {
    test(`${procs} ranks end where 1 does`, async () => {
      reference ??= succeed(launchCommand(mpirun, 1, script("agreement.mjs")));
      const [alone] = (await reference).result;
      const { result } = await succeed(launchCommand(mpirun, procs, script("agreement.mjs")));
      const [first] = result;
      expect(result).toEqual(Array(procs).fill(first));
      for (const run of ["plain", "pieces", "synchronized"]) {
        const gap = largestGap([...first[run].weights, first[run].score], [...alone[run].weights, alone[run].score]);
        console.log(`${name}, ${procs} ranks, ${run}: ${gap}`);
        expect(gap, run).toBeLessThan(1e-5);
        expect(first[run].rates).toEqual(alone[run].rates);
      }
      // Statistics of shares differ from those of the batch, which shows that synchronizing did something.
      expect(largestGap(first.unsynchronized.weights, alone.unsynchronized.weights)).toBeGreaterThan(1e-3);
      const near = (value) => expect.closeTo(value, 6);
      expect(first.uneven).toMatchObject({ w: near(0.5), seen: [[near(2), false, 1]], mean: near(0.2) });
      expect(first.weighted).toMatchObject({
        w: near(0),
        seen: [
          [near(4), false, 1],
          [0, true, 1],
        ],
        mean: 1,
      });
      expect(first.overflow).toMatchObject({ w: near(0.25), step: 3 });
      expect(first.overflow.seen.map(([, ...rest]) => rest)).toEqual([
        [false, 65536],
        [true, 32768],
        [false, 32768],
      ]);
      expect([first.stopped.step, first.counted, first.meter]).toEqual([2, 0.2, 2]);
    });
  }
});

const [{ name, mpirun }] = LAUNCHERS;

needs(name, mpirun)("launch runs a TypeScript script whose name is odd", async () => {
  const file = join(scratchDir(), "my $script.ts");
  writeFileSync(file, "const word: string = process.argv[2];\nconsole.log('RESULT', JSON.stringify(word));\n");
  expect((await succeed(launchCommand(mpirun, 2, file, "x"))).result).toBe("x");
});

needs("MPICH", LAUNCHERS[1].mpirun)(
  "a library that sees one rank where the launcher said two is an error",
  async () => {
    const { code, output } = await start([process.execPath, script("mishap.mjs")], { PMI_RANK: "0", PMI_SIZE: "2" })
      .ended;
    expect(code).toBe(1);
    expect(output).toMatch(/2 ranks \(PMI_SIZE=2\), but MPI \(.*\) sees only this one/);
  },
);
