/** The two families of MPI library, whose constants and handles differ. */
export type Family = "openmpi" | "mpich";

/** What the environment says about the job that this process is part of. */
export interface Launch {
  /** The variable that gave the size, for errors. */
  source: string;
  rank: number;
  worldSize: number;
  localRank: number | undefined;
  /** The libraries that can talk to this launcher, the likeliest first. None when it offers no way in. */
  families: Family[];
}

type Environment = Record<string, string | undefined>;

/** The job of several processes that `env` describes, if it describes one. */
export function detectLaunch(env: Environment): Launch | undefined {
  const whole = (name: string): number | undefined => (/^\d+$/.test(env[name] ?? "") ? Number(env[name]) : undefined);
  const read = (size: string, rank: string, local: string, families: Family[]): Launch | undefined => {
    const worldSize = whole(size);
    if (worldSize === undefined || env[rank] === undefined) return undefined;
    return { source: size, worldSize, rank: whole(rank) ?? 0, localRank: whole(local), families };
  };
  const viaPmix: Family[] = env.PMIX_RANK === undefined ? [] : ["openmpi", "mpich"];
  const byMpi =
    read("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", ["openmpi"]) ??
    read("PMI_SIZE", "PMI_RANK", "MPI_LOCALRANKID", ["mpich", "openmpi"]);
  const byTorch = read("WORLD_SIZE", "RANK", "LOCAL_RANK", byMpi ? [] : viaPmix);
  const tasks = env.SLURM_STEP_NUM_TASKS === undefined ? "SLURM_NTASKS" : "SLURM_STEP_NUM_TASKS";
  // Under mpirun, SLURM's variables describe the allocation and not this job.
  const bySlurm = byMpi ? undefined : read(tasks, "SLURM_PROCID", "SLURM_LOCALID", viaPmix);
  return [byMpi, byTorch, bySlurm].find((launch) => launch && launch.worldSize > 1);
}
