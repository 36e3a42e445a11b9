// Code that is only a description of itself, so that a seed costs no compiling.
import type { Engine, EngineRoot, Exports } from '../engines/engine.js';
import { openArtifact, sealArtifact } from '../model/artifact.js';
import { RootswapError } from '../model/errors.js';
import { type Bundle, findModule, sealManifest } from '../model/manifest.js';

export interface Script {
  /** What `app.version()` answers. */
  version: number;
  /** The version of its state. A push that changes it migrates. Default 1. */
  state?: number | undefined;
  /** The step at which every target refuses it. With `call` it loads, and `app.version()` throws. Default: none. */
  fails?: 'prepare' | 'migrate' | 'call' | undefined;
  /** The size of its code, for a slow link or store to carry. Default 0. */
  bytes?: number | undefined;
}

interface ScriptedRoot extends EngineRoot {
  script: Script;
}

const engine = 'scripted';

/** A bundle for `scriptedEngine`. Versions 2n and 2n + 1 share one of its two modules. */
export function scriptedBundle({ version, state = 1, fails, bytes = 0 }: Script): Bundle {
  const built = [
    { name: 'app', meta: { version, state, fails }, exports: ['job', 'version'], code: ' '.repeat(bytes) },
    { name: 'shared', meta: version >> 1, exports: [], code: '' },
  ].map((parts) => sealArtifact<unknown>({ ...parts, engine, dependencies: [] }));
  return {
    manifest: sealManifest(
      engine,
      built.map(({ entry }) => entry),
    ),
    artifacts: new Map(built.map(({ artifact }) => [artifact.digest, artifact])),
  };
}

/** Runs what `scriptedBundle` makes. `more` gives further exports of `app` for each generation. */
export function scriptedEngine(more?: (generation: number) => Exports): Engine {
  const scripted: Engine<ScriptedRoot> = {
    name: engine,
    async prepare({ generation, digest, manifest, artifact, previous }) {
      const script = openArtifact<Script>(artifact(findModule(manifest, 'app')!.artifact)).meta;
      if (script.fails === 'prepare') throw new RootswapError('probe-failed', 'prepare', 'A probe failed.');
      const version = (): number => {
        if (script.fails === 'call') throw new Error(`Version ${script.version} is broken.`);
        return script.version;
      };
      const app = { version, ...more?.(generation) };
      const migrates = previous !== undefined && previous.script.state !== script.state;
      return { generation, digest, script, migrates, module: () => app };
    },
    async migrate({ script }) {
      if (script.fails === 'migrate')
        throw new RootswapError('migration-failed', 'hold', 'A migration threw.');
    },
    dispose() {},
  };
  return scripted;
}

const bundles = new Map<string, Bundle>();

/** A `scriptedBundle` that is made once, for all the seeds that push it. */
export function bundleOf(script: Script): Bundle {
  const key = JSON.stringify(script);
  if (!bundles.has(key)) bundles.set(key, scriptedBundle(script));
  return bundles.get(key)!;
}
