import type { CommandModule, Options } from "yargs";

const options = {
  procs: { type: "number", alias: "n", demandOption: true, describe: "Processes, over all hosts" },
  hosts: { type: "string", describe: "Hosts to share them among: a,b or a:4,b:2", defaultDescription: "this machine" },
  threads: { type: "number", describe: "Threads for each process", defaultDescription: "its share of the cores" },
  timeout: { type: "number", describe: "Seconds that a rank waits for the others", defaultDescription: "600" },
  mpirun: { type: "string", describe: "The MPI launcher", defaultDescription: "mpirun" },
  "mpi-arg": { type: "string", array: true, nargs: 1, describe: "One more argument for it: --mpi-arg=--tag-output" },
} satisfies Record<string, Options>;

interface Arguments {
  script: string;
  procs: number;
  hosts?: string;
  threads?: number;
  timeout?: number;
  mpirun?: string;
  "mpi-arg"?: string[];
}

/** Cuts a `launch` command line after the script's name: what follows is the script's, and is never parsed. */
export function splitAtScript(words: readonly string[]): { own: string[]; script: string[] } {
  let at = words[0] === "launch" ? 1 : words.length;
  while (words[at]?.startsWith("-")) at += words[at] === "-n" || words[at].slice(2) in options ? 2 : 1;
  return {
    own: words.slice(0, at + 1).filter((word) => word !== "--" || words[0] !== "launch"),
    script: words.slice(words[at + 1] === "--" ? at + 2 : at + 1),
  };
}

/** `treadle launch`. The command line that yargs gets must be the `own` part from `splitAtScript`. */
export const launchCommand: CommandModule<object, Arguments> = {
  command: "launch <script>",
  describe: "Run a script on several processes, over MPI",
  builder: (yargs) =>
    yargs
      .positional("script", { type: "string", demandOption: true, describe: "Everything after it is passed to it" })
      .options(options)
      .example("$0 launch --procs 2 train.mjs --epochs 3", ""),
  async handler({ script, procs, hosts, threads, timeout, mpirun, mpiArg }) {
    const { launch } = await import("../launch/launch.js");
    process.exitCode = await launch({
      script,
      scriptArguments: splitAtScript(process.argv.slice(2)).script,
      procs,
      hosts,
      threads,
      timeoutSeconds: timeout,
      mpirun,
      mpiArguments: mpiArg,
    });
  },
};
