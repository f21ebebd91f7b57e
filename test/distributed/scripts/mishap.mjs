// The last rank meets the fate that is named, while the others wait for it.
import { processGroup } from "treadle";

const fate = process.argv[2];
const announce = () => console.log(`MISHAP ${Date.now()}`);
if (fate === "early" && (process.env.OMPI_COMM_WORLD_RANK ?? process.env.PMI_RANK) === "1") {
  announce();
  throw new Error("before joining");
}
const group = processGroup();
if (group.rank === group.worldSize - 1) {
  announce();
  if (fate === "throw") throw new Error("outside any trainer");
  if (fate === "leave") process.exit(0);
  // As a trainer does, so that a polite signal is not enough.
  process.on("SIGTERM", () => undefined);
  if (fate === "hang") Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  if (fate === "late") await new Promise((done) => setTimeout(done, 2000));
}
if (fate === "excess") group.allGather(new Uint8Array(2 ** 30));
const before = process.cpuUsage();
group.barrier();
const { user, system } = process.cpuUsage(before);
if (group.rank === 0) console.log(`RESULT ${(user + system) / 1e6}`);
