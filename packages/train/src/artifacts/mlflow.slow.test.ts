import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { WRITERS } from "@treadle/core";
import { expect, onTestFinished, vi } from "vitest";
import { run } from "../../../../test/resume/counter-run.js";
import { needs, python } from "../../../../test/support/needs.js";
import { scratchDir } from "../../../../test/support/scratch.js";

async function startMlflow(): Promise<string> {
  const cwd = scratchDir();
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  const env = {
    ...process.env,
    PATH: `${dirname(python)}:${process.env.PATH}`,
    MLFLOW_DISABLE_TELEMETRY: "true",
    DO_NOT_TRACK: "true",
    MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false",
  };
  const options = `server --host 127.0.0.1 --port ${port} --workers 1 --backend-store-uri sqlite:///mlflow.db`;
  const server = spawn(python, ["-m", "mlflow", ...options.split(" ")], { cwd, env, detached: true, stdio: "ignore" });
  onTestFinished(() => void process.kill(-server.pid, "SIGKILL"));
  const uri = `http://127.0.0.1:${port}`;
  await vi.waitUntil(
    () =>
      fetch(`${uri}/health`).then(
        ({ ok }) => ok,
        () => false,
      ),
    { timeout: 400_000, interval: 500 },
  );
  return uri;
}

needs("Python with MLflow", python)("metrics and checkpoints reach one MLflow run, also across a resume", async () => {
  const uri = await startMlflow();
  const runDir = scratchDir();
  const options = { type: "MLflow", uri, experiment: "a/b & c" };
  const api = (path) => fetch(`${uri}/api/2.0/${path}`);
  const get = async (path) => (await api(`mlflow/${path}`)).json();

  for (const steps of [2, 4]) {
    writeFileSync(join(runDir, "config.json"), JSON.stringify({ steps, optimizer: { lr: 0.1 }, hooks: [options] }));
    const writer = WRITERS.build(options);
    const logging = {
      name: "Logging",
      beforeTrain: ({ step, logger }) => writer.open({ runDir, step, logger }),
      afterStep({ step, epoch }) {
        writer.write({ step, epoch, scalars: { "train/loss": 1 / step, "../iou[a:b]//": Number.NaN, up: Infinity } });
        writer.flush();
      },
    };
    const { messages } = await run(runDir, {
      steps,
      resume: "auto",
      hooks: [logging],
      checkpoint: { publish: options },
    });
    await writer.close();
    expect(messages.filter((line) => !line.startsWith("info"))).toEqual([]);
  }

  const { experiment } = await get(
    `experiments/get-by-name?${new URLSearchParams({ experiment_name: options.experiment })}`,
  );
  const search = {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ experiment_ids: [experiment.experiment_id] }),
  };
  const { runs } = await (await fetch(`${uri}/api/2.0/mlflow/runs/search`, search)).json();
  expect(runs).toHaveLength(1);
  const { info, data } = runs[0];
  expect(info.status).toBe("FINISHED");
  expect(data.params).toContainEqual({ key: "optimizer.lr", value: "0.1" });
  expect(data.metrics).toHaveLength(3);
  const { metrics } = await get(`metrics/get-history?run_id=${info.run_id}&metric_key=train/loss&max_results=100`);
  expect(metrics.map(({ step, value }) => [step, value])).toEqual([1, 2, 3, 4].map((step) => [step, 1 / step]));

  const { files } = await get(`artifacts/list?run_id=${info.run_id}&path=model`);
  expect(files.map(({ path }) => path)).toEqual(["model/step-2", "model/step-4"]);
  const stored = `mlflow-artifacts/artifacts/${experiment.experiment_id}/${info.run_id}/artifacts/model/step-4`;
  const bytes = Buffer.from(await (await api(`${stored}/step-4.safetensors`)).arrayBuffer());
  expect(bytes).toEqual(readFileSync(join(runDir, "checkpoints", "step-4.safetensors")));
  expect(await (await api(`${stored}/metadata.json`)).json()).toMatchObject({ step: 4, epoch: 2 });
});
