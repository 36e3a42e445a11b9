// The code of retained generations, as the inspector shows it.
import { isUtf8 } from 'node:buffer';
import { openArtifact } from '../../model/artifact.js';
import { artifactOf } from '../generations/admission.js';
import type { ModuleList, SourceText } from '../../feed/types.js';
import type { InspectedSession } from './inspected.js';

const maxSourceBytes = 1024 * 1024;

export function modulesOf(session: InspectedSession | undefined, generation: number): ModuleList | null {
  const manifest = session?.generations.find(generation)?.manifest;
  if (!manifest) return null;
  const modules = manifest.modules.map(({ name, artifact, dependencies }) => ({
    name,
    artifact,
    dependencies,
  }));
  return { generation, engine: manifest.engine, modules };
}

export function sourceOf(session: InspectedSession | undefined, artifact: string): SourceText {
  const entry = session?.generations.entries.get(artifact);
  if (!entry) return { missing: 'released' };
  const { source, code } = openArtifact(artifactOf(entry));
  if (source.length === 0 && code.length > 0) return { missing: 'not-kept' };
  if (source.length > maxSourceBytes) return { missing: 'too-large' };
  return isUtf8(source) && !source.includes(0) ? { text: source.toString() } : { missing: 'binary' };
}
