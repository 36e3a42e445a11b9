// The public surface of `rootswap/bsl`.
export { type BslModule, bslBundle } from './engines/bsl/bundle.js';
export { commandExecutor, urlExecutor, type UrlExecutorOptions } from './engines/bsl/executors.js';
export { bslFolder, isBslFolder } from './engines/bsl/folder.js';
export { bslEngine, type BslEngineOptions } from './engines/bsl/index.js';
export { bslBinding } from './engines/bsl/names.js';
export type { Execute } from './engines/bsl/session.js';
