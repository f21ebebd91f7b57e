import { writeSync } from "node:fs";
import { isMainThread } from "node:worker_threads";
import { detectLaunch, type Launch } from "./detect-launch.js";
import { type ProcessGroup, singleProcess } from "./group.js";
import { MpiGroup } from "./mpi-group.js";
import { loadMpi, type Mpi } from "./mpi-library.js";
import { Session } from "./session.js";
import { withDeadline } from "./with-deadline.js";

const DEFAULT_TIMEOUT_SECONDS = 600;
const MPI_THREAD_FUNNELED = 1;

// Claimed on import, so that a child started before the first collective does not take this rank's place.
const launch = claimRank();
let outcome: { group: ProcessGroup } | { error: unknown } | undefined;

/**
 * The processes that this one was launched with, by `treadle launch`, `mpirun` or `srun`. The first call joins them,
 * and the process leaves when it exits. Alone, in a worker thread or in a rank's child process, it is a group of one.
 */
export function processGroup(): ProcessGroup {
  try {
    outcome ??= { group: launch ? join(launch) : singleProcess };
  } catch (error) {
    // MPI can be started only once, so a failure stands.
    outcome = { error };
  }
  if ("error" in outcome) throw outcome.error;
  return outcome.group;
}

function claimRank(): Launch | undefined {
  const { env } = process;
  const found = isMainThread && env.TREADLE_DISTRIBUTED !== "off" ? detectLaunch(env) : undefined;
  if (!found) return undefined;
  const place = `${found.source}:${found.rank}:${found.worldSize}@`;
  const claim = `${place}${process.pid}`;
  if (env.TREADLE_RANK_OWNER?.startsWith(place) && env.TREADLE_RANK_OWNER !== claim) return undefined;
  env.TREADLE_RANK_OWNER = claim;
  process.on("exit", reportEarlyFailure);
  return found;
}

function join(launch: Launch): ProcessGroup {
  if (launch.families.length === 0) throw sizeError(launch, "MPI sees only this one");
  const timeoutMs = 1000 * timeoutSeconds();
  // UCX, under both libraries, would take signals that Node and WebAssembly rely on.
  process.env.UCX_ERROR_SIGNALS ??= "";
  process.env.UCX_DEBUG_SIGNO ??= "0";
  // UCX tries its memory hooks by growing and shrinking the C heap. Where V8's code lies right behind that heap, the
  // growth fails, the shrinking unmaps a page that is in use, and the rank crashes later.
  process.env.UCX_MEM_EVENTS ??= "no";
  const mpi = loadMpi(launch.families);
  initialize(mpi, launch.rank, timeoutMs);
  const [rank, worldSize] = [new Int32Array(1), new Int32Array(1)];
  mpi.Comm_rank(mpi.world, rank);
  mpi.Comm_size(mpi.world, worldSize);
  if (worldSize[0] === 1) {
    mpi.Finalize();
    throw sizeError(launch, `MPI (${mpi.file}) sees only this one`);
  }
  mpi.Comm_set_errhandler(mpi.world, mpi.errorsReturn);
  return new MpiGroup(new Session(mpi, rank[0], worldSize[0], timeoutMs), launch.localRank);
}

/** MPI's start blocks until every rank has reached it. */
function initialize(mpi: Mpi, rank: number, timeoutMs: number): void {
  // Starting up takes longer than a step, so a short time-out does not apply in full.
  const limitMs = Math.max(timeoutMs, 30_000);
  const message =
    `[rank ${rank}] Timed out after ${limitMs / 1000} s waiting for the other ranks to start. ` +
    "If a rank may take that long, raise TREADLE_TIMEOUT_SECONDS.";
  process.off("exit", reportEarlyFailure);
  withDeadline(limitMs, message, () => mpi.Init_thread(null, null, MPI_THREAD_FUNNELED, new Int32Array(1)));
}

/**
 * MPICH's launcher takes no notice of a rank that fails before it has started MPI, and leaves the others waiting.
 * The greeting that MPI would have sent makes it count.
 */
function reportEarlyFailure(exitCode: number): void {
  if (exitCode === 0 || !process.env.PMI_FD) return;
  try {
    writeSync(Number(process.env.PMI_FD), "cmd=init pmi_version=1 pmi_subversion=1\n");
  } catch {
    // The launcher has gone already.
  }
}

function timeoutSeconds(): number {
  const given = process.env.TREADLE_TIMEOUT_SECONDS;
  const seconds = given ? Number(given) : DEFAULT_TIMEOUT_SECONDS;
  if (seconds > 0) return seconds;
  throw new Error(`TREADLE_TIMEOUT_SECONDS: expected a number of seconds above 0; got "${given}".`);
}

function sizeError({ source, worldSize }: Launch, seen: string): Error {
  return new Error(
    `The environment says there are ${worldSize} ranks (${source}=${worldSize}), but ${seen}, so each would train ` +
      `alone and write to the same files. Start the script with \`treadle launch --procs ${worldSize} SCRIPT\`, ` +
      "mpirun, or `srun --mpi=pmix` (`--mpi=pmi2` for MPICH). If you did, set TREADLE_LIBMPI to that launcher's own " +
      "library. To run as a single process on purpose, set TREADLE_DISTRIBUTED=off.",
  );
}
