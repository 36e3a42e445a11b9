import { executionAsyncId } from 'node:async_hooks';
import vm from 'node:vm';

const slot = Symbol.for('rootswap.watchdog');
let caller: vm.Script | undefined;

/**
 * Code that is ended by force leaves its async scopes open, and Node aborts the process when it notices. It
 * closes them only for an uncaught exception, so this raises one and takes it at once.
 */
function closeAsyncScopes(): void {
  queueMicrotask(() => {
    if (!process.hasUncaughtExceptionCaptureCallback())
      process.setUncaughtExceptionCaptureCallback(() => process.setUncaughtExceptionCaptureCallback(null));
    throw new Error('rootswap stopped a module that blocked the event loop inside an async scope.');
  });
}

/** Runs `work`, and ends it by force after `timeoutMs`. False if it had to; then no `finally` in it has run. */
export function runWithin(timeoutMs: number, work: () => void): boolean {
  caller ??= new vm.Script('globalThis[Symbol.for("rootswap.watchdog")]()', {
    filename: 'rootswap:watchdog',
  });
  const scope = executionAsyncId();
  let thrown: { error: unknown } | undefined;
  Reflect.set(globalThis, slot, () => {
    Reflect.deleteProperty(globalThis, slot);
    try {
      work();
    } catch (error) {
      thrown = { error };
    }
  });
  try {
    caller.runInThisContext({ timeout: Math.max(1, Math.ceil(timeoutMs)) });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    if (executionAsyncId() !== scope) closeAsyncScopes();
    return false;
  }
  if (thrown) throw thrown.error;
  return true;
}
