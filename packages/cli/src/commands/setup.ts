import type { InstallOptions, InstallProgress } from "treadle";
import type { CommandModule } from "yargs";

interface SetupArguments extends Pick<InstallOptions, "gpu" | "from" | "archive" | "force"> {
  "if-missing"?: boolean;
}

interface Display {
  update(progress: InstallProgress): void;
  stop(): void;
}

const megabytes = (bytes: number): string => `${(bytes / 1e6).toFixed(0)} MB`;

/** A line for each stage, and for each tenth of a download. */
function plainDisplay(): Display {
  let last = "";
  return {
    update({ message, bytes = 0, totalBytes }) {
      const tenths = totalBytes ? Math.floor((10 * bytes) / totalBytes) : 0;
      const line = tenths > 0 ? `  ${tenths * 10}% of ${megabytes(totalBytes as number)}` : message;
      if (line !== last) console.log(line);
      last = line;
    },
    stop: () => undefined,
  };
}

/** A line for each stage, and under it a clock, with a bar when the size is known. */
async function terminalDisplay(): Promise<Display> {
  const { SingleBar } = (await import("cli-progress")).default;
  const common = { stream: process.stdout, clearOnComplete: true, barsize: 30, linewrap: true };
  let bar: InstanceType<typeof SingleBar> | undefined;
  let last = { message: "", sized: false };
  return {
    update({ message, bytes, totalBytes }) {
      const sized = totalBytes !== undefined;
      const amount = bytes === undefined ? "" : megabytes(bytes);
      if (message !== last.message || sized !== last.sized) {
        bar?.stop();
        if (message !== last.message) console.log(message);
        const format = sized
          ? "  {bar} {percentage}% {amount}, {eta_formatted} left"
          : "  {duration_formatted} {amount}";
        bar = new SingleBar({ ...common, format });
        bar.start(totalBytes ?? Number.MAX_SAFE_INTEGER, 0, { amount });
        last = { message, sized };
      }
      bar?.update(bytes ?? 0, { amount });
    },
    stop: () => bar?.stop(),
  };
}

/** `treadle setup`: installs libtensorflow for the native engine. */
export const setupCommand: CommandModule<object, SetupArguments> = {
  command: "setup",
  describe: "Install libtensorflow, for the native engine, into a per-user cache",
  builder: {
    gpu: { type: "boolean", describe: "Install the build for NVIDIA GPUs" },
    from: { choices: ["conda", "archive"], describe: "Default: conda-forge if a conda tool is on the PATH" },
    archive: { type: "string", requiresArg: true, describe: "A URL or a file in place of TensorFlow's own archive" },
    force: { type: "boolean", describe: "Install again over the copy in the cache" },
    "if-missing": { type: "boolean", describe: "Do nothing if a libtensorflow is found anywhere" },
  },
  async handler({ gpu, from, archive, force, ifMissing }) {
    const { findLibrary, installLibrary } = await import("treadle");
    const found = ifMissing ? findLibrary() : undefined;
    if (found) {
      console.log(`libtensorflow is already at ${found.path}`);
      return;
    }
    const display = process.stdout.isTTY ? await terminalDisplay() : plainDisplay();
    const interrupt = new AbortController();
    const onSignal = (name: NodeJS.Signals): void => interrupt.abort(name);
    process.once("SIGINT", onSignal).once("SIGTERM", onSignal);
    try {
      const options = { gpu, from, archive, force, signal: interrupt.signal, onProgress: display.update };
      const { path, alreadyThere } = await installLibrary(options).finally(display.stop);
      console.log(alreadyThere ? `libtensorflow is already at ${path}` : `Installed ${path}`);
      const chosen = findLibrary();
      if (chosen?.path !== path) console.log(`${chosen?.path} (from ${chosen?.source}) comes first and will be used.`);
      if (!alreadyThere) console.log("`npx treadle doctor` checks that it loads.");
    } catch (error) {
      if (!interrupt.signal.aborted) throw error;
      console.error("Interrupted. Nothing was installed.");
      process.exitCode = interrupt.signal.reason === "SIGINT" ? 130 : 143;
    } finally {
      process.off("SIGINT", onSignal).off("SIGTERM", onSignal);
    }
  },
};
