export type { Agent } from './agent/index.js';
export { build, type BuildOptions, type Watcher, type WatchOptions } from './build/index.js';
export { connectClient } from './client/index.js';
export type * from './client/index.js';
export type { Source, SourceOptions } from './orchestrator/push/pusher.js';
export type { RegistryWatchOptions } from './orchestrator/api/registry.js';
export type { GenerationPin, PreparedCandidate } from './orchestrator/push/manual-push.js';
export { defaultSettings, type Settings } from './orchestrator/settings.js';
export type * from './model/api.js';
export type { Artifact, Dependency, ModuleEntry } from './model/artifact.js';
export type { Digest } from './model/digest.js';
export {
  type ErrorCode,
  errorCodes,
  type Failure,
  type Phase,
  RootswapError,
  type SourceLocation,
} from './model/errors.js';
export type { FilesSource, PatchSource } from './model/files.js';
export { defaultLimits, type Limits } from './model/limits.js';
export type { Logger } from './model/logger.js';
export type { Bundle, Manifest } from './model/manifest.js';
export { receiptDigest } from './model/order.js';
export type {
  HoldOptions,
  InventoryOptions,
  ObserveOptions,
  OrderContext,
  OrderLease,
  OrderProcess,
  OrderReceipt,
  OrderRequest,
  OrderState,
  OrderStatus,
  OrderSummary,
  OrderWorkspace,
  RebindOptions,
  RevokeOptions,
} from './model/order.js';
export type { LinkedPackage, Origin } from './model/origin.js';
export type * from './model/push.js';
export type { RollbackOptions } from './model/registry-options.js';
export {
  type AttachOptions,
  createOrchestrator,
  type Orchestrator,
  type OrchestratorOptions,
  type Registry,
} from './orchestrator/api/orchestrator.js';
export type { ServerOptions, ServerTls } from './server/options.js';
