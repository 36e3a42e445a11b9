import { openArtifact } from '../../model/artifact.js';
import { clip, type SourceLocation } from '../../model/errors.js';
import { codeFrame } from '../../model/frame.js';
import { findModule, type Manifest } from '../../model/manifest.js';
import { artifactOf } from '../generations/admission.js';

/** The lines of a manifest's source around a location, if the location is in it and its source was kept. */
export function frameIn(manifest: Manifest, location: SourceLocation): string | undefined {
  const entry = findModule(manifest, location.file);
  return entry && clip(codeFrame(openArtifact(artifactOf(entry)).source.toString(), location));
}
