import type { Log } from '../src/feed/log.js';
import { decodeRecording, parseRecording } from '../src/feed/recording.js';
import type { ModuleList, SourceText } from '../src/feed/types.js';

/** What the page shows: an orchestrator's feed, or a recording. */
export interface Source {
  title: string | undefined;
  log: Log;
  /** What a recording could not be given, in sentences. */
  lacks?: string[] | undefined;
  /** Null for a generation whose code is no longer kept. */
  modules(generation: number): Promise<ModuleList | null>;
  text(artifact: string): Promise<SourceText>;
}

export function openRecording(bytes: ArrayBuffer, name: string): Source {
  const { title, log, modules, sources, lacks } = parseRecording(
    decodeRecording(new Uint8Array(bytes), name),
    name,
  );
  return {
    title,
    log,
    lacks,
    modules: async (generation) => modules.find((list) => list.generation === generation) ?? null,
    text: async (artifact) =>
      (Object.hasOwn(sources, artifact) && sources[artifact]) || { missing: 'not-recorded' },
  };
}
