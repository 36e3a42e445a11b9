// The code of retained generations, as the inspector shows it.
import { isUtf8 } from 'node:buffer';
import { openArtifact } from '../../model/artifact.js';
import { artifactOf } from '../generations/admission.js';
import type { OrchestratorCore } from '../core.js';
import type { RegistrySession } from '../session.js';
import type { ModuleList, SourceText } from '../../feed/types.js';

const maxSourceBytes = 1024 * 1024;

/** Looking must not make a registry. */
export const liveOf = (host: OrchestratorCore, registry: string): RegistrySession | undefined =>
  host.term?.registries().find(({ name }) => name === registry);

export function modulesOf(live: RegistrySession | undefined, generation: number): ModuleList | null {
  const manifest = live?.generations.find(generation)?.manifest;
  if (!manifest) return null;
  const modules = manifest.modules.map(({ name, artifact, dependencies }) => ({
    name,
    artifact,
    dependencies,
  }));
  return { generation, engine: manifest.engine, modules };
}

export function sourceOf(live: RegistrySession | undefined, artifact: string): SourceText {
  const entry = live?.generations.entries.get(artifact);
  if (!entry) return { missing: 'released' };
  const { source, code } = openArtifact(artifactOf(entry));
  if (source.length === 0 && code.length > 0) return { missing: 'not-kept' };
  if (source.length > maxSourceBytes) return { missing: 'too-large' };
  return isUtf8(source) && !source.includes(0) ? { text: source.toString() } : { missing: 'binary' };
}
