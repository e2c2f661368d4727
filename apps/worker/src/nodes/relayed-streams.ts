import type { ExecInput, StreamOutput } from "@baton/core";
import type { EngineTools, Execution, Streams } from "@baton/engine";
import type { RequestHandlers, WorkerPipe } from "@baton/store";

type StreamPipe = AsyncIterable<ExecInput> & { send(output: StreamOutput): Promise<void> };

async function passInput(pipe: StreamPipe, streams: Streams): Promise<void> {
  for await (const message of pipe) {
    if ("resize" in message) await streams.resize(message.resize);
    else if ("end" in message) streams.input.end();
    else await new Promise((written) => streams.input.write(Buffer.from(message.data, "base64"), written));
  }
}

async function passStreams(pipe: StreamPipe, streams: Streams): Promise<void> {
  // A broken pipe ends the output too.
  passInput(pipe, streams).catch(() => {});
  for await (const { stream, bytes } of streams.output) await pipe.send({ stream, data: bytes.toString("base64") });
}

async function passExecution(pipe: WorkerPipe<"exec">, execution: Execution): Promise<void> {
  await passStreams(pipe, execution);
  await pipe.send({ exitCode: await execution.exitCode() });
}

/** The requests behind `exec`, `run` and `forward`. */
export const streamHandlers = (engine: EngineTools): Pick<RequestHandlers, "exec" | "attach" | "connect"> => ({
  exec: async (request, pipe) => passExecution(pipe, await engine.exec(request, pipe.signal)),
  connect: async (request, pipe) => passExecution(pipe, await engine.connect(request, pipe.signal)),
  async attach(request, pipe): Promise<void> {
    const streams = await engine.attach(request, pipe.signal);
    await pipe.send(null);
    await passStreams(pipe, streams);
  },
});
