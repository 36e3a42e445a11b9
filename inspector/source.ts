import type { Log } from '../src/feed/log.js';
import { decodeRecording, formatRecording, parseRecording } from '../src/feed/recording.js';
import type { ModuleList, SourceText } from '../src/feed/types.js';

/** What the page shows: an orchestrator's feed, or a recording. */
export interface Source {
  title: string | undefined;
  log: Log;
  /** Null for a generation whose code is no longer kept. */
  modules(generation: number): Promise<ModuleList | null>;
  text(artifact: string): Promise<SourceText>;
}

export function openRecording(bytes: ArrayBuffer, name: string): Source {
  const { title, log, modules, sources } = parseRecording(decodeRecording(new Uint8Array(bytes), name), name);
  return {
    title,
    log,
    modules: async (generation) => modules.find((list) => list.generation === generation) ?? null,
    text: async (artifact) =>
      (Object.hasOwn(sources, artifact) && sources[artifact]) || { missing: 'released' },
  };
}

const requestsAtOnce = 8;

/** Downloads the log, with the code of the generations that it ends with. Without a link it has no code. */
export async function saveRecording(source: Source, log: Log): Promise<void> {
  const modules: ModuleList[] = [];
  for (const { generation } of log.head.summary?.generations ?? []) {
    const list = await source.modules(generation).catch(() => null);
    if (list) modules.push(list);
  }
  const artifacts = [...new Set(modules.flatMap((list) => list.modules.map(({ artifact }) => artifact)))];
  const sources: Record<string, SourceText> = {};
  while (artifacts.length > 0) {
    const take = async (artifact: string) => (sources[artifact] = await source.text(artifact));
    await Promise.all(artifacts.splice(0, requestsAtOnce).map(take));
  }
  const title = source.title ?? 'recording';
  const text = formatRecording({ title, log, modules, sources });
  const href = URL.createObjectURL(new Blob([text], { type: 'application/json' }));
  const time = new Date().toISOString().slice(0, 19).replaceAll(':', '');
  Object.assign(document.createElement('a'), { href, download: `${title}-${time}.rootswap.json` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
