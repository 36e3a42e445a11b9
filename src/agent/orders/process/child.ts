// The leader of an order's process group. It loads the order's module afresh and calls the export.
import { nodeEngine } from '../../../engines/node/index.js';
import { lookUp } from '../../../model/lookup.js';
import { openArtifact } from '../../../model/artifact.js';
import { deferred, type Deferred, maxDelayMs } from '../../../model/clock.js';
import { RootswapError, toFailure } from '../../../model/errors.js';
import { type Bundle, diffManifests, type Manifest, sealManifest } from '../../../model/manifest.js';
import { checkPid, type OrderContext, storedCheckpoint, storedProgress } from '../../../model/order.js';
import type { Shape } from '../../../model/shape.js';
import { callExport, failureOf, revoked, type Settlement } from '../runner.js';
import type { Adoption, FromChild, Start, ToChild } from './messages.js';

const controller = new AbortController();
const unnoted: Deferred<void>[] = [];
const adoptions: Deferred<Adoption>[] = [];

const send = (message: FromChild): Promise<unknown> =>
  new Promise((resolve) => process.send!(message, undefined, undefined, resolve));

/** What `module` can reach. The rest may need objects that only the agent's process has. */
function reachable({ manifest, artifacts }: Bundle, module: string): Manifest {
  const entries = new Map(manifest.modules.map((entry) => [entry.name, entry]));
  const needed = new Set([lookUp(entries, module)!]);
  for (const { artifact, dependencies } of needed) {
    if (openArtifact<Shape>(artifacts.get(artifact)!).meta.computed) return manifest;
    for (const { name, wiring } of dependencies) if (wiring === 'overloaded') needed.add(entries.get(name)!);
  }
  return sealManifest(manifest.engine, needed);
}

async function perform(start: Start): Promise<Settlement> {
  const { id, task, limits, generation, bundle, base, state, workspace } = start;
  const { signal } = controller;
  process.on('SIGTERM', () => controller.abort(revoked(id)));
  const engine = nodeEngine({ base, blockTimeoutMs: maxDelayMs });
  process.on('uncaughtExceptionMonitor', (error) => {
    // Node is about to end the process, whose exit code alone would not say why.
    if (process.listenerCount('uncaughtException') > 0) return;
    void send({ rootswap: 'settled', settlement: { failure: failureOf(error, task, engine) } });
  });
  const manifest = reachable(bundle, task.module);
  const root = await engine.prepare({
    generation,
    digest: bundle.manifest.digest,
    manifest,
    change: diffManifests(undefined, manifest),
    artifact: (digest) => bundle.artifacts.get(digest)!,
    previous: undefined,
    resetState: [],
    timeoutMs: 600_000,
    signal,
  });
  const context: OrderContext = {
    ...{ id, generation, state, signal, workspace },
    checkpoint(given) {
      const state = storedCheckpoint(given, limits);
      const noted = deferred();
      if (signal.aborted) noted.reject(signal.reason);
      else {
        unnoted.push(noted);
        void send({ rootswap: 'checkpoint', state });
      }
      // A caller that does not await it must not lose its grace.
      noted.promise.catch(() => {});
      return noted.promise;
    },
    progress: (value) => void send({ rootswap: 'progress', value: storedProgress(value, limits) }),
    async adopt(pid) {
      signal.throwIfAborted();
      const answer = deferred<Adoption>();
      void send({ rootswap: 'adopt', pid: checkPid(pid), ask: adoptions.push(answer) - 1 });
      const outcome = await answer.promise;
      if ('failure' in outcome) throw RootswapError.from(outcome.failure);
      return outcome.worker;
    },
  };
  return callExport(root, start, context, engine);
}

async function finish(settlement: Settlement): Promise<void> {
  // The agent kills the group as soon as it hears of the end.
  for (const stream of [process.stdout, process.stderr]) await new Promise((done) => stream.write('', done));
  await send({ rootswap: 'settled', settlement });
  // While the agent lives, this process stays, so that the agent can still tell who its descendants are.
  if (controller.signal.aborted) process.exit();
}

process.on('message', (message: ToChild) => {
  if (message.type === 'noted') return unnoted.shift()?.resolve();
  if (message.type === 'adopted') return adoptions[message.ask]!.resolve(message.outcome);
  void perform(message)
    .catch((error: unknown) => ({ failure: toFailure(error, 'engine-failed', 'order') }))
    .then(finish);
});
// With the agent gone, nobody can take the result. A group's id is its leader's process id.
process.on('disconnect', () => process.kill(-process.pid, 'SIGKILL'));
