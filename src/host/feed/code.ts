// The code of retained generations, as the inspector shows it.
import { isUtf8 } from 'node:buffer';
import { openArtifact } from '../../model/artifact.js';
import { artifactOf } from '../admission.js';
import type { Host } from '../host.js';
import type { LiveRegistry } from '../live.js';
import type { ModuleList, SourceText } from '../../model/feed.js';

const maxSourceBytes = 1024 * 1024;

/** Looking must not make a registry. */
export const liveOf = (host: Host, registry: string): LiveRegistry | undefined =>
  host.term?.registries().find(({ name }) => name === registry);

export function modulesOf(live: LiveRegistry | undefined, generation: number): ModuleList | null {
  const manifest = live?.generations.find(generation)?.manifest;
  if (!manifest) return null;
  const modules = manifest.modules.map(({ name, artifact, dependencies }) => ({
    name,
    artifact,
    dependencies,
  }));
  return { generation, engine: manifest.engine, modules };
}

export function sourceOf(live: LiveRegistry | undefined, artifact: string): SourceText {
  const entry = live?.generations.entries.get(artifact);
  if (!entry) return { missing: 'released' };
  const { source, code } = openArtifact(artifactOf(entry));
  if (source.length === 0 && code.length > 0) return { missing: 'not-kept' };
  if (source.length > maxSourceBytes) return { missing: 'too-large' };
  return isUtf8(source) && !source.includes(0) ? { text: source.toString() } : { missing: 'binary' };
}
