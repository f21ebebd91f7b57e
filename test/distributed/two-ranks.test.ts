import { describe, expect, test } from "vitest";
import { splitAtScript } from "../../packages/cli/src/commands/launch.js";
import { hostSlots, mpirunCommand } from "../../packages/cli/src/launch/mpirun-command.js";
import { detectLaunch } from "../../packages/distributed/src/detect-launch.js";
import { findProgram, needs } from "../support/needs.js";
import { scratchDir } from "../support/scratch.js";
import { largestGap, launchCommand, script, start, succeed } from "./jobs.js";

const mpirun = findProgram("mpirun");

needs("MPI", mpirun)("2 ranks train the model that 1 does, and rank 0 alone logs", async () => {
  const train = (procs) => succeed(launchCommand(mpirun, procs, script("resumable.mjs"), scratchDir(), "exact"));
  const [one, two] = [await train(1), await train(2)];
  expect(largestGap(two.result.weights, one.result.weights)).toBeLessThan(1e-5);
  expect(two.output.match(/in 2 processes/g)).toHaveLength(1);
});

test("several ranks in the environment and one in fact is an error with the remedy", async () => {
  const { code, output } = await start([process.execPath, script("mishap.mjs")], { RANK: "0", WORLD_SIZE: "2" }).ended;
  expect(code).toBe(1);
  expect(output).toMatch(/says there are 2 ranks \(WORLD_SIZE=2\).*treadle launch --procs 2/);
});

test.each([
  [{}, undefined],
  [{ WORLD_SIZE: "4" }, undefined],
  [{ RANK: "0", WORLD_SIZE: "1" }, undefined],
  [{ OMPI_COMM_WORLD_RANK: "0", OMPI_COMM_WORLD_SIZE: "1", SLURM_PROCID: "0", SLURM_NTASKS: "8" }, undefined],
  [{ OMPI_COMM_WORLD_RANK: "2", OMPI_COMM_WORLD_SIZE: "3", OMPI_COMM_WORLD_LOCAL_RANK: "0" }, [2, 3, 0, "openmpi"]],
  [{ PMI_RANK: "1", PMI_SIZE: "2", MPI_LOCALRANKID: "1" }, [1, 2, 1, "mpich"]],
  [{ SLURM_PROCID: "5", SLURM_NTASKS: "8", SLURM_LOCALID: "1", PMIX_RANK: "5" }, [5, 8, 1, "openmpi"]],
  [{ SLURM_PROCID: "5", SLURM_NTASKS: "8" }, [5, 8, undefined, undefined]],
  [{ PMI_RANK: "0", PMI_SIZE: "1", RANK: "1", WORLD_SIZE: "2" }, [1, 2, undefined, undefined]],
])("the environment %j", (env, expected) => {
  const found = detectLaunch(env);
  expect(found && [found.rank, found.worldSize, found.localRank, found.families[0]]).toEqual(expected);
});

describe("launch", () => {
  test("what follows the script is the script's", () => {
    const own = ["launch", "-n", "2", "--mpi-arg=-q", "--hosts", "a", "train.mjs"];
    expect(splitAtScript([...own, "--procs", "--help"])).toEqual({ own, script: ["--procs", "--help"] });
    expect(splitAtScript(["train", "--", "x"])).toEqual({ own: ["train", "--", "x"], script: [] });
  });

  test("hosts share the processes", () => {
    expect([hostSlots("a,b", 5), hostSlots("a:3, b,c", 4)]).toEqual(["a:3,b:2", "a:3,b:1"]);
    expect(() => hostSlots("a:1,b:1", 3)).toThrow(/room for 2/);
    expect(() => hostSlots("-oOption", 3)).toThrow(/expected names/);
  });

  test.each([
    [{ procs: 0 }, /--procs: expected a whole number/],
    [{ script: "absent.mjs" }, /no script at/],
    [{ mpirun: "absent-mpirun" }, /Install Open MPI or MPICH/],
  ])("%j is refused", (options, message) => {
    expect(() => mpirunCommand({ procs: 2, script: script("mishap.mjs"), ...options })).toThrow(message);
  });
});
