// `rootswap/engine`: what it takes to write an engine, and to make bundles for it.
export {
  type Artifact,
  type ArtifactContents,
  type ArtifactParts,
  type Dependency,
  type ModuleEntry,
  openArtifact,
  sealArtifact,
} from '../model/artifact.js';
export { type Failure, RootswapError } from '../model/errors.js';
export { type Bundle, type Manifest, type ManifestChange, sealManifest } from '../model/manifest.js';
export type { Engine, EngineHost, EngineRoot, Exports, OutsideWork, PrepareRequest } from './engine.js';
export { nodeEngine, type NodeEngineOptions } from './node/index.js';
